//! The undelivered messages, in order: in memory, and in the spool.
//!
//! [`Backlog`] makes every decision, with no thread, file or clock. The sender fills it from the
//! ring, cuts requests from it and tells it what was delivered. The spool's threads ask it for jobs
//! and bring it the results. [`SharedBacklog`] is the lock and the threads around it.

mod block;
mod memory;
mod notice;
mod open;
mod queue;
mod set_aside;
mod shared;
pub mod spool;
mod spooler;
mod stop;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::SpoolMode;
use crate::message;
use crate::ring::Ring;
use crate::status::{BacklogStatus, SampleCounts, SpoolStatus};
pub use block::request_bytes;
pub use memory::Layout;
use notice::{Notice, NoticeLog};
pub use open::{LastRun, Settings};
use queue::Queue;
pub use queue::{Batch, Limit, MEMORY_BYTES};
use set_aside::SetAside;
pub use shared::SharedBacklog;
use spool::aside::Orders;
pub use spooler::{Lane, space_limit};
use spooler::{Phase, Spooler};

pub const PAUSE_CAUSE: &str = "the Core refuses its samples, and those that are set aside fill a \
    tenth of spool.max_bytes; see `hsp spool list`, then `hsp spool retry` or `hsp spool drop`";

pub struct Backlog {
    queue: Queue,
    set_aside: SetAside,
    spooler: Spooler,
    batch_delay: Duration,
    /// Samples before this are sent, and only wait for the time that makes them delivered.
    overdue_from: u64,
    /// The first sample of this run.
    first_collected: u64,
    /// The last [`Self::take_from`] found no room.
    is_full: bool,
    /// `restored`, `delivered` and `dropped`.
    counts: SampleCounts,
    notices: Vec<Notice>,
    notice_log: NoticeLog,
}

impl Backlog {
    /// Whether samples go to disk while HSP runs, so that an outage need not hold them back.
    pub fn writes_ahead(&self) -> bool {
        matches!(self.spooler.mode, SpoolMode::Always | SpoolMode::OnOutage)
    }

    /// Moves samples out of the ring, for as long as there is room. With `on_stop` or `never`, only
    /// while they can be sent, or at a stop.
    pub fn take_from(&mut self, ring: &Ring, can_send: bool, now: Instant) {
        self.is_full = false;
        if can_send || self.writes_ahead() || self.spooler.phase != Phase::Running {
            while let Some(sample) = self.has_room(now).then(|| ring.pop()).flatten() {
                self.queue.push(&sample);
            }
        }
    }

    fn has_room(&mut self, now: Instant) -> bool {
        self.is_full = !self.queue.make_room(0, now);
        !self.is_full
    }

    /// How long a new sample may stay in the ring, as far as the spool is concerned.
    pub fn write_delay(&self) -> Option<Duration> {
        (self.writes_ahead() && !self.is_full).then_some(spooler::WRITE_AFTER)
    }

    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// From the oldest undelivered sample up to the next new one.
    pub fn numbers(&self) -> Range<u64> {
        self.queue.acknowledged..self.queue.next
    }

    /// The first undelivered sample at or after `number`.
    pub fn pending_from(&self, number: u64) -> Option<u64> {
        Some(self.queue.pending_from(number)).filter(|number| *number < self.queue.next)
    }

    pub fn has_unsent(&self) -> bool {
        self.pending_from(self.queue.sent).is_some()
    }

    /// The next request is to start here.
    pub fn seek(&mut self, number: u64) {
        self.queue.sent = number;
    }

    /// What the next request would hold. `None` if there is nothing, or it is still being read.
    pub fn batch(&self, limit: Limit, now: Instant) -> Option<Batch> {
        let batch = self.queue.batch(limit)?;
        let is_being_read =
            self.queue.to_read().is_some_and(|next| next.start == batch.numbers.end)
                && batch.numbers.end - batch.numbers.start < limit.messages
                && self.spooler.can_read(now);
        (!is_being_read).then_some(Batch { is_full: batch.is_full || self.is_full, ..batch })
    }

    /// The bytes of a request: `head`, then the batch as a JSON array.
    pub fn cut(&mut self, batch: &Batch, head: &[u8]) -> (Arc<Vec<u8>>, Range<usize>) {
        self.queue.cut(batch, head)
    }

    pub fn acknowledge(&mut self, batch: &Batch, now: Instant) {
        self.queue.note_delivered(batch);
        self.counts.delivered += self.queue.remove(batch.numbers.clone(), now);
    }

    /// Samples before `number` are not overdue.
    pub fn set_overdue_from(&mut self, number: u64) {
        self.overdue_from = number;
    }

    /// "from URL at TIME", if the sample is in memory.
    pub fn describe(&self, number: u64) -> Option<String> {
        self.queue.message(number).map(message::describe)
    }

    pub fn can_set_aside(&self) -> bool {
        self.writes_ahead() && self.set_aside.has_room()
    }

    /// Takes a sample out of the queue, and keeps it with the Core's answer. Does nothing if it is
    /// no longer in memory: the next try will bring it back.
    pub fn set_aside(&mut self, number: u64, answer: &str, now: Instant) {
        let Some(message) = self.queue.message(number) else { return };
        self.set_aside.add(message, answer, now);
        let (sample, answer) = (message::describe(message), answer.to_owned());
        self.notices.push(Notice::SetAside { sample, answer });
        if self.is_set_aside_over_limit()
            && let Some(url) = message::source_of(message)
            && self.set_aside.paused.insert(url.clone())
        {
            self.notices.push(Notice::Paused(url));
        }
        self.queue.remove(number..number + 1, now);
    }

    /// The ID and the message of a set-aside sample that is to be sent again now.
    pub fn due_retry(&self, now: Instant) -> Option<(u64, &[u8])> {
        self.set_aside.due(now)
    }

    pub fn retry_accepted(&mut self, id: u64, sample: String) {
        if self.set_aside.remove(id) {
            self.counts.delivered += 1;
            self.notices.push(Notice::DeliveredAfterAll(sample));
        }
        self.resume_endpoints();
    }

    pub fn retry_refused(&mut self, id: u64) {
        self.set_aside.keep(id);
    }

    pub fn postpone_retries(&mut self, now: Instant) {
        self.set_aside.postpone(now);
    }

    /// The URLs that are not to be polled, for [`PAUSE_CAUSE`].
    pub fn paused(&self) -> &BTreeSet<String> {
        &self.set_aside.paused
    }

    /// With the ring's samples, so that the counters add up.
    pub fn status(&self, ring: &Ring, now: Instant) -> BacklogStatus {
        let Self { queue, set_aside, spooler, .. } = self;
        let in_ring = ring.counts();
        let age = |time: Option<Instant>| time.map(|time| now.saturating_duration_since(time));
        let oldest = age(queue.fetched(queue.acknowledged).or(in_ring.oldest));
        let overdue =
            age(self.overdue_since().or(in_ring.oldest.map(|time| time + self.batch_delay)));
        BacklogStatus {
            samples: SampleCounts {
                collected: in_ring.collected,
                pending: in_ring.pending + queue.count(self.numbers()) + set_aside.len() as u64,
                dropped: in_ring.dropped + self.counts.dropped,
                oldest_pending_seconds: oldest.unwrap_or_default().as_millis() as f64 / 1000.0,
                ..self.counts
            },
            overdue: overdue.unwrap_or_default(),
            spool: SpoolStatus {
                bytes: spooler.files.bytes() + set_aside.bytes,
                set_aside: set_aside.len(),
                damaged_bytes: spooler.damaged_bytes(),
                unreadable_files: spooler.files.unreadable,
                error: spooler.error(now),
            },
        }
    }

    /// The lines for the log.
    pub fn take_lines(&mut self, now: Instant) -> Vec<(log::Level, String)> {
        self.notices.drain(..).filter_map(|notice| self.notice_log.line(notice, now)).collect()
    }

    #[cfg(test)]
    pub fn memory_bytes(&self) -> usize {
        self.queue.memory.bytes()
    }

    #[cfg(test)]
    pub fn has_delivered_out_of_order(&self) -> bool {
        self.queue.count(self.numbers()) < self.queue.next - self.queue.acknowledged
    }

    fn overdue_since(&self) -> Option<Instant> {
        Some(self.queue.fetched(self.overdue_from)? + self.batch_delay)
    }

    fn note_orders(&mut self, Orders { retry, dropped }: Orders) {
        self.counts.dropped += dropped;
        self.notices.extend((dropped > 0).then_some(Notice::Dropped(dropped)));
        self.notices.extend(retry.then(|| Notice::Retrying(self.set_aside.len())));
        self.resume_endpoints();
    }

    fn is_set_aside_over_limit(&self) -> bool {
        self.set_aside.is_over_limit(self.spooler.files.limit(self.set_aside.bytes))
    }

    fn resume_endpoints(&mut self) {
        if !self.is_set_aside_over_limit() {
            self.set_aside.paused.clear();
        }
    }
}
