//! Where the results of polls go: into the ring for the service, or to `hsp probe`.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::config::Endpoint;
use crate::device::Attempt;
use crate::message::Sample;
use crate::ring::Ring;
use crate::threads::Wakeup;

pub trait Output: Send + Sync + 'static {
    /// Takes an attempt that has just ended, at `timestamp`. May block until there is room.
    fn take(
        &self,
        endpoint: &Arc<Endpoint>,
        attempt: Attempt,
        timestamp: SystemTime,
        took: Duration,
    );

    /// The scheduler thread waits on this. The output wakes it when it stops holding.
    fn scheduler(&self) -> &Wakeup;

    /// Whether backpressure keeps new polls from starting.
    fn is_holding(&self) -> bool {
        false
    }

    /// Whether it has been holding at any time since the last call.
    fn take_was_holding(&self) -> bool {
        false
    }
}

impl Output for Ring {
    fn take(&self, endpoint: &Arc<Endpoint>, attempt: Attempt, timestamp: SystemTime, _: Duration) {
        match attempt.body {
            Ok(body) => {
                let source = endpoint.source.clone();
                self.push(Sample { source, body, timestamp, completed: Instant::now() });
            }
            Err(failure) => {
                log::debug!("Attempt on {} failed: {}", endpoint.title(), failure.cause)
            }
        }
    }

    fn scheduler(&self) -> &Wakeup {
        &self.scheduler
    }

    fn is_holding(&self) -> bool {
        self.is_holding()
    }

    fn take_was_holding(&self) -> bool {
        self.take_was_holding()
    }
}
