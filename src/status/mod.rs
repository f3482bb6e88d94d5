//! What HSP knows about itself. `poll` and `send` fill these types in; health, the log and
//! `hsp status` show them.

mod endpoint;
mod snapshot;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub use endpoint::{EndpointState, EndpointStatus, Failure, Outcome};
pub use snapshot::{Observations, Phase, ServiceStatus, Snapshot};

/// `collected + restored = delivered + pending + dropped`, each counted on its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleCounts {
    pub collected: u64,
    pub restored: u64,
    pub delivered: u64,
    pub pending: u64,
    pub dropped: u64,
    /// Without the samples that are set aside. 0 if there is none.
    pub oldest_pending_seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct BacklogStatus {
    pub samples: SampleCounts,
    /// By how much the oldest sample is overdue.
    pub overdue: Duration,
    pub spool: SpoolStatus,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RingStatus {
    pub messages: usize,
    pub capacity: usize,
    pub backpressure: bool,
    pub waiting_for_room: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Skipped {
    pub backpressure: u64,
    pub overrun: u64,
}

#[derive(Clone, Debug, Default)]
pub struct PollStatus {
    pub endpoints: usize,
    pub succeeded_recently: usize,
    pub failed_recently: usize,
    /// Endpoints whose latest attempt failed.
    pub failing: usize,
    /// Endpoints whose first attempt has not ended.
    pub pending: usize,
    pub paused: usize,
    /// Endpoints whose poll is still unfinished well after their next tick.
    pub unfinished: usize,
    /// Endpoints that have lately skipped a tick for want of a worker or of CPU.
    pub starved: usize,
    pub failed_attempts: u64,
    pub last_success: Option<SystemTime>,
    pub skipped: Skipped,
    /// Whether backpressure has opened a gap in the data that has not closed yet.
    pub in_gap: bool,
    /// How long the earliest timer has been overdue.
    pub overdue: Duration,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct StreamStatus {
    pub connected: bool,
    /// Why nothing is being delivered, if that is so.
    pub trouble: Option<Arc<str>>,
    pub traffic: Traffic,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub streams_opened: u64,
    pub requests_delivered: u64,
    pub bytes_delivered: u64,
    pub requests_resent: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SpoolStatus {
    pub bytes: u64,
    pub set_aside: usize,
    pub damaged_bytes: u64,
    /// Files that are kept because part of them cannot be read.
    pub unreadable_files: usize,
    /// What is wrong with the disk, and the setting to look at.
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ConfigStatus {
    pub path: String,
    pub hash: String,
    pub reloads_begun: u64,
    pub last_reload: Option<Reload>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reload {
    /// Counts from 1, like `reloads_begun`.
    pub number: u64,
    pub time: Timestamp,
    pub result: ReloadResult,
    pub problems: Vec<String>,
    pub changes: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ReloadResult {
    Applied,
    Refused,
}

/// A time that JSON shows as RFC 3339.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Timestamp(pub SystemTime);

impl From<Timestamp> for String {
    fn from(time: Timestamp) -> Self {
        crate::text::timestamp(time.0).to_string()
    }
}

impl TryFrom<String> for Timestamp {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}
