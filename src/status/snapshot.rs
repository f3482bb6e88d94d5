//! The answer of `/health`, and the rule that says whether HSP is `running`.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Books, ConfigStatus, PollStatus, RingStatus, Skipped, SpoolStatus, StreamStatus, Timestamp,
    Traffic,
};
use crate::text;

const SCHEDULER_STALLED_AFTER: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    #[default]
    Starting,
    Polling,
    Stopping,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ServiceStatus {
    Starting,
    Running,
    Degraded,
    Stopping,
}

impl fmt::Display for ServiceStatus {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(f)
    }
}

/// What each part of the service reports at one moment.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub phase: Phase,
    pub uptime: Duration,
    pub polls: PollStatus,
    pub max_failed_percent: f64,
    pub books: Books,
    /// Whether samples have been dropped in the last seconds.
    pub dropping: bool,
    pub ring: RingStatus,
    pub stream: StreamStatus,
    pub spool: SpoolStatus,
    pub config: ConfigStatus,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub service_status: ServiceStatus,
    pub last_successful_collection: Option<Timestamp>,
    pub grpc_connection_status: String,
    pub http_error_count: u64,
    pub endpoints_succeeded_last_30s: usize,
    pub endpoints_failed_last_30s: usize,
    pub reasons: Vec<String>,
    pub samples: Books,
    pub polls_skipped: Skipped,
    pub buffer: RingStatus,
    pub endpoints: usize,
    pub endpoints_pending: usize,
    pub endpoints_failing: usize,
    pub endpoints_paused: usize,
    pub grpc: Traffic,
    pub spool: SpoolStatus,
    pub config: ConfigStatus,
    pub version: String,
    pub pid: u32,
    pub uptime_seconds: u64,
}

impl Snapshot {
    /// "running, 600 endpoints, 3 failing", and the reasons if there are any.
    pub fn summary(&self) -> String {
        let Self { service_status, endpoints_failing: failing, .. } = self;
        let endpoints = text::count(self.endpoints, "endpoint");
        let reasons = String::from_iter(self.reasons.iter().map(|reason| format!("; {reason}")));
        format!("{service_status}, {endpoints}, {failing} failing{reasons}")
    }
}

impl From<Observations> for Snapshot {
    fn from(seen: Observations) -> Self {
        let reasons = reasons(&seen);
        let connection = if seen.stream.connected { "connected" } else { "disconnected" };
        Self {
            service_status: match seen.phase {
                Phase::Starting => ServiceStatus::Starting,
                Phase::Polling if reasons.is_empty() => ServiceStatus::Running,
                Phase::Polling => ServiceStatus::Degraded,
                Phase::Stopping => ServiceStatus::Stopping,
            },
            last_successful_collection: seen.polls.last_success.map(Timestamp),
            grpc_connection_status: connection.to_owned(),
            http_error_count: seen.polls.failed_attempts,
            endpoints_succeeded_last_30s: seen.polls.succeeded_recently,
            endpoints_failed_last_30s: seen.polls.failed_recently,
            reasons,
            samples: seen.books,
            polls_skipped: seen.polls.skipped,
            buffer: seen.ring,
            endpoints: seen.polls.endpoints,
            endpoints_pending: seen.polls.pending,
            endpoints_failing: seen.polls.failing,
            endpoints_paused: seen.polls.paused,
            grpc: seen.stream.traffic,
            spool: seen.spool,
            config: seen.config,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            uptime_seconds: seen.uptime.as_secs(),
        }
    }
}

fn reasons(seen: &Observations) -> Vec<String> {
    let PollStatus { failing, overdue, .. } = seen.polls;
    let endpoints = seen.polls.endpoints - seen.polls.paused;
    let mut reasons = Vec::new();
    if let Some(trouble) = &seen.stream.trouble {
        reasons.push(trouble.to_string());
    }
    if seen.phase == Phase::Starting {
        reasons.push("polling begins once the stream to the Core is up".to_owned());
    }
    if seen.polls.in_gap {
        reasons.push("polls are being skipped for backpressure: the buffer is full".to_owned());
    }
    if seen.dropping {
        reasons.push("samples are being discarded; the log says why".to_owned());
    }
    if failing as f64 * 100.0 > endpoints as f64 * seen.max_failed_percent {
        reasons.push(format!("{failing} of {endpoints} endpoints are failing"));
    }
    if overdue >= SCHEDULER_STALLED_AFTER {
        reasons.push(format!("the scheduler has stalled for {}", text::duration(overdue)));
    }
    reasons
}
