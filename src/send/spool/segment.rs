//! One file of the spool, and how far it has been read and delivered.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::PathBuf;

use super::format::{self, Header, Line};
use super::{Origin, Record};

const READ_BUFFER_BYTES: usize = 64 * 1024;

pub struct Segment {
    pub number: u64,
    pub path: PathBuf,
    pub origin: Origin,
    pub len: u64,
    /// Where the next read starts.
    pub read: u64,
    /// Where each record starts that the sender has and the Core has not acknowledged.
    pub handed: VecDeque<u64>,
    /// This run's records that have not been read.
    pub unread: u64,
    /// Part of it could not be read, so it stays for the next start to try.
    pub is_kept: bool,
}

/// What a read has found.
#[derive(Default)]
pub struct Reading {
    pub records: Vec<Record>,
    pub bytes: usize,
    pub damaged_bytes: u64,
}

impl Segment {
    pub fn new(number: u64, path: PathBuf, origin: Origin, len: u64, read: u64) -> Self {
        Self { number, path, origin, len, read, handed: VecDeque::new(), unread: 0, is_kept: false }
    }

    /// An earlier run's file, whose first `delivered` bytes need no sending.
    pub fn find(number: u64, path: PathBuf, delivered: u64) -> io::Result<Self> {
        let file = File::open(&path)?;
        let mut header = Vec::new();
        (&file).take(format::HEADER.len() as u64).read_to_end(&mut header)?;
        let start = match format::parse_header(&header) {
            Header::Current => header.len() as u64,
            // Read as a line, it is counted and skipped like any other damage.
            Header::Damaged => 0,
            Header::Version(version) => {
                return Err(io::Error::other(format!(
                    "it has the unknown format version {version}"
                )));
            }
        };
        let len = file.metadata()?.len();
        Ok(Self::new(number, path, Origin::EarlierRun, len, start.max(delivered).min(len)))
    }

    pub fn is_read(&self) -> bool {
        self.read == self.len
    }

    /// Where the first record starts that may still need sending.
    pub fn delivered(&self) -> u64 {
        self.handed.front().copied().unwrap_or(self.read)
    }

    /// Reads on until `reading` holds `wanted_bytes` or the file ends.
    pub fn read_into(&mut self, reading: &mut Reading, wanted_bytes: usize) -> io::Result<()> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(self.read))?;
        let mut reader =
            BufReader::with_capacity(READ_BUFFER_BYTES, file.take(self.len - self.read));
        while reading.bytes < wanted_bytes {
            let Some((line, len)) = format::read_line(&mut reader)? else {
                // Anything that is left has been cut off the file.
                reading.damaged_bytes += self.len - std::mem::replace(&mut self.read, self.len);
                break;
            };
            match line {
                Line::Message(message) => {
                    self.handed.push_back(self.read);
                    self.unread = self.unread.saturating_sub(1);
                    reading.bytes += message.len();
                    reading.records.push(Record { message, origin: self.origin });
                }
                Line::Blank => {}
                Line::Damaged => reading.damaged_bytes += len,
            }
            self.read += len;
        }
        Ok(())
    }
}
