//! What one endpoint's attempts have come to.

use std::time::{Duration, Instant};

use super::backoff;
use crate::config::Retries;
use crate::status::{EndpointState, EndpointStatus, Outcome, Timestamp};

const RECENT: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct History {
    /// Without what the configuration and the timer say.
    pub status: EndpointStatus,
    last_duration: Option<Duration>,
    /// The shorter of the last two attempts: a busy host makes one look slow.
    pub usual_duration: Duration,
    /// Failed attempts since the device last answered in full: the step of the backoff.
    unanswered: u32,
    succeeded_at: Option<Instant>,
    failed_at: Option<Instant>,
    /// A reload came during its attempt, so a failure is followed by another attempt at once.
    pub retry_at_once: bool,
}

impl History {
    /// Forgets its failures, so that it neither counts as failing nor resumes in a backoff.
    pub fn restart_as(&mut self, state: EndpointState) {
        let status = EndpointStatus {
            state,
            failing_since: None,
            last_error: None,
            consecutive_failures: 0,
            ..self.status.clone()
        };
        *self = Self { status, succeeded_at: self.succeeded_at, ..Self::default() };
    }

    /// Notes an attempt. Returns the delay before the next, or `None` for the grid's next tick.
    pub fn record(
        &mut self,
        outcome: Outcome,
        started: Instant,
        now: Instant,
        retries: &Retries,
    ) -> Option<Duration> {
        let status = &mut self.status;
        // Paused during this attempt.
        if status.state == EndpointState::Paused {
            return None;
        }
        let duration = now - started;
        self.usual_duration =
            self.last_duration.replace(duration).unwrap_or(duration).min(duration);
        status.last_duration_ms = Some(duration.as_micros() as f64 / 1000.0);
        let (state, delay) = match outcome {
            Outcome::Sample { size, timestamp } => {
                self.succeeded_at = Some(now);
                status.failing_since = None;
                status.last_success = Some(Timestamp(timestamp));
                status.last_size_bytes = Some(size);
                status.last_error = None;
                status.consecutive_failures = 0;
                (EndpointState::Ok, None)
            }
            Outcome::Failed(failure, timestamp) => {
                self.failed_at = Some(now);
                status.failing_since.get_or_insert(Timestamp(timestamp));
                status.last_error = Some(failure.cause);
                status.consecutive_failures = status.consecutive_failures.saturating_add(1);
                if failure.rejected {
                    (EndpointState::Rejected, None)
                } else {
                    let (state, delay) =
                        backoff::after_failures(self.unanswered.saturating_add(1), retries);
                    (state, Some(delay))
                }
            }
        };
        status.state = state;
        self.unanswered = if delay.is_some() { self.unanswered.saturating_add(1) } else { 0 };
        if std::mem::take(&mut self.retry_at_once) { delay.map(|_| Duration::ZERO) } else { delay }
    }

    /// Whether the endpoint keeps to its grid, as against retrying or backing off.
    pub fn is_on_grid(&self) -> bool {
        self.unanswered == 0
    }

    pub fn succeeded_recently(&self, now: Instant) -> bool {
        is_recent(self.succeeded_at, now)
    }

    /// An endpoint in a long backoff still counts, or it would vanish from health.
    pub fn failed_recently(&self, now: Instant) -> bool {
        self.status.state.is_failing() || is_recent(self.failed_at, now)
    }
}

fn is_recent(time: Option<Instant>, now: Instant) -> bool {
    time.is_some_and(|time| now <= time + RECENT)
}
