use std::process::ExitCode;

use zonetag::fleet::{self, cli::Cli};

fn main() -> ExitCode {
    let cli: Cli = zonetag::cli::parse();
    zonetag::launch(cli.shared.verbose, fleet::run(&cli))
}
