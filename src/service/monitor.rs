//! Decides what the log says about the ring and the spool: that they fill, what is discarded, and
//! the gaps that are left. Each is told at once, and then at most once a minute.

use std::time::{Duration, Instant, SystemTime};

use crate::logging::LogThrottle;
use crate::ring::Marks;
use crate::schedule::Gap;
use crate::text;

/// Health shows a drop for this long.
const DROP_SHOWS_FOR: Duration = Duration::from_secs(5);

pub struct Monitor {
    marks: Marks,
    told_fill: LogThrottle,
    told_spool: LogThrottle,
    told_drops: LogThrottle,
    /// The count of drops that the log has told of, and the count last seen.
    drops_told: u64,
    drops_seen: u64,
    last_drop: Option<Instant>,
}

#[derive(Default)]
pub struct Look {
    pub high_water: usize,
    pub spool_was_full: bool,
    pub dropped: u64,
    pub gap: Option<Gap>,
    /// No other will follow, so nothing may wait.
    pub is_last: bool,
}

impl Monitor {
    pub fn new(marks: Marks) -> Self {
        Self {
            marks,
            told_fill: LogThrottle::default(),
            told_spool: LogThrottle::default(),
            told_drops: LogThrottle::default(),
            drops_told: 0,
            drops_seen: 0,
            last_drop: None,
        }
    }

    /// The warnings for the log. `clock` is the system's time at `now`.
    pub fn review(&mut self, look: Look, now: Instant, clock: SystemTime) -> Vec<String> {
        let mut warnings = Vec::new();
        if look.high_water >= self.marks.warn && self.told_fill.allows(now) {
            warnings.push(self.describe_fill(look.high_water));
        }
        if look.spool_was_full && self.told_spool.allows(now) {
            warnings.push("The spool is full and takes no more; see spool.max_bytes".to_owned());
        }
        if look.dropped > std::mem::replace(&mut self.drops_seen, look.dropped) {
            self.last_drop = Some(now);
        }
        if look.dropped > self.drops_told && (look.is_last || self.told_drops.allows(now)) {
            let more = text::count(
                look.dropped - std::mem::replace(&mut self.drops_told, look.dropped),
                "sample",
            );
            let why = match self.marks.hold {
                Some(_) => "the spool was damaged",
                None => "the buffer was full, or the spool damaged; see backpressure.enabled",
            };
            warnings.push(format!("Discarded {more} ({} since the start): {why}", look.dropped));
        }
        if let Some(Gap { start, end, skipped }) = look.gap {
            let [start, end] = [start, end]
                .map(|time| text::timestamp(clock - now.saturating_duration_since(time)));
            let polls = text::count(skipped, "poll");
            warnings.push(format!(
                "Backpressure left a gap in the data from {start} to {end}, with {polls} skipped"
            ));
        }
        warnings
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
