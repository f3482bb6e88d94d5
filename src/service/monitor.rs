//! Decides what the log says about the ring and the spool: that they fill, what is discarded, and
//! the gaps that are left. Each is logged at once, and then at most once per minute.

use std::time::{Duration, Instant, SystemTime};

use log::Level;

use crate::logging::LogThrottle;
use crate::ring::Marks;
use crate::schedule::Gap;
use crate::text;

/// Health shows a drop for this long.
const DROP_SHOWS_FOR: Duration = Duration::from_secs(5);

pub struct Monitor {
    marks: Marks,
    fill: LogThrottle,
    spool: LogThrottle,
    /// Whether the log's last word on the spool was an error.
    is_spool_failing: bool,
    ring_drops: LogThrottle,
    ring_drops_logged: u64,
    dropped: u64,
    last_drop: Option<Instant>,
}

#[derive(Default)]
pub struct Readings {
    pub high_water: usize,
    pub spool_error: Option<String>,
    pub dropped: u64,
    /// The backlog logs the rest of `dropped` itself.
    pub dropped_in_ring: u64,
    pub gap: Option<Gap>,
    /// No others will follow, so nothing may wait.
    pub is_last: bool,
}

impl Monitor {
    pub fn new(marks: Marks) -> Self {
        Self {
            marks,
            fill: LogThrottle::default(),
            spool: LogThrottle::default(),
            is_spool_failing: false,
            ring_drops: LogThrottle::default(),
            ring_drops_logged: 0,
            dropped: 0,
            last_drop: None,
        }
    }

    /// The lines for the log. `clock` is the system's time at `now`.
    pub fn review(
        &mut self,
        readings: Readings,
        now: Instant,
        clock: SystemTime,
    ) -> Vec<(Level, String)> {
        let Readings { high_water, spool_error, dropped, dropped_in_ring, gap, is_last } = readings;
        let mut lines = Vec::from_iter(self.review_spool(spool_error, now));
        if high_water >= self.marks.warn && self.fill.allows(now) {
            lines.push((Level::Warn, self.describe_fill(high_water)));
        }
        if dropped > std::mem::replace(&mut self.dropped, dropped) {
            self.last_drop = Some(now);
        }
        if dropped_in_ring > self.ring_drops_logged && (is_last || self.ring_drops.allows(now)) {
            let more =
                dropped_in_ring - std::mem::replace(&mut self.ring_drops_logged, dropped_in_ring);
            let line = format!(
                "Discarded {} ({dropped_in_ring} since the start): the buffer was full; see backpressure.enabled",
                text::count(more, "sample")
            );
            lines.push((Level::Warn, line));
        }
        if let Some(Gap { start, end, skipped }) = gap {
            let [start, end] = [start, end]
                .map(|time| text::timestamp(clock - now.saturating_duration_since(time)));
            let polls = text::count(skipped, "poll");
            let line = format!(
                "Backpressure left a gap in the data from {start} to {end}, with {polls} skipped"
            );
            lines.push((Level::Warn, line));
        }
        lines
    }

    fn review_spool(&mut self, error: Option<String>, now: Instant) -> Option<(Level, String)> {
        let Some(error) = error else {
            let has_recovered = std::mem::take(&mut self.is_spool_failing);
            return has_recovered.then(|| (Level::Info, "The spool works again".to_owned()));
        };
        let is_logged = self.spool.allows(now);
        self.is_spool_failing |= is_logged;
        is_logged.then(|| (Level::Warn, format!("Samples are at risk: {error}")))
    }

    pub fn is_dropping(&self, now: Instant) -> bool {
        self.last_drop.is_some_and(|drop| now < drop + DROP_SHOWS_FOR)
    }

    fn describe_fill(&self, fill: usize) -> String {
        let capacity = self.marks.capacity;
        let next = match self.marks.hold {
            Some(hold) => format!("from {hold} on, polls are held"),
            None => "when it is full, the oldest are discarded".to_owned(),
        };
        format!(
            "The buffer has reached {fill} of {capacity} samples; {next}; see buffer.max_messages and spool.mode"
        )
    }
}
