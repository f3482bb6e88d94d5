//! Keeps a message that repeats from flooding the log.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);

/// Lets a message through at once, and then at most once per minute.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogThrottle {
    /// When the current minute ends, and the messages that it has had.
    next: Option<Instant>,
    used: u32,
}

impl LogThrottle {
    /// Whether to log now. A yes starts the next minute.
    pub fn allows(&mut self, now: Instant) -> bool {
        self.allows_up_to(1, now)
    }

    /// When the current minute ends.
    pub fn next(&self) -> Option<Instant> {
        self.next
    }

    /// The same for a message that may appear `most` times per minute.
    pub fn allows_up_to(&mut self, most: u32, now: Instant) -> bool {
        if self.next.is_none_or(|next| next <= now) {
            *self = Self { next: Some(now + PERIOD), used: 0 };
        }
        self.used = self.used.saturating_add(1);
        self.used <= most
    }
}
