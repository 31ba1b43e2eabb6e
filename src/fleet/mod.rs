//! The operator's side: list a fleet, hold it against the agent's own tag plan, and mend it.

pub mod cli;
pub mod pages;
mod provider;
pub mod shell;

pub use provider::{
    Batch, Chore, Disk, Drill, Fleet, Machine, Outage, Pace, Provider, Request, Target,
};

/// Each is a `fleet` module in its platform's folder.
pub const PROVIDERS: &[&dyn Provider] = &[];
