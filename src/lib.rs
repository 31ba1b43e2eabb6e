//! Data flows one way: config, detect, locate, resolve, observe, plan, apply, report.

pub mod cli;
pub mod cloud;
pub mod commands;
pub mod config;
pub mod deadline;
pub mod fabric;
pub mod failure;
pub mod fleet;
pub mod host;
pub mod http;
mod launch;
pub mod placement;
pub mod record;
pub mod report;
pub mod root;
pub mod run;
#[cfg(test)]
mod seeded;
pub mod settings;
pub mod tags;

pub use launch::launch;
