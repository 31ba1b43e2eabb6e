//! Logs go to the journal, with fields, under systemd, and else to stderr.

use std::io::Write;

use log::{Level, LevelFilter, Log, Metadata, Record};
use systemd_journal_logger::{JournalLog, connected_to_journal};

use super::Report;
use crate::failure::Exit;
use crate::placement::Fact;

/// Records for this target only repeat the result, with fields that the journal can search.
const JOURNAL_ONLY: &str = "zonetag::journal";

struct Logger {
    journal: Option<JournalLog>,
}

impl Log for Logger {
    /// Libraries log headers and bodies, so at no level are they heard.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("zonetag")
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let sent = self
            .journal
            .as_ref()
            .is_some_and(|it| it.journal_send(record).is_ok());
        if !sent && record.target() != JOURNAL_ONLY {
            let level = match record.level() {
                Level::Error => "error: ",
                Level::Warn => "warning: ",
                Level::Info => "",
                Level::Debug | Level::Trace => "debug: ",
            };
            let line = format!("{level}{}\n", record.args());
            // There is nowhere left to say that stderr is gone.
            let _ = std::io::stderr().write_all(line.as_bytes());
        }
    }

    fn flush(&self) {}
}

pub fn start_logging(verbose: bool) {
    let journal = connected_to_journal()
        .then(JournalLog::new)
        .and_then(Result::ok);
    if log::set_boxed_logger(Box::new(Logger { journal })).is_ok() {
        log::set_max_level(if verbose {
            LevelFilter::Debug
        } else {
            LevelFilter::Info
        });
    }
}

impl Report {
    /// One entry for the whole run, as in `journalctl ZONETAG_EXIT_CODE=77`.
    pub fn log_summary(&self, exit: Exit) {
        let fact = |fact| {
            self.facts
                .as_ref()
                .and_then(|it| it.get(fact))
                .unwrap_or_default()
        };
        log::info!(
            target: JOURNAL_ONLY,
            zonetag_exit_code = exit.code(),
            zonetag_changes = self.outcome.changes.len(),
            zonetag_provider = self.facts.as_ref().map_or("", |it| it.provider),
            zonetag_instance_id = self.facts.as_ref().map_or("", |it| &it.instance_id),
            zonetag_region = fact(Fact::Region),
            zonetag_zone = fact(Fact::Zone);
            "finished with exit code {}", exit.code()
        );
    }
}
