//! The schedule as health shows it.

use std::time::{Duration, Instant};

use super::{Schedule, Stage};
use crate::status::{EndpointState, EndpointStatus, PollStatus};

/// A poll that goes on this long after the next was due counts as unfinished.
const UNFINISHED_AFTER: Duration = Duration::from_secs(5);
const STARVED_SHOWS_FOR: Duration = Duration::from_secs(10);

impl<C: Default> Schedule<C> {
    #[cfg(test)]
    pub fn status(&self, now: Instant) -> PollStatus {
        self.status_of(None, now)
    }

    /// With a `group`, the counts of endpoints are that group's.
    pub fn status_of(&self, group: Option<&str>, now: Instant) -> PollStatus {
        let mut status = PollStatus {
            failed_attempts: self.failed_attempts,
            last_success: self.last_success,
            skipped: self.skips.counts,
            in_gap: self.skips.gap.is_some(),
            overdue: self
                .next_timer()
                .map_or(Duration::ZERO, |due| now.saturating_duration_since(due)),
            ..PollStatus::default()
        };
        let entries = self.listed.iter().map(|&id| &self.endpoints[id]);
        for entry in
            entries.filter(|entry| group.is_none() || entry.endpoint.group.as_deref() == group)
        {
            let history = &entry.history;
            status.endpoints += 1;
            status.succeeded_recently += usize::from(history.succeeded_recently(now));
            status.failed_recently += usize::from(history.failed_recently(now));
            status.pending += usize::from(history.status.state == EndpointState::Pending);
            status.paused += usize::from(history.status.state == EndpointState::Paused);
            let is_under_way = matches!(entry.poll, Some(Stage::Running | Stage::Waiting));
            let is_late = entry.due + entry.grid.interval + UNFINISHED_AFTER <= now;
            status.unfinished +=
                usize::from(is_under_way && is_late && !self.skips.held_since(entry.due));
            status.starved +=
                usize::from(entry.starved_at.is_some_and(|time| now < time + STARVED_SHOWS_FOR));
            status.failing += usize::from(history.status.state.is_failing());
        }
        status
    }

    /// In the order of the configuration.
    pub fn endpoints(&self, now: Instant) -> Vec<EndpointStatus> {
        let seconds_to =
            |time: Instant| time.saturating_duration_since(now).as_millis() as f64 / 1000.0;
        let entries = self.listed.iter().map(|&id| &self.endpoints[id]);
        entries
            .map(|entry| EndpointStatus {
                url: entry.endpoint.url.clone(),
                name: entry.endpoint.name.clone(),
                group: entry.endpoint.group.clone(),
                next_poll_in_seconds: entry.next.map(seconds_to),
                ..entry.history.status.clone()
            })
            .collect()
    }
}
