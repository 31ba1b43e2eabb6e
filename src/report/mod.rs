//! Tells what happened: results on stdout, logs on stderr or in the journal.

pub mod facts;
mod logging;
mod outcome;
mod text;

use std::io::{ErrorKind, Write};

use serde::Serialize;

pub use logging::start_logging;
pub use outcome::{Action, Change, Outcome};
pub use text::{change_lines, one_line};

use crate::failure::Exit;
use crate::placement::Facts;

/// The result of `apply`, `revert` or `check`, as `--output json` prints it.
#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub dry_run: bool,
    /// `None` if the machine was not located.
    pub facts: Option<Facts>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

impl Report {
    pub fn json(&self, exit: Exit) -> String {
        #[derive(Serialize)]
        struct WithExit<'a> {
            exit_code: Exit,
            #[serde(flatten)]
            report: &'a Report,
        }
        json(&WithExit {
            exit_code: exit,
            report: self,
        })
    }
}

pub fn json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every map has text keys") + "\n"
}

/// Prints a result and returns `exit`, or a failure if the result was lost. A reader that has
/// seen enough, such as `head`, is no loss.
pub fn print(text: &str, exit: Exit) -> Exit {
    let mut stdout = std::io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            log::error!("cannot print the result: {error}");
            exit.max(Exit::Other)
        }
        _ => exit,
    }
}

pub fn log_failures(outcome: &Outcome) {
    for failure in &outcome.failures {
        log::error!(zonetag_exit_code = failure.exit.code(); "{failure}");
    }
}
