use std::process::ExitCode;

use zonetag::cli::{self, Cli};

fn main() -> ExitCode {
    let cli: Cli = cli::parse();
    zonetag::launch(cli.shared.verbose, zonetag::commands::run(&cli))
}
