//! Moves samples between the ring, the spool and the outbox, in order, and keeps their books.
//!
//! The undelivered samples form one line: the outbox, then the spool's backlog, then the ring.
//! The first `on_disk` messages of the outbox are in the spool as well.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::outbox::Outbox;
use super::spool::{Origin, Place, Spool};
use crate::config::SpoolMode;
use crate::ring::{Pressure, Ring, Settlement};

/// With `on_outage`, a sample that cannot go on waits no longer than this for the disk.
const SPILL_AFTER: Duration = Duration::from_millis(250);

pub struct Feed {
    ring: Arc<Ring>,
    spool: Spool,
    mode: SpoolMode,
    on_disk: usize,
    /// Whether the last fill left samples in the ring.
    is_blocked: bool,
    unsettled: Settlement,
}

impl Feed {
    pub fn new(ring: Arc<Ring>, spool: Spool, mode: SpoolMode) -> Self {
        Self { ring, spool, mode, on_disk: 0, is_blocked: false, unsettled: Settlement::default() }
    }

    /// Fills the outbox, from the spool until that is drained and then from the ring.
    pub fn fill(&mut self, outbox: &mut Outbox, now: Instant) {
        while let Some(record) = self.spool.pop_if(|message| outbox.has_room_for(message.len())) {
            outbox.push(record.message.len(), now, |out| out.copy_from_slice(&record.message));
            self.on_disk += 1;
            self.unsettled.restored += u64::from(record.origin == Origin::EarlierRun);
        }
        self.is_blocked = !self.spool.is_drained();
        while let Some(sample) = self.ring.pop_if(|sample| {
            self.is_blocked |= !outbox.has_room_for(sample.message_len());
            !self.is_blocked
        }) {
            outbox.push(sample.message_len(), sample.completed, |out| sample.write_message(out));
        }
    }

    /// With `on_outage`, spools what the Core is not taking.
    pub fn spill(&mut self, outbox: &Outbox, is_flowing: bool, now: Instant) {
        if self.mode != SpoolMode::OnOutage {
            return;
        }
        // A full window on a flowing stream usually clears in a moment.
        let patience = if self.spool.is_drained() { Pressure::High } else { Pressure::Crowded };
        let overdue = self.ring.oldest().is_some_and(|oldest| oldest + SPILL_AFTER <= now);
        if !is_flowing || self.is_blocked && (overdue || self.ring.pressure() >= patience) {
            self.move_to_spool(outbox, Spool::has_room_for);
        }
    }

    /// Spools all that is left at a stop. Returns how many samples that leaves without a place.
    pub fn save(&mut self, outbox: &Outbox) -> u64 {
        if self.mode != SpoolMode::Never {
            self.move_to_spool(outbox, |_, _| true);
        }
        self.settle(outbox);
        (outbox.len() - self.on_disk + self.ring.status().1.messages) as u64
    }

    /// The outbox's oldest messages have been delivered.
    pub fn release(&mut self, messages: usize) {
        let on_disk = messages.min(self.on_disk);
        self.on_disk -= on_disk;
        self.spool.release(on_disk);
        self.unsettled.delivered += messages as u64;
    }

    pub fn settle(&mut self, outbox: &Outbox) {
        let (backlog, lost) = self.spool.take_count();
        self.unsettled.dropped += lost;
        self.ring.settle(std::mem::take(&mut self.unsettled), outbox.len() as u64 + backlog);
    }

    /// When to look at the ring again, if nothing wakes the sender first.
    pub fn deadline(&self, outbox: &Outbox, is_up: bool, now: Instant) -> Option<Instant> {
        let awaits_first = is_up && !outbox.has_batch() && self.spool.is_drained();
        let first = awaits_first.then(|| self.ring.oldest_or_wake()).flatten();
        let spill = (self.mode == SpoolMode::OnOutage).then(|| now + SPILL_AFTER);
        first.map(|completed| outbox.due_for(completed)).into_iter().chain(spill).min()
    }

    /// Whether the ring has closed, and every sample is delivered or, if that will do, spooled.
    pub fn is_finished(&self, outbox: &Outbox, spooled_will_do: bool) -> bool {
        let is_safe = if spooled_will_do {
            outbox.len() == self.on_disk
        } else {
            outbox.len() == 0 && self.spool.is_drained()
        };
        is_safe && self.ring.is_finished()
    }

    fn move_to_spool(&mut self, outbox: &Outbox, has_room_for: impl Fn(&Spool, usize) -> bool) {
        if self.on_disk < outbox.len() {
            for message in outbox.messages(self.on_disk) {
                if !has_room_for(&self.spool, message.len()) {
                    return;
                }
                self.spool.append(message.to_vec(), Place::Outbox);
                self.on_disk += 1;
            }
        }
        while let Some(sample) =
            self.ring.pop_if(|sample| has_room_for(&self.spool, sample.message_len()))
        {
            self.spool.append(sample.to_message(), Place::Backlog);
        }
    }
}
