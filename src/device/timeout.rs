//! An attempt's timeout, which does not count time that the process spent stopped.
//!
//! Waits are cut into slices, and no slice is charged much more than its length. So SIGSTOP or a
//! debugger uses up little of the timeout, however long it lasts.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use crate::status::Failure;
use crate::text;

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

    /// Does not count the time since the last wait began.
    pub fn resume(&mut self, now: Instant) {
        self.charged_at = now;
    }

    /// Leaves at most `left`.
    pub fn shorten(&mut self, left: Duration, now: Instant) {
        self.next_wait(now);
        self.left = self.left.min(left);
    }

    /// The cause of an `error` that came while `doing` something under this timeout.
    pub fn explain(&self, error: &io::Error, doing: &str) -> Failure {
        Failure::new(match error.kind() {
            ErrorKind::TimedOut => {
                format!(
                    "timed out after {} {doing} (timeout_seconds)",
                    text::duration(self.timeout)
                )
            }
            _ => text::cause(error),
        })
    }
}
