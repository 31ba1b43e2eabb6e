//! `zonetag show`: the facts.

use std::time::Duration;

use super::Invocation;
use crate::cli::Output;
use crate::cloud::Access;
use crate::deadline::Deadline;
use crate::failure::Failure;
use crate::report::{Outcome, facts, json};

/// Someone is waiting, and most facts are known without the API.
const API_PATIENCE: Duration = Duration::from_secs(15);

pub async fn run(invocation: &Invocation<'_>) -> Result<(String, Outcome), Failure> {
    let config = invocation.config()?;
    let survey = invocation.survey(&config);
    let platform = invocation.detect(&survey)?;
    let mut machine = platform.locate(&survey).await?;
    let (output, mut outcome) = (invocation.cli.output, machine.findings);
    // No node label needs the API.
    if output != Output::Kubelet
        && config.tagging.enabled
        && machine.facts.unknown().next().is_some()
    {
        let deadline = Deadline::after(API_PATIENCE.min(invocation.run.deadline.left()));
        match outcome.attempt(machine.identity.connect(&survey, deadline).await) {
            Some(Access::Open(instance)) => {
                outcome.absorb(instance.complete(&mut machine.facts).await)
            }
            Some(Access::Skipped(reason)) => {
                outcome.note(format!("the API is not asked: {reason}"))
            }
            None => {}
        }
    }
    let text = match output {
        Output::Text => facts::text(&machine.facts),
        Output::Json => json(&machine.facts),
        Output::Env => facts::env(&machine.facts),
        Output::Kubelet => facts::kubelet(platform.node_labels(&machine.facts)),
    };
    Ok((text, outcome))
}
