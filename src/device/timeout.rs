//! An attempt's timeout, which does not count time that the process spent stopped.
//!
//! Waits are cut into slices, and no slice is charged much more than its length. So SIGSTOP or a
//! debugger uses up little of the timeout, however long it lasts.

use std::time::{Duration, Instant};

const LONGEST_SLICE: Duration = Duration::from_secs(1);
const FEWEST_SLICES: u32 = 8;

#[derive(Clone, Copy, Debug)]
pub struct Timeout {
    timeout: Duration,
    left: Duration,
    charged_at: Instant,
}

impl Timeout {
    pub fn new(timeout: Duration, now: Instant) -> Self {
        Self { timeout, left: timeout, charged_at: now }
    }

    /// How long the next wait may last. `None` once the timeout has passed.
    pub fn next_wait(&mut self, now: Instant) -> Option<Duration> {
        let slice = (self.timeout / FEWEST_SLICES).min(LONGEST_SLICE);
        let elapsed = now - std::mem::replace(&mut self.charged_at, now);
        self.left = self.left.saturating_sub(elapsed.min(slice * 2));
        (!self.left.is_zero()).then(|| self.left.min(slice))
    }
}
