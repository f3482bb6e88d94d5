//! The answer of `/health`, and the rule that says whether HSP is `running`.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    BacklogStatus, ConfigStatus, PollStatus, RingStatus, SampleCounts, Skipped, SpoolStatus,
    StreamStatus, Timestamp, Traffic,
};
use crate::text;

const SCHEDULER_STALLED_AFTER: Duration = Duration::from_secs(5);
const MAX_OVERDUE: Duration = Duration::from_secs(5);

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
    pub backlog: BacklogStatus,
    /// Whether samples have been dropped in the last seconds.
    pub is_dropping: bool,
    /// Says that a spool which this run does not use holds samples.
    pub other_spool: Option<String>,
    pub ring: RingStatus,
    pub stream: StreamStatus,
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
    pub samples: SampleCounts,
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
            samples: seen.backlog.samples,
            polls_skipped: seen.polls.skipped,
            buffer: seen.ring,
            endpoints: seen.polls.endpoints,
            endpoints_pending: seen.polls.pending,
            endpoints_failing: seen.polls.failing,
            endpoints_paused: seen.polls.paused,
            grpc: seen.stream.traffic,
            spool: seen.backlog.spool,
            config: seen.config,
            version: env!("CARGO_PKG_VERSION").to_owned(),
            pid: std::process::id(),
            uptime_seconds: seen.uptime.as_secs(),
        }
    }
}

fn reasons(seen: &Observations) -> Vec<String> {
    let mut reasons = Vec::from_iter(seen.stream.trouble.as_deref().map(str::to_owned));
    if seen.phase == Phase::Starting {
        reasons.push("polling begins once the stream to the Core is up".to_owned());
    }
    reasons.extend(backlog_reasons(seen).chain(polling_reasons(seen)));
    reasons
}

fn backlog_reasons(seen: &Observations) -> impl Iterator<Item = String> {
    let BacklogStatus { overdue, spool, .. } = &seen.backlog;
    let behind = (*overdue >= MAX_OVERDUE).then(|| {
        format!(
            "delivery is {} behind; see the Core's speed, its link and grpc.max_request_bytes",
            text::duration(*overdue)
        )
    });
    let set_aside = (spool.set_aside > 0).then(|| {
        format!(
            "the Core refuses {}, now set aside; see `hsp spool list`, then `hsp spool retry` or `hsp spool drop`",
            text::count(spool.set_aside, "sample")
        )
    });
    let unreadable = (spool.unreadable_files > 0).then(|| {
        format!(
            "the spool has {}; see `hsp spool list`, move it out of spool.directory, and restart",
            text::count(spool.unreadable_files, "unreadable file")
        )
    });
    let dropping =
        seen.is_dropping.then(|| "samples are being discarded; the log says why".to_owned());
    [behind, spool.error.clone(), set_aside, unreadable, dropping, seen.other_spool.clone()]
        .into_iter()
        .flatten()
}

fn polling_reasons(seen: &Observations) -> impl Iterator<Item = String> {
    let PollStatus { failing, unfinished, starved, overdue, in_gap, .. } = seen.polls;
    let endpoints = seen.polls.endpoints - seen.polls.paused;
    let too_many = |count: usize, what: &str| {
        let is_over = count as f64 * 100.0 > endpoints as f64 * seen.max_failed_percent;
        is_over.then(|| format!("{count} of {endpoints} endpoints {what}"))
    };
    let held = "polls are being skipped for backpressure: the buffer is full; see spool.mode and spool.max_bytes";
    let stalled =
        || format!("the scheduler has stalled for {}; see a thread dump", text::duration(overdue));
    [
        in_gap.then(|| held.to_owned()),
        too_many(failing, "are failing, which is over health.max_failed_percent; see the devices"),
        too_many(unfinished, "have not finished a poll 5 s after the next was due; see the devices, and http_polling.timeout_seconds"),
        too_many(starved, "have skipped polls for lack of a worker or of CPU time; see http_polling.workers and http_polling.interval_seconds"),
        (overdue >= SCHEDULER_STALLED_AFTER).then(stalled),
    ]
    .into_iter()
    .flatten()
}
