//! Keeps a message that repeats from flooding the log.

use std::time::{Duration, Instant};

const PERIOD: Duration = Duration::from_secs(60);

/// Lets a message through at once, and then at most once per minute.
#[derive(Clone, Copy, Debug, Default)]
pub struct LogThrottle {
    next: Option<Instant>,
}

impl LogThrottle {
    /// Whether to log now. A yes starts the next minute.
    pub fn allows(&mut self, now: Instant) -> bool {
        let is_due = self.next.is_none_or(|next| next <= now);
        if is_due {
            self.next = Some(now + PERIOD);
        }
        is_due
    }
}
