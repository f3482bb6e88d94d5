//! The requests that the current stream has carried, and that do not count as delivered yet.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::backlog::Batch;
use crate::wire::WINDOW_BYTES;

pub enum Content {
    Batch(Batch),
    /// A set-aside sample: its ID, and its URL and time.
    Retry(u64, String),
}

pub struct Sent {
    pub content: Content,
    /// Of the whole request.
    pub bytes: usize,
    /// When gRPC had written it.
    written: Option<Instant>,
}

#[derive(Default)]
pub struct InFlight {
    requests: VecDeque<Sent>,
    bytes: usize,
}

impl InFlight {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }

    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.bytes + bytes <= WINDOW_BYTES
    }

    pub fn push(&mut self, content: Content, bytes: usize) {
        self.bytes += bytes;
        self.requests.push_back(Sent { content, bytes, written: None });
    }

    pub fn pop(&mut self) -> Option<Sent> {
        self.requests.pop_front().inspect(|sent| self.bytes -= sent.bytes)
    }

    /// Notes that the newest is written, and returns its samples.
    pub fn mark_written(&mut self, now: Instant) -> Option<Range<u64>> {
        let newest = self.requests.back_mut()?;
        newest.written = Some(now);
        newest.batch().map(|batch| batch.numbers.clone())
    }

    /// Without acknowledgements: when the stream will have outlived the oldest request's send.
    pub fn outlived_at(&self, timeout: Duration) -> Option<Instant> {
        Some(self.requests.front()?.written? + timeout)
    }

    /// Without acknowledgements: the oldest request, if the stream has outlived its send by
    /// `timeout`, or has taken a whole window more.
    pub fn pop_outlived(&mut self, timeout: Duration, now: Instant) -> Option<Sent> {
        let outlived_at = self.outlived_at(timeout)?;
        let unwritten = self.requests.back().filter(|newest| newest.written.is_none());
        let taken_since =
            self.bytes - self.requests[0].bytes - unwritten.map_or(0, |sent| sent.bytes);
        (outlived_at <= now || taken_since >= WINDOW_BYTES).then(|| self.pop())?
    }

    /// Without acknowledgements nobody knows which request has failed, so all count as one, of the
    /// size of the largest.
    pub fn merge(mut self) -> Option<Sent> {
        let mut first = self.pop()?;
        if let Content::Batch(all) = &mut first.content {
            for later in self.requests.iter().filter_map(Sent::batch) {
                all.numbers.end = later.numbers.end;
                all.bytes = all.bytes.max(later.bytes);
            }
        }
        Some(first)
    }
}

impl Sent {
    pub fn is_batch(&self) -> bool {
        self.batch().is_some()
    }

    fn batch(&self) -> Option<&Batch> {
        match &self.content {
            Content::Batch(batch) => Some(batch),
            Content::Retry(..) => None,
        }
    }
}
