//! The messages that the sender has in memory: requests that wait for their acknowledgement or
//! their turn, and the open batch behind them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::batch::{Batch, Request};
use crate::config::Grpc;
use crate::wire::WINDOW_BYTES;

/// A batch is sealed this much before its delay is up, so that it is sent within the delay.
const SEND_MARGIN: Duration = Duration::from_millis(50);
/// Fresh pages cost more than Base64, so buffers are kept for as long as the load needs them.
const SPARES_LAST: Duration = Duration::from_secs(5);

pub struct Outbox {
    requests: VecDeque<Request>,
    request_bytes: usize,
    request_messages: usize,
    batch: Batch,
    batch_lasts: Duration,
    max_request_bytes: usize,
    /// Each with the time when it was last in use.
    pub(super) spares: Vec<(Vec<u8>, Instant)>,
}

impl Outbox {
    pub fn new(grpc: &Grpc) -> Self {
        Self {
            requests: VecDeque::new(),
            request_bytes: 0,
            request_messages: 0,
            batch: Batch::new(grpc.envelope(), grpc.max_request_bytes),
            batch_lasts: grpc.max_batch_delay - SEND_MARGIN.min(grpc.max_batch_delay / 10),
            max_request_bytes: grpc.max_request_bytes,
            spares: Vec::new(),
        }
    }

    /// The number of messages.
    pub fn len(&self) -> usize {
        self.request_messages + self.batch.len()
    }

    /// Oldest first, without the first `skipped`.
    pub fn messages(&self, skipped: usize) -> impl Iterator<Item = &[u8]> {
        let sealed = self.requests.iter().flat_map(Request::messages);
        sealed.chain(self.batch.messages()).skip(skipped)
    }

    pub fn has_room_for(&self, message_len: usize) -> bool {
        self.batch.fits(message_len) || self.can_seal()
    }

    /// Adds a message for which there is room, behind a new request if the batch is full.
    pub fn push(&mut self, len: usize, completed: Instant, write: impl FnOnce(&mut [u8])) {
        if !self.batch.fits(len) {
            self.seal();
        }
        self.batch.push(len, completed, write);
    }

    pub fn has_batch(&self) -> bool {
        self.batch.len() > 0
    }

    /// When a batch that began with a sample of this age has to leave.
    pub fn due_for(&self, completed: Instant) -> Instant {
        completed + self.batch_lasts
    }

    /// When the batch has to leave. `None` if it is empty, or the window has no room for it.
    pub fn batch_due(&self) -> Option<Instant> {
        self.batch.oldest().filter(|_| self.can_seal()).map(|oldest| self.due_for(oldest))
    }

    pub fn seal(&mut self) {
        let request =
            self.batch.seal(|| self.spares.pop().map(|(spare, _)| spare).unwrap_or_default());
        self.request_bytes += request.encoded.range.len();
        self.request_messages += request.len();
        self.requests.push_back(request);
    }

    pub fn requests(&self) -> usize {
        self.requests.len()
    }

    pub fn request(&mut self, index: usize) -> Option<&mut Request> {
        self.requests.get_mut(index)
    }

    /// Lets go of the oldest request. Returns its number of messages and its size.
    pub fn pop(&mut self, now: Instant) -> (usize, usize) {
        let request = self.requests.pop_front().expect("only a request that was sent is delivered");
        let (messages, bytes) = (request.len(), request.encoded.range.len());
        self.request_messages -= messages;
        self.request_bytes -= bytes;
        self.spares.retain(|(_, used)| now < *used + SPARES_LAST);
        let buffer = Arc::into_inner(request.encoded.buffer);
        if let Some(buffer) = buffer.filter(|buffer| buffer.capacity() > self.max_request_bytes) {
            self.spares.push((self.batch.trade(buffer), now));
        }
        (messages, bytes)
    }

    fn can_seal(&self) -> bool {
        self.requests.is_empty() || self.request_bytes + self.batch.request_len() <= WINDOW_BYTES
    }
}
