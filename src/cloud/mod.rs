//! The platforms. Each has a folder, and one entry in `PLATFORMS`.

pub mod aws;
pub mod azure;
mod detect;
pub mod fixed;
pub mod gcp;
pub mod openstack;
mod shapes;
mod survey;
pub mod vsphere;

use async_trait::async_trait;

pub use detect::{Dmi, detect, named_or_claiming};
pub use survey::{Survey, variable};

use crate::config::{Config, ZoneList};
use crate::deadline::Deadline;
use crate::fabric::Fabric;
use crate::failure::Failure;
use crate::placement::{Fact, Facts};
use crate::report::Outcome;
use crate::tags::{Resource, Rules};

/// In the order in which they may claim a machine.
pub const PLATFORMS: &[&dyn Platform] = &[
    &aws::Aws,
    &gcp::Gcp,
    &azure::Azure,
    &openstack::OpenStack,
    &vsphere::Vsphere,
    &fixed::Static,
];

pub const REGION_LABEL: &str = "topology.kubernetes.io/region";
pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[async_trait(?Send)]
pub trait Platform: Sync {
    /// As `--provider` takes it.
    fn name(&self) -> &'static str;

    /// Whether this is one of its machines. Offline.
    fn claims(&self, dmi: &Dmi) -> bool;

    /// Whether a metadata service says where a machine is, so that nothing else may.
    fn has_metadata(&self) -> bool;

    /// Reads the facts that need no credentials. The others are left unknown.
    async fn locate(&self, survey: &Survey<'_>) -> Result<Machine, Failure>;

    /// The least access that a machine needs, or `None` where machines hold no credentials.
    fn policy(&self, config: &Config) -> Option<Policy>;

    /// What its tags may hold, where machines tag themselves.
    fn rules(&self) -> Option<&'static Rules> {
        None
    }

    /// The node labels that this platform's Kubernetes cloud provider sets.
    fn node_labels(&self, facts: &Facts) -> Vec<(&'static str, String)> {
        well_known_labels(facts)
    }
}

pub fn well_known_labels(facts: &Facts) -> Vec<(&'static str, String)> {
    [(REGION_LABEL, Fact::Region), (ZONE_LABEL, Fact::Zone)]
        .into_iter()
        .filter_map(|(label, fact)| Some((label, facts.get(fact)?.to_owned())))
        .collect()
}

pub struct Policy {
    pub document: serde_json::Value,
    /// How to grant it, and what it cannot limit.
    pub advice: &'static str,
}

pub struct Machine {
    pub facts: Facts,
    pub fabric: Fabric,
    /// The reads that failed without hiding where the machine is.
    pub findings: Outcome,
    pub identity: Box<dyn Identity>,
}

/// A machine's own way into its cloud's API.
#[async_trait(?Send)]
pub trait Identity {
    /// Sets up the client. Credentials are fetched with the first call.
    async fn connect(&self, survey: &Survey<'_>, deadline: Deadline) -> Result<Access, Failure>;
}

pub enum Access {
    Open(Box<dyn Instance>),
    /// With the reason why there is rightly nothing to tag.
    Skipped(String),
}

/// The identity of a machine that cannot tag itself, with the reason.
pub struct NoIdentity(pub &'static str);

#[async_trait(?Send)]
impl Identity for NoIdentity {
    async fn connect(&self, _: &Survey<'_>, _: Deadline) -> Result<Access, Failure> {
        Ok(Access::Skipped(self.0.to_owned()))
    }
}

/// The machine as its cloud's API has it.
#[async_trait(?Send)]
pub trait Instance: Resource {
    fn rules(&self) -> &'static Rules;

    /// Reads the facts that only the API has.
    async fn complete(&self, facts: &mut Facts) -> Outcome;

    /// One entry for each attached disk, or for a failure to list them.
    async fn disks(&self) -> Vec<Result<Disk<'_>, Failure>>;

    async fn zones(&self) -> Result<ZoneList, Failure>;

    /// Tries each permission that `config` needs, changing nothing.
    async fn try_permissions(&self, config: &Config) -> Vec<Trial>;
}

pub struct Disk<'a> {
    /// Regional, or open to several machines.
    pub shared: bool,
    pub resource: Box<dyn Resource + 'a>,
}

/// A permission, and whether it was granted.
pub type Trial = (&'static str, Result<(), Failure>);
