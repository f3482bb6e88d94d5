//! Consecutive messages in one buffer, laid out as a JSON array, so that a full request needs no
//! copy.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub struct Block {
    /// The number of the first message.
    pub first: u64,
    /// Room for a request's head, then the array. Its length is how much was ever used, so that a
    /// reused buffer is not cleared again.
    buffer: Arc<Vec<u8>>,
    /// Where the array starts.
    headroom: usize,
    entries: Vec<Entry>,
    /// Where the request is, once the buffer has been lent. Nothing is added after that.
    request: Option<Range<usize>>,
}

struct Entry {
    /// Where the message ends, counted from the start of the array.
    end: usize,
    fetched: Instant,
}

impl Block {
    pub fn new(first: u64, buffer: Vec<u8>, headroom: usize) -> Self {
        Self { first, buffer: Arc::new(buffer), headroom, entries: Vec::new(), request: None }
    }

    /// The number after the last message.
    pub fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    /// The length of the array, without its closing bracket.
    pub fn bytes(&self) -> usize {
        self.offset(self.end())
    }

    pub fn fits(&self, message_len: usize, max_array_bytes: usize) -> bool {
        !self.is_lent() && self.bytes() + ",".len() + message_len + "]".len() <= max_array_bytes
    }

    pub fn is_lent(&self) -> bool {
        self.request.is_some()
    }

    /// Adds a message of `len` bytes, which `write` fills in.
    pub fn push(&mut self, len: usize, fetched: Instant, write: impl FnOnce(&mut [u8])) {
        let separator = self.headroom + self.bytes();
        let end = separator + 1 + len;
        let buffer = Arc::get_mut(&mut self.buffer).expect("a lent block takes no message");
        if buffer.len() <= end {
            buffer.resize(end + "]".len(), 0);
        }
        buffer[separator] = if self.entries.is_empty() { b'[' } else { b',' };
        write(&mut buffer[separator + 1..end]);
        self.entries.push(Entry { end: end - self.headroom, fetched });
    }

    pub fn message(&self, number: u64) -> &[u8] {
        self.joined(&(number..number + 1))
    }

    pub fn fetched(&self, number: u64) -> Instant {
        self.entries[(number - self.first) as usize].fetched
    }

    /// The messages from `from` on that fit an array of `max_bytes`. At least one.
    pub fn longest_run(&self, from: u64, max_bytes: usize) -> Range<u64> {
        let limit = self.offset(from).saturating_add(max_bytes);
        let fitting = self.entries.partition_point(|entry| entry.end + "]".len() <= limit);
        from..(self.first + fitting as u64).max(from + 1)
    }

    pub fn array_len(&self, numbers: &Range<u64>) -> usize {
        self.joined(numbers).len() + "[]".len()
    }

    /// `head`, then all the messages as an array, in the block's own buffer.
    pub fn lend(&mut self, head: &[u8]) -> (Arc<Vec<u8>>, Range<usize>) {
        let (array, end) = (self.headroom, self.headroom + self.bytes());
        let request = self.request.get_or_insert_with(|| {
            let buffer = Arc::get_mut(&mut self.buffer).expect("it has not been lent yet");
            buffer[array - head.len()..array].copy_from_slice(head);
            buffer[end] = b']';
            array - head.len()..end + 1
        });
        (self.buffer.clone(), request.clone())
    }

    /// `head`, then these messages as an array.
    pub fn copy(&self, numbers: &Range<u64>, head: &[u8]) -> Vec<u8> {
        request_bytes(head, self.joined(numbers))
    }

    /// Moves into `other` if that has been used much further, and returns the buffer that is left.
    /// At a steady rate only one buffer is then ever filled, and resident.
    pub fn swap_into_longer(&mut self, mut other: Vec<u8>) -> Vec<u8> {
        let used = self.headroom + self.bytes();
        if !self.is_lent() && self.buffer.len() * 2 < other.len() {
            other[..used].copy_from_slice(&self.buffer[..used]);
            std::mem::swap(Arc::make_mut(&mut self.buffer), &mut other);
        }
        other
    }

    /// The buffer, unless gRPC still has it.
    pub fn into_buffer(self) -> Option<Vec<u8>> {
        Arc::into_inner(self.buffer)
    }

    /// The messages with the commas between them.
    fn joined(&self, numbers: &Range<u64>) -> &[u8] {
        &self.buffer[self.headroom..][self.offset(numbers.start) + 1..self.offset(numbers.end)]
    }

    /// Where the bracket or comma before a message is.
    fn offset(&self, number: u64) -> usize {
        (number - self.first).checked_sub(1).map_or(0, |before| self.entries[before as usize].end)
    }
}

/// `head`, then `messages` in brackets.
pub fn request_bytes(head: &[u8], messages: &[u8]) -> Vec<u8> {
    [head, b"[", messages, b"]"].concat()
}
