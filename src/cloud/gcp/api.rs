//! The Compute API: its paths and what its errors mean.

use serde::Deserialize;

use super::model::Problem;
use crate::deadline::Deadline;
use crate::failure::{Exit, Failure};
use crate::http::{ApiUrl, Call, Credential, Fault, JsonApi, Reply, quote, segment};

pub const BASE: &str = "/compute/v1";
pub(super) const SCOPE_ADVICE: &str = "the VM's access scopes do not allow this; \
    stop the VM and give it the scope cloud-platform or compute";

pub struct Compute(pub JsonApi);

impl Compute {
    pub fn new(
        url: ApiUrl,
        token: Credential<String>,
        deadline: Deadline,
    ) -> Result<Self, Failure> {
        JsonApi::new(url, token, classify, deadline).map(Self)
    }
}

/// The URL path of a resource such as `projects/P/zones/Z/instances/N`.
pub fn url_path(resource: &str) -> String {
    // A domain-scoped project has a colon in its id.
    let parts: Vec<String> = resource
        .split('/')
        .map(|it| segment(it).replace("%3A", ":"))
        .collect();
    format!("{BASE}/{}", parts.join("/"))
}

/// The resource that a link names. Its host is dropped: the token goes to one server only.
pub fn resource_of(link: &str) -> &str {
    link.find("/projects/").map_or(link, |at| &link[at + 1..])
}

fn classify(call: &Call, reply: &Reply) -> Fault {
    #[derive(Deserialize)]
    struct Body {
        error: Problem,
    }
    let problem = reply
        .json::<Body>()
        .map(|body| body.error)
        .unwrap_or_default();
    fault_for(reply.status, &problem, call.body.is_some())
}

/// Serves failed replies and failed operations alike. Only a write carries anything from the config.
pub(super) fn fault_for(status: u16, problem: &Problem, is_write: bool) -> Fault {
    let cause = quote(format!("HTTP {status} {}", problem.message()).trim_end());
    if problem.is_any_of(&[
        "rateLimitExceeded",
        "userRateLimitExceeded",
        "RATE_LIMIT_EXCEEDED",
    ]) {
        Fault::throttled(cause)
    } else if problem.is_any_of(&["resourceNotReady", "RESOURCE_NOT_READY"]) {
        Fault::passing(cause)
    } else if problem.is_any_of(&["insufficientPermissions", "ACCESS_TOKEN_SCOPE_INSUFFICIENT"]) {
        Exit::Denied.because(SCOPE_ADVICE).into()
    } else if problem.is_any_of(&["accessNotConfigured", "SERVICE_DISABLED"]) {
        Fault::from(Exit::Denied.because(cause))
            .advising("enable the Compute Engine API in this project")
    } else {
        match status {
            400 if is_write => Exit::Config.because(cause).into(),
            403 => {
                Fault::from(Exit::Denied.because(cause)).advising("grant this permission in IAM")
            }
            _ => Fault::for_status(status, cause),
        }
    }
}
