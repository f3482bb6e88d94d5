//! How an attempt ends, and where that leaves an endpoint.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Timestamp;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Sample { size: usize, timestamp: SystemTime },
    Failed(Failure, SystemTime),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// In an operator's words. It names no address, so that failures group by it.
    pub cause: Arc<str>,
    /// The device answered, with a body over the limit.
    pub rejected: bool,
}

impl Failure {
    pub fn new(cause: impl Into<Arc<str>>) -> Self {
        Self { cause: cause.into(), rejected: false }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EndpointState {
    #[default]
    Pending,
    Ok,
    Rejected,
    Retrying,
    Failed,
    Paused,
}

impl EndpointState {
    pub fn is_failing(self) -> bool {
        matches!(self, Self::Rejected | Self::Retrying | Self::Failed)
    }
}

/// One entry of `/health/endpoints`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct EndpointStatus {
    pub url: Arc<str>,
    pub name: Option<Arc<str>>,
    pub group: Option<Arc<str>>,
    pub state: EndpointState,
    /// When the first of its failed attempts in a row ended.
    pub failing_since: Option<Timestamp>,
    pub last_success: Option<Timestamp>,
    pub last_error: Option<Arc<str>>,
    pub consecutive_failures: u32,
    pub last_size_bytes: Option<usize>,
    pub last_duration_ms: Option<f64>,
    /// `None` before polling starts, while it is paused, and while a retry is under way.
    pub next_poll_in_seconds: Option<f64>,
}
