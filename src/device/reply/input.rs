//! The bytes that have arrived and are not yet read.

use std::io;
use std::ops::Range;

/// A worker keeps this much. Once a read fills it, the reply gets the large buffer.
const FIRST_BYTES: usize = 8 * 1024;
const MAX_BYTES: usize = 2 * super::MAX_HEAD_BYTES;

#[derive(Default)]
pub struct Input {
    bytes: Vec<u8>,
    unread: Range<usize>,
    /// How many unread bytes `next_line_end` has seen. No byte is searched twice.
    searched: usize,
}

impl Input {
    /// Gives a large buffer back, so that a worker does not hold one while it waits for a device.
    pub fn clear(&mut self) {
        if self.bytes.len() > FIRST_BYTES {
            self.bytes = Vec::new();
        }
        (self.unread, self.searched) = (0..0, 0);
    }

    pub fn unread(&self) -> &[u8] {
        &self.bytes[self.unread.clone()]
    }

    pub fn consume(&mut self, count: usize) {
        self.unread.start += count;
        self.searched = self.searched.saturating_sub(count);
    }

    /// The offset in `unread` after the next line feed.
    pub fn next_line_end(&mut self) -> Option<usize> {
        let found = self.unread()[self.searched..].iter().position(|byte| *byte == b'\n');
        self.searched = found.map_or(self.unread.len(), |offset| self.searched + offset + 1);
        found.map(|_| self.searched)
    }

    /// Adds what one call of `receive` gives, and returns its length.
    pub fn fill(
        &mut self,
        receive: impl FnOnce(&mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.unread.end == self.bytes.len() {
            self.bytes.resize(if self.bytes.is_empty() { FIRST_BYTES } else { MAX_BYTES }, 0);
        }
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let received = receive(&mut self.bytes[self.unread.end..])?;
        self.unread.end += received;
        Ok(received)
    }
}

/// A line without its ending, and the number of carriage returns in that ending: up to two.
pub fn split_ending(line: &[u8]) -> (&[u8], usize) {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let returns = line.iter().rev().take(2).take_while(|byte| **byte == b'\r').count();
    (&line[..line.len() - returns], returns)
}
