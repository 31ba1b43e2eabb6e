//! The tag half of a run: the instance, its disks and the record.

use futures_util::future::join_all;

use super::{Resource, TagRecord, Wanted};
use crate::cloud::Instance;
use crate::config::Config;
use crate::failure::Exit;
use crate::placement::{Fact, Facts};
use crate::record::Record;
use crate::report::Outcome;
use crate::root::Durability;
use crate::run::Run;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    Tagged,
    Reverted,
}

/// The caller holds the tags' turn.
pub async fn apply(
    run: &Run,
    config: &Config,
    facts: &Facts,
    instance: &dyn Instance,
    goal: Goal,
) -> Outcome {
    let mut outcome = Outcome::default();
    // A record that cannot be read is left for its owner to mend, and the tags are still set.
    let stored = outcome.attempt(TagRecord::load(&run.root));
    let may_save = stored.is_some() && !run.dry_run;
    let before = (stored.flatten())
        .filter(|record| record.instance_id == facts.instance_id)
        .unwrap_or_else(|| TagRecord {
            instance_id: facts.instance_id.clone(),
            ..TagRecord::default()
        });
    let nothing = || Wanted::nothing(config, instance.rules(), facts).remembering(&before);
    let wanted = match goal {
        Goal::Tagged => Wanted::new(config, instance.rules(), facts).remembering(&before),
        Goal::Reverted => nothing().with_recorded_network_tags(),
    };
    let after = TagRecord {
        disks: config.tagging.disks && goal == Goal::Tagged,
        ..wanted.record_afterwards()
    };

    // Recorded before it is written, so that a run killed in between loses track of nothing.
    let mut during = before.clone();
    during.absorb(after.clone());
    if may_save && during != before {
        outcome.attempt(during.save(&run.root, durability(&during)));
    }
    let on_disks = async {
        match (config.tagging.disks, before.disks) {
            (true, _) => tag_disks(instance, &wanted, run.dry_run).await,
            (false, true) => tag_disks(instance, &nothing(), run.dry_run).await,
            (false, false) => Outcome::default(),
        }
    };
    let (mut tagged, on_disks) = tokio::join!(converge(instance, &wanted, run.dry_run), on_disks);
    tagged.absorb(on_disks);
    if may_save && during != after && tagged.failures.is_empty() {
        outcome.attempt(after.save(&run.root, durability(&after)));
    }
    outcome.absorb(tagged);
    outcome.failures.extend(wanted.rejected);
    outcome
}

/// Waits for the disk only if the record holds something that could not be worked out again.
fn durability(record: &TagRecord) -> Durability {
    let prefix = crate::config::Tagging::default().prefix;
    let is_plain = |key: &String| {
        Fact::ALL
            .iter()
            .any(|fact| fact.tag_key(prefix.as_str()) == *key)
    };
    let mut network_tags = record.network_tags.iter();
    if record.tags.keys().all(is_plain) && network_tags.all(|it| it.starts_with(prefix.as_str())) {
        Durability::Cached
    } else {
        Durability::Synced
    }
}

async fn tag_disks(instance: &dyn Instance, wanted: &Wanted<'_>, dry_run: bool) -> Outcome {
    let mut outcome = Outcome::default();
    let disks = instance.disks().await.into_iter();
    let disks: Vec<_> = disks.filter_map(|disk| outcome.attempt(disk)).collect();
    let each = disks.iter().map(async |disk| {
        converge(
            disk.resource.as_ref(),
            &wanted.for_disk(disk.shared),
            dry_run,
        )
        .await
    });
    (join_all(each).await.into_iter()).for_each(|one| outcome.absorb(one));
    outcome
}

/// Converges `resource` so that an extra tag which the cloud refuses does not cost the others:
/// after a refusal it tries the placement tags alone, then each extra tag.
pub async fn converge(resource: &dyn Resource, wanted: &Wanted<'_>, dry_run: bool) -> Outcome {
    let mut outcome = resource.converge(wanted, dry_run).await;
    let extras = wanted.extras();
    let is_refusal = |exit| exit == Exit::Config || (exit == Exit::Denied && !extras.is_empty());
    if dry_run || !is_refusal(outcome.exit()) {
        return outcome;
    }
    // Even with no extra tags this can succeed, where the removals have now made room.
    outcome.failures.clear();
    outcome.absorb(resource.converge(&wanted.with_only(None), dry_run).await);
    if !outcome.failures.is_empty() {
        // These are no fault of the config, and a later run may find room.
        let refused = outcome
            .failures
            .iter_mut()
            .filter(|it| it.exit == Exit::Config);
        refused.for_each(|failure| failure.exit = Exit::Other);
    } else {
        for &(kind, name, source) in &extras {
            let mut one = resource
                .converge(&wanted.with_only(Some((kind, name))), dry_run)
                .await;
            let skipped = format!("the {} {name:?} in [{source}] is skipped", kind.name());
            one.failures = one
                .failures
                .into_iter()
                .map(|it| it.context(&skipped))
                .collect();
            outcome.absorb(one);
        }
    }
    let mut told = std::collections::HashSet::new();
    (outcome.changes).retain(|change| told.insert((change.kind, change.name.clone())));
    outcome
}
