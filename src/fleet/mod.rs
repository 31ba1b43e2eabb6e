//! The operator's side: list a fleet, hold it against the agent's own tag plan, and mend it.

mod audit;
mod backfill;
mod check;
pub mod cli;
mod drill;
mod filter;
mod inspect;
mod mend;
mod output;
mod pace;
pub mod pages;
mod provider;
mod run;
mod selection;
pub mod shell;
pub mod sign_in;

pub use pace::Pace;
pub use provider::{
    Batch, Chore, Disk, Drill, Fleet, Machine, Outage, Provider, RUNNING, Request, STOPPED, Target,
};
pub use run::run;

use crate::cloud;

/// Each is a `fleet` module in its platform's folder.
pub const PROVIDERS: &[&dyn Provider] = &[
    &cloud::aws::fleet::Operator,
    &cloud::gcp::fleet::Operator,
    &cloud::azure::fleet::Operator,
    &cloud::vsphere::fleet::Operator,
    &cloud::openstack::fleet::Operator,
];
