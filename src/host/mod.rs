//! The host half: DNS, NTP, routes and the address.

pub(crate) mod program;

use std::net::IpAddr;

use crate::fabric::Fabric;
use crate::failure::{Exit, Failure};
use crate::placement::Facts;
use crate::report::Outcome;
use crate::run::Run;
use crate::settings::Settings;

/// Brings the host to `settings` and withdraws what they no longer ask for.
/// The caller holds the host's turn.
pub async fn apply(_run: &Run, _facts: &Facts, _fabric: &Fabric, settings: &Settings) -> Outcome {
    if *settings == Settings::default() {
        return Outcome::default();
    }
    Exit::Other
        .because("host settings are not built yet")
        .into()
}

/// Takes back all host settings, with no config and no network. The caller holds the host's turn.
pub async fn revert(_run: &Run) -> Outcome {
    Outcome::default()
}

/// The live addresses that may tell which zone this machine is in.
pub async fn locating_addresses(_run: &Run) -> Result<Vec<IpAddr>, Failure> {
    Err(Exit::Other.because("reading addresses is not built yet"))
}
