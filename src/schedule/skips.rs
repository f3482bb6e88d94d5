//! Counts skipped ticks, and follows the gap that backpressure leaves in the data.

use std::time::{Duration, Instant};

use crate::status::Skipped;

/// A gap has closed once there is room and no poll has been skipped for this long.
const GAP_CLOSES_AFTER: Duration = Duration::from_secs(2);

/// A stretch in which backpressure cost polls.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gap {
    pub start: Instant,
    pub end: Instant,
    pub skipped: u64,
}

#[derive(Default)]
pub struct Skips {
    pub counts: Skipped,
    pub gap: Option<Gap>,
    /// The last time that backpressure was seen holding the queue.
    held_at: Option<Instant>,
}

impl Skips {
    pub fn note_hold(&mut self, now: Instant) {
        self.held_at = Some(now);
    }

    /// Whether a poll that has been queued since `due` was held.
    pub fn held_since(&self, due: Instant) -> bool {
        self.held_at.is_some_and(|held_at| due <= held_at)
    }

    /// Counts ticks that were lost because the poll due at `held_due` was held.
    pub fn backpressure(&mut self, ticks: u64, held_due: Instant, now: Instant) {
        self.counts.backpressure += ticks;
        let gap = self.gap.get_or_insert(Gap { start: held_due, end: now, skipped: 0 });
        gap.end = now;
        gap.skipped += ticks;
    }

    pub fn take_closed_gap(&mut self, now: Instant, holding: bool) -> Option<Gap> {
        self.gap.take_if(|gap| !holding && now >= gap.end + GAP_CLOSES_AFTER)
    }
}
