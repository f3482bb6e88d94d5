//! The numbered queue of undelivered messages, and its positions.
//!
//! ```text
//!  acknowledged          sent              written           next
//!       │ under way       │ waiting           │ only in memory  │
//! ```
//!
//! `written` can be on either side of `sent`. What is before it is on disk, and in memory only
//! while there is room.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::memory::{Layout, Memory};
use crate::message::Sample;

/// The backlog holds this much in memory, and one request.
pub const MEMORY_BYTES: usize = 16 << 20;
/// This much of what is to be sent next stays in memory, or is read into it.
const READ_AHEAD_BYTES: usize = MEMORY_BYTES / 2;

pub struct Queue {
    pub memory: Memory,
    /// The oldest undelivered message.
    pub acknowledged: u64,
    /// Where the sender cuts its next request.
    pub sent: u64,
    pub written: u64,
    /// The number that the next sample gets.
    pub next: u64,
    /// Ranges after `acknowledged` that have left the queue out of order, as start and end.
    removed: BTreeMap<u64, u64>,
    /// The oldest message is about this old, if it is not in memory to be asked.
    oldest_known: Instant,
}

/// Messages that can leave as one request.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub numbers: Range<u64>,
    /// Of the JSON array.
    pub bytes: usize,
    /// When the first was fetched.
    pub fetched: Instant,
    /// Waiting would add nothing to it.
    pub is_full: bool,
}

/// The most that a batch may hold. It always has one message.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    pub messages: u64,
    pub bytes: usize,
}

/// What is in memory from `sent` on.
struct ReadAhead {
    /// The first number that is not, or that is far enough ahead.
    end: u64,
    /// How much still has to be read.
    missing_bytes: usize,
}

impl Queue {
    /// `on_disk` is what an earlier run has left.
    pub fn new(layout: Layout, on_disk: Range<u64>, now: Instant) -> Self {
        Self {
            memory: Memory::new(layout),
            acknowledged: on_disk.start,
            sent: on_disk.start,
            written: on_disk.end,
            next: on_disk.end,
            removed: BTreeMap::new(),
            oldest_known: now,
        }
    }

    /// How many of these messages are undelivered.
    pub fn count(&self, numbers: Range<u64>) -> u64 {
        let (start, end) = (numbers.start.max(self.acknowledged), numbers.end.min(self.next));
        let overlap = |(from, to): (&u64, &u64)| end.min(*to).saturating_sub(start.max(*from));
        end.saturating_sub(start) - self.removed.iter().map(overlap).sum::<u64>()
    }

    /// The first undelivered message at or after `number`, or else `next`.
    pub fn pending_from(&self, number: u64) -> u64 {
        let mut number = number.max(self.acknowledged);
        while let Some((_, end)) =
            self.removed.range(..=number).next_back().filter(|(_, end)| number < **end)
        {
            number = *end;
        }
        number
    }

    /// The first undelivered message that is not on disk, or else `next`.
    pub fn first_unwritten(&self) -> u64 {
        self.written.max(self.acknowledged)
    }

    /// When the first undelivered sample at or after `number` was fetched.
    pub fn fetched(&self, number: u64) -> Option<Instant> {
        let number = Some(self.pending_from(number)).filter(|number| *number < self.next)?;
        Some(self.memory.block(number).map_or(self.oldest_known, |block| block.fetched(number)))
    }

    pub fn message(&self, number: u64) -> Option<&[u8]> {
        self.memory.block(number).map(|block| block.message(number))
    }

    pub fn push(&mut self, sample: &Sample) {
        let write = |out: &mut [u8]| sample.write_message(out);
        self.memory.insert(self.next, sample.message_len(), sample.completed, write);
        self.next += 1;
    }

    /// Puts back a message that was read from disk.
    pub fn restore(&mut self, number: u64, message: &[u8], fetched: Instant) {
        if number >= self.acknowledged && self.memory.block(number).is_none() {
            self.memory.insert(number, message.len(), fetched, |out| out.copy_from_slice(message));
            self.note_oldest();
        }
    }

    /// Frees memory for `bytes` more, from what is on disk and needed last. Returns whether there
    /// is room.
    pub fn make_room(&mut self, bytes: usize, now: Instant) -> bool {
        let limit = self.memory_limit() - bytes;
        // Spares the walk below in all but an outage.
        if self.memory.bytes() + READ_AHEAD_BYTES < limit {
            return true;
        }
        let ahead = self.read_ahead();
        while self.memory.bytes() + ahead.missing_bytes >= limit {
            let (later, under_way) = (ahead.end..self.written, 0..self.sent.min(self.written));
            // Very large blocks can fill memory with what is read ahead alone.
            let read_ahead = if self.written == self.next {
                self.pending_from(self.sent) + 1..self.next
            } else {
                0..0
            };
            if ![later, under_way, read_ahead]
                .into_iter()
                .any(|numbers| self.memory.evict(numbers, now))
            {
                return false;
            }
        }
        true
    }

    /// The messages that the sender needs soon, and that are only on disk. If memory is full of
    /// what the spool has not taken, only those that it needs now.
    pub fn to_read(&self) -> Option<Range<u64>> {
        let ReadAhead { end: first, missing_bytes } = self.read_ahead();
        let in_memory = self.memory.blocks_from(first).next();
        let may_read =
            self.memory.bytes() < self.memory_limit() || first == self.pending_from(self.sent);
        (missing_bytes > 0 && may_read)
            .then(|| first..in_memory.map_or(self.next, |block| block.first))
    }

    /// The batch that starts at `sent`, if that is in memory. It lies within one block.
    pub fn batch(&self, limit: Limit) -> Option<Batch> {
        let from = self.pending_from(self.sent);
        let block = self.memory.block(from)?;
        let next_removed = self.removed.range(from..).next().map_or(u64::MAX, |(start, _)| *start);
        let end = block.longest_run(from, limit.bytes).end;
        let numbers = from..end.min(next_removed).min(from.saturating_add(limit.messages));
        let can_grow = numbers.end == self.next && numbers.end - from < limit.messages;
        Some(Batch {
            bytes: block.array_len(&numbers),
            fetched: block.fetched(from),
            is_full: !can_grow,
            numbers,
        })
    }

    /// The bytes of a request: `head`, then the batch as a JSON array.
    pub fn cut(&mut self, batch: &Batch, head: &[u8]) -> (Arc<Vec<u8>>, Range<usize>) {
        let is_large = batch.bytes * 2 >= self.memory.layout.max_array_bytes;
        let block = self.memory.block_mut(batch.numbers.start).expect("a batch is in memory");
        self.sent = batch.numbers.end;
        // A small batch is copied, or it would hold a whole buffer for as long as it waits.
        if is_large && batch.numbers == (block.first..block.end()) {
            return block.lend(head);
        }
        let request = block.copy(&batch.numbers, head);
        let len = request.len();
        (Arc::new(request), 0..len)
    }

    /// Takes messages out: delivered, set aside or lost. Returns how many were still there.
    pub fn remove(&mut self, numbers: Range<u64>, now: Instant) -> u64 {
        let mut count = 0;
        let mut start = self.pending_from(numbers.start);
        while start < numbers.end {
            let later = self.removed.range(start..).next();
            let end = later.map_or(numbers.end, |(later, _)| numbers.end.min(*later));
            self.removed.insert(start, end);
            count += end - start;
            start = self.pending_from(end);
        }
        self.acknowledged = self.pending_from(self.acknowledged);
        self.removed = self.removed.split_off(&self.acknowledged);
        self.memory.release_before(self.acknowledged, now);
        self.note_oldest();
        count
    }

    fn memory_limit(&self) -> usize {
        MEMORY_BYTES + self.memory.layout.max_array_bytes
    }

    fn note_oldest(&mut self) {
        if let Some(block) = self.memory.block(self.acknowledged) {
            self.oldest_known = block.fetched(self.acknowledged);
        }
    }

    /// If the oldest batch has been delivered, all that is left is newer.
    pub fn note_delivered(&mut self, batch: &Batch) {
        if batch.numbers.start == self.acknowledged {
            self.oldest_known = batch.fetched;
        }
    }

    fn read_ahead(&self) -> ReadAhead {
        let (mut end, mut bytes) = (self.pending_from(self.sent), 0);
        while let Some(block) = self.memory.block(end).filter(|_| bytes < READ_AHEAD_BYTES) {
            bytes += block.array_len(&(end..block.end()));
            end = self.pending_from(block.end());
        }
        let missing_bytes =
            if end < self.next { READ_AHEAD_BYTES.saturating_sub(bytes) } else { 0 };
        ReadAhead { end, missing_bytes }
    }
}
