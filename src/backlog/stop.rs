//! The end of a run: everything is written and synced, for as long as the disk makes progress.

use std::time::{Duration, Instant};

use super::Backlog;
use super::spooler::Phase;
use crate::config::SpoolMode;
use crate::ring::Ring;

/// A stop gives up on a disk that has taken nothing for this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(5);

impl Backlog {
    /// From now on everything is written at once, while delivery goes on.
    pub fn begin_stop(&mut self, now: Instant) {
        (self.spooler.phase, self.spooler.last_progress) = (Phase::Stopping, now);
    }

    /// Takes what is left in the ring, once delivery has ended. Call it until
    /// [`Self::lost_at_stop`] has an answer.
    pub fn save(&mut self, ring: &Ring, is_clean: bool, now: Instant) {
        // Time in which the disk had nothing to do does not count against it.
        if self.spooler.is_idle() && self.spooler.error(now).is_none() && !self.is_full {
            self.spooler.last_progress = now;
        }
        self.take_from(ring, false, now);
        if ring.is_finished() || self.spooler.mode == SpoolMode::Never {
            self.spooler.close(is_clean);
        }
    }

    /// Once the spool has done all that it can: how many samples the next start may not find.
    pub fn lost_at_stop(&self, ring: &Ring, now: Instant) -> Option<u64> {
        let is_over = self.is_closed() || self.spooler.last_progress + GIVE_UP_AFTER <= now;
        is_over.then(|| ring.counts().pending + self.unsaved())
    }
}
