//! The stop: ends the polls, delivers what it can, saves the rest, and counts what is lost.

use std::thread;
use std::time::{Duration, Instant};

use super::{Service, signals};
use crate::logging::ANNOUNCE;
use crate::status::{Phase, Snapshot};
use crate::text;
use crate::threads::lock;

/// A device that has not answered this long after a stop began is abandoned.
const POLL_GRACE: Duration = Duration::from_secs(2);
/// This long after a stop began, delivery ends.
const DELIVERY_GRACE: Duration = Duration::from_secs(5);
/// A sender that takes this much longer is stuck, and the stop goes on without it.
const SENDER_MARGIN: Duration = Duration::from_millis(500);
const CHECK_EVERY: Duration = Duration::from_millis(2);

impl Service {
    /// Returns the last snapshot, and whether all went well.
    pub fn stop(mut self) -> (Snapshot, bool) {
        log::info!(target: ANNOUNCE, "Stopping");
        let components = self.components.clone();
        let deadline = Instant::now() + DELIVERY_GRACE;
        lock(&components.state).phase = Phase::Stopping;
        components.backlog.update(|backlog, now| backlog.begin_stop(now));
        components.sender.stop_by(deadline);
        let abandoned = components.poller.stop(POLL_GRACE);
        components.ring.close();
        if abandoned > 0 {
            log::info!("Abandoned {} that had no complete reply", text::count(abandoned, "poll"));
        }
        while !self.sender.is_finished() && Instant::now() < deadline + SENDER_MARGIN {
            thread::sleep(CHECK_EVERY);
        }

        let lost = self.save();
        self.review(true);
        let snapshot = components.snapshot();
        if lost > 0 {
            let why =
                snapshot.spool.error.as_deref().unwrap_or("see spool.mode and spool.directory");
            let lost = text::count(lost, "sample");
            log::error!("The stop has lost {lost} that neither the Core nor the spool took: {why}");
        }
        let delivered = text::count(snapshot.samples.delivered, "sample");
        let (saved, size) =
            (snapshot.samples.pending.saturating_sub(lost), text::size(snapshot.spool.bytes));
        log::info!(target: ANNOUNCE, "HSP stopped: {delivered} delivered, {saved} saved, {size} left in the spool");
        (snapshot, lost == 0 && !self.has_died)
    }

    /// Returns how many samples are lost.
    fn save(&self) -> u64 {
        let (backlog, ring) = (&self.components.backlog, &self.components.ring);
        loop {
            backlog.update(|backlog, now| backlog.save(ring, !self.has_died, now));
            if let Some(lost) = backlog.read(|backlog| backlog.lost_at_stop(ring, Instant::now())) {
                return lost;
            }
            signals::note_stop_is_alive();
            thread::sleep(CHECK_EVERY);
        }
    }
}
