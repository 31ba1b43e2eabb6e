//! The one retry policy.

use std::time::Duration;

use crate::deadline::Deadline;
use crate::failure::{Exit, Failure};

/// How often a read that the run can do without meets a passing fault before it is given up.
const OPTIONAL_TRIES: u32 = 5;
/// Less time than this is not worth another request.
const SHORTEST_TRY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Final,
    /// Usually lasting, but seen to pass at boot: worth this many tries.
    Doubtful(u32),
    Passing,
    Throttled,
}

/// Why one try failed, and whether another is worth it.
#[derive(Clone, Debug)]
pub struct Fault {
    kind: Kind,
    failure: Failure,
    retry_after: Duration,
}

impl Fault {
    fn new(kind: Kind, failure: Failure) -> Self {
        Self {
            kind,
            failure,
            retry_after: Duration::ZERO,
        }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self::new(Kind::Passing, outage(cause))
    }

    /// A limit that many machines share.
    pub fn throttled(cause: impl Into<String>) -> Self {
        Self::new(Kind::Throttled, outage(cause))
    }

    pub fn doubtful(tries: u32, failure: Failure) -> Self {
        Self::new(Kind::Doubtful(tries), failure)
    }

    /// A reply that is not what the service sends. The cause never quotes it.
    pub fn garbled(cause: impl Into<String>) -> Self {
        Self::doubtful(4, outage(cause))
    }

    /// What a failed status means where the service says nothing more exact.
    pub fn for_status(status: u16, cause: String) -> Self {
        match status {
            429 => Self::throttled(cause),
            408 | 500.. => Self::passing(cause),
            _ => Exit::Other.because(cause).into(),
        }
    }

    pub fn not_before(mut self, retry_after: Duration) -> Self {
        self.retry_after = retry_after;
        self
    }

    pub fn advising(mut self, advice: &str) -> Self {
        self.failure.message = format!("{}; {advice}", self.failure.message);
        self
    }
}

fn outage(cause: impl Into<String>) -> Failure {
    Failure {
        is_outage: true,
        ..Exit::Temporary.because(cause)
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::new(Kind::Final, failure)
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.failure.fmt(f)
    }
}

impl std::error::Error for Fault {}

/// How long one request is worth trying.
#[derive(Clone, Copy, Debug)]
pub struct Patience {
    deadline: Deadline,
    first_timeout: Duration,
    passing_tries: u32,
}

impl Patience {
    /// The service is on the same host and answers in milliseconds, or has dropped the packet.
    pub fn for_metadata(deadline: Deadline) -> Self {
        Self {
            first_timeout: Duration::from_secs(2),
            ..Self::for_api(deadline)
        }
    }

    pub fn for_api(deadline: Deadline) -> Self {
        Self {
            deadline: deadline.for_request(),
            first_timeout: Duration::from_secs(10),
            passing_tries: u32::MAX,
        }
    }

    /// For a request that the run can do without: it leaves time for the rest.
    pub fn optional(self) -> Self {
        Self {
            deadline: self.deadline.halved(),
            passing_tries: OPTIONAL_TRIES,
            ..self
        }
    }

    /// Calls `try_once`, with the time that it may take, until it succeeds or is not worth it.
    pub async fn retry<T>(
        self,
        what: &str,
        mut try_once: impl AsyncFnMut(Duration) -> Result<T, Fault>,
    ) -> Result<T, Failure> {
        let mut tries = Tries::default();
        loop {
            log::debug!("{what}");
            match try_once(self.timeout(tries)).await {
                Ok(value) => return Ok(value),
                Err(fault) => tokio::time::sleep(self.pause(what, fault, &mut tries)?).await,
            }
        }
    }

    /// Grows, for a slow service; but a hang may not use up the time for a second try.
    fn timeout(self, tries: Tries) -> Duration {
        let left = self.deadline.left();
        let grown = self.first_timeout * (1 + tries.passing.min(3));
        grown.min((left / 2).max(Duration::from_secs(1))).min(left)
    }

    fn pause(self, what: &str, fault: Fault, tries: &mut Tries) -> Result<Duration, Failure> {
        let (backoff, worth_it) = match fault.kind {
            Kind::Final => (Duration::ZERO, false),
            Kind::Doubtful(most) => (quick(next(&mut tries.doubtful)), tries.doubtful < most),
            Kind::Passing => (
                quick(next(&mut tries.passing)),
                tries.passing < self.passing_tries,
            ),
            Kind::Throttled => (wide(next(&mut tries.throttled)), true),
        };
        let failure = fault.failure.context(what);
        if !worth_it {
            return Err(failure);
        }
        let room = self.deadline.left().saturating_sub(SHORTEST_TRY);
        if room <= fault.retry_after || tries.was_last {
            let message = format!("{} (out of time)", failure.message);
            return Err(Failure { message, ..failure });
        }
        // Jitter on top of Retry-After too: every machine was told the same time.
        let mut pause = backoff.max(fault.retry_after.mul_f64(between(1.0, 1.1)));
        if pause > room {
            pause = room.mul_f64(between(0.7, 1.0)).max(fault.retry_after);
            tries.was_last = true;
        }
        let (cause, wait_ms) = (failure.message.as_str(), pause.as_millis() as u64);
        log::warn!(zonetag_wait_ms = wait_ms; "{cause}; trying again in {:.2} s", pause.as_secs_f64());
        Ok(pause)
    }
}

#[derive(Clone, Copy, Default)]
struct Tries {
    doubtful: u32,
    passing: u32,
    throttled: u32,
    was_last: bool,
}

fn next(count: &mut u32) -> u32 {
    std::mem::replace(count, *count + 1)
}

fn between(low: f64, high: f64) -> f64 {
    low + (high - low) * fastrand::f64()
}

/// 50 ms at first, doubling up to 3.2 s.
fn quick(earlier: u32) -> Duration {
    Duration::from_millis(50 << earlier.min(6)).mul_f64(between(0.5, 1.0))
}

/// In a boot storm the widest window bounds how long after the limit's own floor the last machine
/// is done, and its middle bounds the calls that each machine makes.
fn wide(earlier: u32) -> Duration {
    Duration::from_secs_f64(match earlier {
        0 => between(0.5, 3.0),
        1 => between(2.0, 8.0),
        _ => between(6.0, 13.0),
    })
}
