//! What went wrong, and the exit code that says so.

use std::fmt;

use serde::{Serialize, Serializer};

/// Ordered so that the greatest wins where several things failed. Codes that the unit
/// retries outrank those that it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success,
    Drift,
    Config,
    Usage,
    Other,
    Unlocated,
    Denied,
    /// The credentials themselves were refused. Unlike a denial, that excuses no read.
    Unauthenticated,
    Temporary,
}

impl Exit {
    /// The codes above 3 are those of sysexits.h.
    pub fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Other => 1,
            Self::Usage => 2,
            Self::Drift => 3,
            Self::Unlocated => 69,
            Self::Temporary => 75,
            Self::Denied | Self::Unauthenticated => 77,
            Self::Config => 78,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure {
            exit: self,
            message: message.into(),
            is_outage: false,
        }
    }
}

impl Serialize for Exit {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(self.code())
    }
}

/// The message says what was tried, why it failed and what to do next.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    #[serde(rename = "exit_code")]
    pub exit: Exit,
    pub message: String,
    /// Whether the service gave no usable answer, rather than one about the thing asked for.
    #[serde(skip)]
    pub is_outage: bool,
}

impl Failure {
    /// For a request that was refused as invalid, though nothing in it came from the config.
    pub fn not_config(self) -> Self {
        self.exit.max(Exit::Other).because(self.message)
    }

    /// Puts what was being tried in front of the cause.
    pub fn context(self, tried: impl fmt::Display) -> Self {
        let message = format!("{tried}: {}", self.message);
        Self { message, ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl From<anyhow::Error> for Failure {
    fn from(error: anyhow::Error) -> Self {
        Exit::Other.because(format!("{error:#}"))
    }
}
