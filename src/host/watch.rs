//! The units that run zonetag again.

use super::daemon::{self, has_systemd};
use super::network::{Manager, Network};
use super::{Host, program, routes};
use crate::failure::Failure;
use crate::run::Run;
use crate::settings::Settings;

const SERVICE: &str = "zonetag.service";
const SOCKET: &str = "zonetag-link.socket";

/// A retry of zonetag.service would end a revert's hold, as a start by hand does.
pub async fn stop_retries(run: &Run) -> Result<(), Failure> {
    if !run.dry_run && is_installed(run, SERVICE).await? {
        program::output(run.deadline, &["systemctl", "stop", SERVICE], &[]).await?;
    }
    Ok(())
}

/// zonetag-link.path hears of networkd's links. The socket hears of all, containers' too,
/// so it runs only where it is needed.
pub async fn converge(
    host: &mut Host<'_>,
    network: &Network,
    settings: &Settings,
) -> Result<(), Failure> {
    let on_a_link = !settings.routes.is_empty()
        || settings.dns.is_some()
        || settings.search.is_some()
        || host.ledger.lasting.address.is_some();
    let elsewhere = network
        .primary()
        .is_some_and(|link| !matches!(link.manager, Manager::Networkd(_)))
        || host.root.exists(routes::REPLAY)
        || settings.routes.iter().any(|route| {
            // A link that is down, or has yet to appear.
            route
                .value
                .dev
                .as_ref()
                .is_some_and(|name| network.link_named(name).is_none_or(|link| !link.ready))
        });
    let listening = host.ledger.boot.listening;
    let needed = on_a_link && (elsewhere || listening);
    if needed != listening && is_installed(host.run, SOCKET).await? {
        let verb = if needed { "start" } else { "stop" };
        daemon::run(host, &["systemctl", verb, SOCKET]).await?;
        host.ledger.boot.listening = needed;
    }
    Ok(())
}

async fn is_installed(run: &Run, unit: &str) -> Result<bool, Failure> {
    if !run.root.is_live() || !has_systemd(&run.root) {
        return Ok(false);
    }
    let query = ["systemctl", "show", "--property=LoadState", unit];
    Ok(program::output(run.deadline, &query, &[]).await?.trim() == "LoadState=loaded")
}
