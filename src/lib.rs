//! Data flows one way: config, detect, locate, resolve, observe, plan, apply, report.

pub mod deadline;
pub mod fabric;
pub mod failure;
pub mod host;
pub mod placement;
pub mod record;
pub mod report;
pub mod root;
pub mod run;
pub mod settings;
