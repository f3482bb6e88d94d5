//! Undelivered samples on disk. `docs/spool.md` has the format.
//!
//! The sender holds a [`Spool`], which never waits for the disk. It leaves its orders in a
//! mailbox, and the [`Keeper`] carries them out on a thread of its own.

mod directory;
mod disk;
mod format;
mod keeper;
mod segment;
mod store;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use crate::config;
use crate::status::SpoolStatus;
use crate::threads::{Bell, lock};
pub use format::record_len as spool_record_len;
pub use keeper::Keeper;
use store::Store;

/// The most that waits in memory for a slow or full disk.
const MAX_UNWRITTEN_BYTES: u64 = 4 << 20;
/// The keeper reads on when less than this is ready for the sender.
const READ_AHEAD_BYTES: usize = 1 << 20;
/// More than both queues take, although each can pass its bound by a record and be copied once.
pub const SPOOL_MEMORY_BYTES: usize = 20 << 20;

#[derive(Debug, PartialEq)]
pub struct Record {
    pub message: Vec<u8>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    ThisRun,
    EarlierRun,
}

/// Where a message is, besides on disk.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The sender still has it, so it is not to be read back.
    Outbox,
    Backlog,
}

#[derive(Clone)]
pub struct Spool(Arc<Shared>);

struct Shared {
    mailbox: Mutex<Mailbox>,
    keeper: Bell,
    max_bytes: u64,
}

#[derive(Default)]
struct Mailbox {
    // For the keeper.
    appends: Vec<(Vec<u8>, Place)>,
    releases: usize,
    wants_more: bool,
    closing: bool,

    // For the sender.
    ready: VecDeque<Record>,
    ready_bytes: usize,
    /// This run's records that the sender has yet to take.
    backlog: u64,
    /// Those of them that damage has cost.
    lost: u64,
    has_earlier_records: bool,

    /// In `appends`, or with the keeper and not on disk yet.
    unwritten_bytes: u64,
    was_full: bool,
    status: SpoolStatus,
}

impl Spool {
    /// Locks the directory and finds what earlier runs left in it.
    pub fn open(config: &config::Spool) -> Result<(Self, Keeper), String> {
        let store = Store::open(config).map_err(|error| {
            format!(
                "cannot use the spool {}: {}; set spool.directory, or spool.mode to \"never\"",
                config.directory.display(),
                crate::text::cause(&error),
            )
        })?;
        let has_earlier_records = store.has_earlier_records();
        let mailbox = Mutex::new(Mailbox {
            has_earlier_records,
            status: store.status(),
            ..Mailbox::default()
        });
        let spool = Self(Arc::new(Shared {
            mailbox,
            keeper: Bell::default(),
            max_bytes: config.max_bytes,
        }));
        Ok((spool.clone(), Keeper::new(store, spool)))
    }

    /// Whether a message stays within `max_bytes`, and the disk is keeping up.
    pub fn has_room_for(&self, message_len: usize) -> bool {
        let mut mailbox = lock(&self.0.mailbox);
        let needed = format::HEADER.len() as u64 + format::record_len(message_len);
        let fits = mailbox.status.bytes + mailbox.unwritten_bytes + needed <= self.0.max_bytes;
        mailbox.was_full |= !fits;
        fits && mailbox.unwritten_bytes < MAX_UNWRITTEN_BYTES
    }

    /// Whether `max_bytes` has turned a message away since the last call.
    pub fn take_was_full(&self) -> bool {
        std::mem::take(&mut lock(&self.0.mailbox).was_full)
    }

    pub fn append(&self, message: Vec<u8>, place: Place) {
        let mut mailbox = lock(&self.0.mailbox);
        mailbox.unwritten_bytes += format::record_len(message.len());
        mailbox.backlog += u64::from(place == Place::Backlog);
        mailbox.appends.push((message, place));
        self.0.keeper.wake();
    }

    /// The oldest record of the backlog, if it has been read and `wanted` says so.
    pub fn pop_if(&self, wanted: impl FnOnce(&[u8]) -> bool) -> Option<Record> {
        let mut mailbox = lock(&self.0.mailbox);
        let record = mailbox.ready.pop_front_if(|record| wanted(&record.message));
        if let Some(record) = &record {
            mailbox.ready_bytes -= record.message.len();
            mailbox.backlog -= u64::from(record.origin == Origin::ThisRun);
        }
        if mailbox.is_running_low() && !mailbox.is_drained() {
            mailbox.wants_more = true;
            self.0.keeper.wake();
        }
        record
    }

    /// Whether the sender has taken every record.
    pub fn is_drained(&self) -> bool {
        lock(&self.0.mailbox).is_drained()
    }

    /// The oldest records that the sender has were delivered.
    pub fn release(&self, records: usize) {
        if records > 0 {
            lock(&self.0.mailbox).releases += records;
            self.0.keeper.wake();
        }
    }

    /// This run's samples in the backlog, and those that damage has cost since the last call.
    pub fn take_count(&self) -> (u64, u64) {
        let mut mailbox = lock(&self.0.mailbox);
        let lost = std::mem::take(&mut mailbox.lost);
        mailbox.backlog -= lost;
        (mailbox.backlog, lost)
    }

    /// Has the keeper write what is left, and end.
    pub fn close(&self) {
        lock(&self.0.mailbox).closing = true;
        self.0.keeper.wake();
    }

    pub fn status(&self) -> SpoolStatus {
        lock(&self.0.mailbox).status.clone()
    }
}

impl Mailbox {
    fn is_running_low(&self) -> bool {
        self.ready_bytes < READ_AHEAD_BYTES
    }

    fn is_drained(&self) -> bool {
        self.backlog == self.lost && self.ready.is_empty() && !self.has_earlier_records
    }
}
