//! A manual page for a command and for each of its subcommands, from clap's definition.

use anyhow::Result;
use clap::Command;
use clap_mangen::Man;

/// Each page's name and source.
pub fn render_all(command: Command, section: &str) -> Result<Vec<(String, String)>> {
    let mut command = command.disable_help_subcommand(true);
    // Gives each subcommand its full name and the global flags.
    command.build();
    let subcommands = command.get_subcommands().filter(|it| !it.is_hide_set());
    (std::iter::once(&command).chain(subcommands))
        .map(|it| {
            let name = it.get_display_name().unwrap_or(it.get_name());
            Ok((name.to_owned(), render(it, section)?))
        })
        .collect()
}

fn render(command: &Command, section: &str) -> Result<String> {
    let man = Man::new(command.clone())
        .section(section)
        .date("\"\"")
        .source(crate::VERSION);
    let mut page = Vec::new();
    man.render(&mut page)?;
    // The text after the help holds tables, which filling would run together.
    let page = String::from_utf8(page)?.replace(".SH EXTRA\n", ".SH NOTES\n.nf\n");
    Ok(
        page + ".SH \"SEE ALSO\"\n.BR zonetag (8),\n.BR zonetag\\-config (5),\n.BR zonetag\\-fleet (1)\n"
    )
}
