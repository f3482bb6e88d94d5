//! The spool's thread: carries out what is in the mailbox.

use std::sync::Arc;
use std::time::Instant;

use super::segment::Reading;
use super::store::{RETRY_AFTER, Store};
use super::{Spool, format};
use crate::threads::{self, Bell, lock};

pub struct Keeper {
    store: Store,
    spool: Spool,
    retry_read: Option<Instant>,
}

impl Keeper {
    pub(super) fn new(store: Store, spool: Spool) -> Self {
        Self { store, spool, retry_read: None }
    }

    #[cfg(test)]
    pub fn disk(&mut self) -> &mut super::disk::Disk {
        &mut self.store.disk
    }

    /// Runs until the spool is closed. Returns how many samples the disk did not take.
    #[inline(never)]
    pub fn run(mut self, sender: &Bell) -> u64 {
        self.spool.0.keeper.claim();
        let directory: Arc<str> = self.store.path().display().to_string().into();
        loop {
            let busy = threads::busy("reading or writing", &directory);
            if lock(&self.spool.0.mailbox).closing {
                return self.close(Instant::now());
            }
            if self.turn(Instant::now()) {
                sender.wake();
            }
            drop(busy);
            threads::park_until(self.deadline());
        }
    }

    /// When to take a turn, even if no order comes.
    pub(super) fn deadline(&self) -> Option<Instant> {
        self.store.deadline().into_iter().chain(self.retry_read).min()
    }

    /// Empties the mailbox once. Returns whether that has changed anything for the sender.
    pub fn turn(&mut self, now: Instant) -> bool {
        let mut mailbox = lock(&self.spool.0.mailbox);
        let appends = std::mem::take(&mut mailbox.appends);
        let releases = std::mem::take(&mut mailbox.releases);
        // The sender may have asked again while the last read was under way.
        let wants_more = std::mem::take(&mut mailbox.wants_more) && mailbox.is_running_low();
        drop(mailbox);

        // Appends come first: a release can be for one of them.
        let before = (self.store.status(), self.store.has_earlier_records());
        appends.into_iter().for_each(|(message, place)| self.store.append(message, place));
        self.store.release(releases);
        self.store.write(now);
        let Reading { records, lost, is_put_off, .. } =
            if wants_more { self.store.read() } else { Reading::default() };
        self.retry_read = is_put_off.then(|| now + RETRY_AFTER);
        self.store.sync_if_due(now);

        let mut mailbox = lock(&self.spool.0.mailbox);
        let queued = mailbox.appends.iter().map(|(message, _)| message);
        let unwritten = queued.chain(self.store.unwritten());
        mailbox.unwritten_bytes = unwritten.map(|message| format::record_len(message.len())).sum();
        mailbox.status = self.store.status();
        mailbox.has_earlier_records = self.store.has_earlier_records();
        mailbox.wants_more |= is_put_off;
        mailbox.lost += lost;
        mailbox.ready_bytes += records.iter().map(|record| record.message.len()).sum::<usize>();
        let has_news = (records.len(), lost) != (0, 0);
        mailbox.ready.extend(records);
        has_news || before != (self.store.status(), mailbox.has_earlier_records)
    }

    /// Returns how many samples the disk did not take.
    pub fn close(mut self, now: Instant) -> u64 {
        self.turn(now);
        self.store.close(now)
    }
}
