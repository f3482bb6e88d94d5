//! One file of the spool, and how far it has been read and delivered.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::format::{self, Header, Line};
use super::{Origin, Record};
use crate::text;

const READ_BUFFER_BYTES: usize = 1 << 16;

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
    pub sync_failed: bool,
}

/// What a read has found.
#[derive(Default)]
pub struct Reading {
    pub records: Vec<Record>,
    bytes: usize,
    /// This run's records that damage has cost.
    pub lost: u64,
    /// A shortage has stopped it, and it is worth trying again.
    pub is_put_off: bool,
}

impl Segment {
    pub fn new(number: u64, path: PathBuf, origin: Origin, len: u64, read: u64) -> Self {
        Self {
            number,
            path,
            origin,
            len,
            read,
            handed: VecDeque::new(),
            unread: 0,
            is_kept: false,
            sync_failed: false,
        }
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

    /// The undelivered records that this run knows of, if the next might not find them.
    pub fn records_at_risk(&self) -> u64 {
        if self.sync_failed || !self.path.exists() {
            self.unread + self.handed.len() as u64
        } else {
            0
        }
    }

    /// Reads until `reading` holds enough or the file ends. Returns the damaged bytes.
    pub fn read_on(&mut self, reading: &mut Reading, disk: &Disk) -> u64 {
        let mut damaged = 0;
        match self.read_lines(reading, disk, &mut damaged) {
            Ok(()) => {}
            Err(error) if will_pass(&error) => reading.is_put_off = true,
            Err(error) => {
                warn_unreadable(&self.path, &error);
                self.is_kept = true;
                damaged += self.skip_rest();
            }
        }
        if damaged > 0 {
            log::warn!("Skipped {damaged} damaged bytes of the spool file {}", self.path.display());
        }
        if self.is_read() {
            reading.lost += std::mem::take(&mut self.unread);
        }
        damaged
    }

    fn skip_rest(&mut self) -> u64 {
        self.len - std::mem::replace(&mut self.read, self.len)
    }

    fn read_lines(
        &mut self,
        reading: &mut Reading,
        disk: &Disk,
        damaged: &mut u64,
    ) -> io::Result<()> {
        let mut file = (disk.open)(&self.path)?;
        file.seek(SeekFrom::Start(self.read))?;
        let mut reader =
            BufReader::with_capacity(READ_BUFFER_BYTES, file.take(self.len - self.read));
        while reading.bytes < disk.read_bytes {
            let Some((line, len)) = format::read_line(&mut reader)? else {
                // Anything that is left has been cut off the file.
                *damaged += self.skip_rest();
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
                Line::Damaged => *damaged += len,
            }
            self.read += len;
        }
        Ok(())
    }
}

pub fn warn_unreadable(path: &Path, error: &io::Error) {
    log::warn!(
        "Cannot read the spool file {}, and leaving it as it is: {}",
        path.display(),
        text::cause(error)
    );
}

/// A shortage in the process or the host, and no fault of the file.
fn will_pass(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM))
}
