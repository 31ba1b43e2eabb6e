//! The one time limit of a run.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Debug)]
pub struct Deadline {
    start: Instant,
    allowed: Duration,
}

impl Deadline {
    pub fn after(allowed: Duration) -> Self {
        Self {
            start: Instant::now(),
            allowed,
        }
    }

    pub fn left(self) -> Duration {
        self.allowed.saturating_sub(self.start.elapsed())
    }

    /// For a step that must leave time for the steps after it.
    pub fn halved(self) -> Self {
        Self::after(self.left() / 2)
    }
}
