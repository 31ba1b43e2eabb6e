//! A file for each subcommand, and one for the preview of a zone.

mod apply;
mod check;
mod policy;
mod preview;
mod revert;
mod show;

use crate::cli::{Cli, Command, Output};
use crate::cloud::{self, Access, Instance, Machine, Platform, Survey};
use crate::config::Config;
use crate::deadline::Deadline;
use crate::failure::{Exit, Failure};
use crate::report::{self, Outcome, Report};
use crate::root::Root;
use crate::run::Run;

/// What every command starts from.
struct Invocation<'a> {
    cli: &'a Cli,
    run: Run,
}

pub async fn run(cli: &Cli) -> Exit {
    if let Some(misuse) = cli.misuse() {
        log::error!("{misuse}");
        return Exit::Usage;
    }
    let run = Run {
        root: Root::new(cli.root.clone()),
        deadline: Deadline::after(cli.shared.timeout),
        dry_run: cli.dry_run,
        automatic: cli.automatic,
    };
    let invocation = Invocation { cli, run };
    let mut report = Report {
        dry_run: cli.dry_run,
        ..Report::default()
    };
    let command = cli.command_or_default();
    let finished = match command {
        Command::Show => return printed(show::run(&invocation).await),
        Command::Policy => return printed(policy::run(&invocation)),
        Command::Apply => apply::run(&invocation, &mut report).await,
        Command::Revert => revert::run(&invocation, &mut report).await,
        Command::Check => check::run(&invocation, &mut report).await,
    };
    report.outcome.attempt(finished);

    let changes_things = command != Command::Check;
    let drifted = changes_things && cli.exit_code && !report.outcome.changes.is_empty();
    let exit = report
        .outcome
        .exit()
        .max(if drifted { Exit::Drift } else { Exit::Success });
    let text = match cli.output {
        Output::Json => report.json(exit),
        _ if changes_things => report.text() + &report.tally(),
        _ => report.text(),
    };
    let exit = report::print(&text, exit);
    report::log_failures(&report.outcome);
    if changes_things {
        report.log_summary(exit);
    }
    exit
}

/// For commands whose stdout is read by programs, so that notes go to the log.
fn printed(result: Result<(String, Outcome), Failure>) -> Exit {
    let (text, outcome) = result.unwrap_or_else(|failure| (String::new(), failure.into()));
    outcome
        .notes
        .iter()
        .for_each(|note| log::info!("note: {note}"));
    report::log_failures(&outcome);
    report::print(&text, outcome.exit())
}

impl Invocation<'_> {
    fn config(&self) -> Result<Config, Failure> {
        Config::load(&self.run.root, self.cli.shared.config.as_deref())
    }

    fn survey<'a>(&'a self, config: &'a Config) -> Survey<'a> {
        Survey {
            run: &self.run,
            config,
            metadata_urls: &self.cli.metadata_url,
            api_url: self.cli.shared.api_url.as_ref(),
            zone: self.cli.zone.as_ref().map(|name| name.0.as_str()),
            region: self.cli.region.as_ref().map(|name| name.0.as_str()),
        }
    }

    fn detect(&self, survey: &Survey) -> Result<&'static dyn Platform, Failure> {
        cloud::detect(survey, self.cli.provider.as_deref())
    }
}

/// The machine's API, or `None` with the reason noted as what is skipped.
async fn connect(
    survey: &Survey<'_>,
    machine: &Machine,
    skipped: &str,
    outcome: &mut Outcome,
) -> Result<Option<Box<dyn Instance>>, Failure> {
    Ok(
        match machine
            .identity
            .connect(survey, survey.run.deadline)
            .await?
        {
            Access::Open(instance) => Some(instance),
            Access::Skipped(reason) => {
                outcome.note(format!("{skipped} is skipped: {reason}"));
                None
            }
        },
    )
}
