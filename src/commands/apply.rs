//! `zonetag apply`: the boot job.

use super::{Invocation, connect};
use crate::cli::Half;
use crate::cloud::{Machine, Survey};
use crate::failure::Failure;
use crate::host;
use crate::report::{Outcome, Report, facts};
use crate::tags::{self, Goal};

const HELD: &str =
    "nothing is done while a revert holds; run zonetag by hand, or reboot, to end it";

pub async fn run(invocation: &Invocation<'_>, report: &mut Report) -> Result<(), Failure> {
    let (cli, run, outcome) = (invocation.cli, &invocation.run, &mut report.outcome);
    if run.is_held() {
        outcome.note(HELD);
        if cli.does(Half::Host) {
            let _turn = run.take_turn("host").await?;
            outcome.absorb(host::finish_revert(run).await);
        }
        return Ok(());
    }
    let config = invocation.config()?;
    if cli.does(Half::Host) {
        outcome.absorb(host::recover(run).await);
    }
    let survey = invocation.survey(&config);
    let mut machine = invocation.detect(&survey)?.locate(&survey).await?;
    if !run.automatic && !run.dry_run {
        outcome.attempt(run.lift_hold());
    }
    let read_whole = machine.findings.failures.is_empty();
    outcome.absorb(std::mem::take(&mut machine.findings));
    outcome.attempt(facts::publish(run, &machine.facts, read_whole).await);

    // The host goes first, as it needs no credentials, unless only the API can say which layers apply.
    let mut host_is_due = cli.does(Half::Host);
    if host_is_due && config.resolve(&machine.facts).is_ok() {
        host_is_due = false;
        configure_host(&survey, &machine, outcome).await;
    }
    if cli.does(Half::Tags) {
        let tagged = tag(&survey, &mut machine, outcome).await;
        outcome.attempt(tagged);
    }
    if let Some(resolved) = outcome.attempt(config.resolve(&machine.facts)) {
        if host_is_due {
            configure_host(&survey, &machine, outcome).await;
        }
        outcome.failures.extend(resolved.mismatch(&machine.facts));
    }
    report.facts = Some(machine.facts);
    Ok(())
}

async fn configure_host(survey: &Survey<'_>, machine: &Machine, outcome: &mut Outcome) {
    let run = survey.run;
    let configured = async {
        let _turn = run.take_turn("host").await?;
        // A revert may have run while this one waited.
        if run.is_held() {
            return Ok(Outcome::noting(HELD));
        }
        let settings = survey.config.resolve(&machine.facts)?.settings();
        Ok(host::apply(run, &machine.facts, &machine.fabric, &settings).await)
    };
    outcome.absorb(
        configured
            .await
            .unwrap_or_else(|failure: Failure| failure.into()),
    );
}

async fn tag(
    survey: &Survey<'_>,
    machine: &mut Machine,
    outcome: &mut Outcome,
) -> Result<(), Failure> {
    let run = survey.run;
    if !survey.config.tagging.enabled {
        outcome.note("tagging is skipped: the config has enabled = false");
        return Ok(());
    }
    let Some(instance) = connect(survey, machine, "tagging", outcome).await? else {
        return Ok(());
    };
    let _turn = run.take_turn("tags").await?;
    if run.is_held() {
        outcome.note(HELD);
        return Ok(());
    }
    let facts = &mut machine.facts;
    if facts.unknown().next().is_some() {
        outcome.absorb(instance.complete(facts).await);
        outcome.attempt(facts::publish(run, facts, false).await);
    }
    outcome.absorb(tags::apply(run, survey.config, facts, instance.as_ref(), Goal::Tagged).await);
    Ok(())
}
