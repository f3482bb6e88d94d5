//! A JSON array of messages, written straight into the bytes of the request that will carry it.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::wire::{Encoded, Envelope};

pub struct Batch {
    envelope: Envelope,
    max_request_bytes: usize,
    /// Room for the envelope's head, then the array. Its length is how much was ever used, so that
    /// a reused buffer is not cleared again.
    buffer: Vec<u8>,
    /// Where the array starts.
    headroom: usize,
    /// Where each message ends, counted from the start of the array.
    ends: Vec<usize>,
    /// When the first message's sample was complete.
    oldest: Option<Instant>,
}

/// A sealed batch.
pub struct Request {
    pub encoded: Encoded,
    array: Range<usize>,
    ends: Vec<usize>,
    pub was_sent: bool,
}

impl Batch {
    pub fn new(envelope: Envelope, max_request_bytes: usize) -> Self {
        let headroom = envelope.head(usize::MAX).len();
        Self {
            envelope,
            max_request_bytes,
            buffer: Vec::new(),
            headroom,
            ends: Vec::new(),
            oldest: None,
        }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.oldest
    }

    /// The encoded size of the request that it would be now.
    pub fn request_len(&self) -> usize {
        self.envelope.request_len(self.used() + "]".len())
    }

    /// An empty batch takes any message: a spooled one may be over today's limit, and goes alone.
    pub fn fits(&self, message_len: usize) -> bool {
        let array_len = self.used() + ",".len() + message_len + "]".len();
        self.ends.is_empty() || self.envelope.request_len(array_len) <= self.max_request_bytes
    }

    /// Adds a message of `len` bytes, which `write` fills in.
    pub fn push(&mut self, len: usize, completed: Instant, write: impl FnOnce(&mut [u8])) {
        let separator = self.headroom + self.used();
        let end = separator + 1 + len;
        if self.buffer.len() <= end {
            // Reserved pages cost nothing until they are used.
            let full = self.headroom + self.max_request_bytes;
            self.buffer.reserve_exact(full.saturating_sub(self.buffer.len()));
            self.buffer.resize(end + 1, 0);
        }
        self.buffer[separator] = if self.ends.is_empty() { b'[' } else { b',' };
        write(&mut self.buffer[separator + 1..end]);
        self.ends.push(end - self.headroom);
        self.oldest.get_or_insert(completed);
    }

    /// Turns the messages, of which there is at least one, into a request. A large request takes
    /// the buffer with it, and `spare` gives the next. A small one is copied, or it would hold a
    /// whole buffer for as long as it waits.
    pub fn seal(&mut self, spare: impl FnOnce() -> Vec<u8>) -> Request {
        let array = self.headroom..self.headroom + self.used() + 1;
        let head = self.envelope.head(array.len());
        let range = self.headroom - head.len()..array.end;
        self.buffer[range.start..array.start].copy_from_slice(&head);
        self.buffer[array.end - 1] = b']';
        let buffer = if range.len() * 2 < self.max_request_bytes {
            self.buffer[..range.end].to_vec()
        } else {
            std::mem::replace(&mut self.buffer, spare())
        };
        self.oldest = None;
        let encoded = Encoded { buffer: Arc::new(buffer), range };
        Request { encoded, array, ends: std::mem::take(&mut self.ends), was_sent: false }
    }

    /// Takes back a delivered request's buffer, and returns the one that is spare now.
    ///
    /// A young batch moves into the buffer that has been used further. At a steady rate, only one
    /// buffer is then ever filled, and resident.
    pub fn trade(&mut self, mut buffer: Vec<u8>) -> Vec<u8> {
        let used = self.headroom + self.used();
        if self.buffer.len() * 2 < buffer.len() {
            if !self.ends.is_empty() {
                buffer[..used].copy_from_slice(&self.buffer[..used]);
            }
            std::mem::swap(&mut self.buffer, &mut buffer);
        }
        buffer
    }

    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        messages(self.buffer.get(self.headroom..).unwrap_or_default(), &self.ends)
    }

    /// The length of the array without its closing bracket.
    fn used(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }
}

impl Request {
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn messages(&self) -> impl Iterator<Item = &[u8]> {
        messages(&self.encoded.buffer[self.array.clone()], &self.ends)
    }
}

fn messages<'a>(array: &'a [u8], ends: &'a [usize]) -> impl Iterator<Item = &'a [u8]> {
    let separators = [0].into_iter().chain(ends.iter().copied());
    separators.zip(ends).map(|(separator, &end)| &array[separator + 1..end])
}
