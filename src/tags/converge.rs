//! Brings one resource to its wanted tags, whatever the cloud thinks of the extra ones.

use super::{Resource, Wanted};
use crate::failure::Exit;
use crate::report::Outcome;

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
