//! The spool's bytes and file names, as `docs/spool.md` describes them.

use std::io::{self, BufRead, BufReader, Read, Write};

use crate::backlog::MEMORY_BYTES;
use crate::text;

/// The magic, then the version as four bytes, little-endian.
pub const HEADER: &[u8; 12] = b"HSPSPOOL\x02\0\0\0";
const HEADER_OF_VERSION_1: &[u8; 12] = b"HSPSPOOL\x01\0\0\0";
const EXTENSION: &str = ".spool";
const DIGITS: usize = 16;
const DIGITS_OF_VERSION_1: usize = 12;
/// The checksum and a space.
const CHECKSUM_LEN: usize = 9;
/// No message is longer than the largest request.
const MAX_LINE_BYTES: u64 = MEMORY_BYTES as u64 + 64;
const READ_BUFFER_BYTES: usize = 64 * 1024;

pub fn is_known_header(bytes: &[u8]) -> bool {
    bytes == HEADER || bytes == HEADER_OF_VERSION_1
}

/// At most, for a message of this length.
pub fn record_len(message_len: usize) -> u64 {
    ("\n".len() + CHECKSUM_LEN + "123456 ".len() + message_len + "\n".len()) as u64
}

/// A message holds no line break, and a record has one at each end. So damage to one record, its
/// ends included, never reaches the next.
pub fn append_record(out: &mut Vec<u8>, index: u64, message: &[u8]) {
    let checked = out.len() + "\n".len() + CHECKSUM_LEN;
    write!(out, "\n{:CHECKSUM_LEN$}{index} ", "").expect("a Vec takes any bytes");
    out.extend_from_slice(message);
    let checksum = checksum(&out[checked..]);
    out[checked - CHECKSUM_LEN..checked].copy_from_slice(&checksum);
    out.push(b'\n');
}

/// A whole file with these records.
pub fn file_of(records: &[&[u8]]) -> Vec<u8> {
    let mut file = HEADER.to_vec();
    (0..).zip(records).for_each(|(index, record)| append_record(&mut file, index, record));
    file
}

fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_LEN] {
    let mut text = [0; CHECKSUM_LEN];
    write!(&mut text[..], "{:08x} ", crc32fast::hash(bytes)).expect("it is that long");
    text
}

/// A place in a file, after the header or after a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Position {
    pub offset: u64,
    /// The index of the next record, if none is missing.
    pub index: u64,
}

/// Reads the records whose checksums are right, whatever the header says.
pub struct Records {
    reader: BufReader<Box<dyn Read>>,
    line: Vec<u8>,
    pub position: Position,
    pub damaged_bytes: u64,
    /// Damage since the last record. It counts as one record where records have no index.
    has_skipped: bool,
}

impl Records {
    /// `file` stands at `position`.
    pub fn new(file: Box<dyn Read>, position: Position) -> Self {
        let reader = BufReader::with_capacity(READ_BUFFER_BYTES, file);
        Self { reader, line: Vec::new(), position, damaged_bytes: 0, has_skipped: false }
    }

    /// The next record's index and message.
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        loop {
            self.line.clear();
            let len = (&mut self.reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut self.line)?;
            self.position.offset += len as u64;
            let line = self.line.strip_suffix(b"\n").unwrap_or(&self.line);
            if let Some((index, message_len)) = parse_record(line) {
                let (index, end) = (index.unwrap_or(self.count()), line.len());
                (self.position.index, self.has_skipped) = (index + 1, false);
                return Ok(Some((index, &self.line[end - message_len..end])));
            } else if len == 0 {
                return Ok(None);
            } else if !line.is_empty() {
                self.damaged_bytes += len as u64;
                // A power cut can leave zeros that never were a record.
                self.has_skipped |= line.iter().any(|byte| *byte != 0);
            }
        }
    }

    /// How many records the file has held up to here.
    pub fn count(&self) -> u64 {
        self.position.index + u64::from(self.has_skipped)
    }
}

/// The index, which version 1 does not have, and the length of the message that ends the line.
fn parse_record(line: &[u8]) -> Option<(Option<u64>, usize)> {
    let (found, checked) = line.split_at_checked(CHECKSUM_LEN)?;
    let start = checked.iter().position(|byte| *byte == b'{')?;
    let index = match str::from_utf8(&checked[..start]).ok()? {
        "" => None,
        text => Some(text.strip_suffix(' ')?.parse::<u32>().ok()?.into()),
    };
    (found == checksum(checked)).then_some((index, checked.len() - start))
}

/// What a file's name says. Files sort as they are to be sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileName {
    /// Version 1 counted files, not samples.
    pub is_version_1: bool,
    /// Of the first sample.
    pub number: u64,
    /// The bytes at the start that version 1 had delivered.
    pub skip: u64,
}

impl FileName {
    pub fn new(number: u64) -> Self {
        Self { is_version_1: false, number, skip: 0 }
    }

    pub fn parse(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(EXTENSION)?;
        let (digits, skip) = stem.split_once('+').unwrap_or((stem, "0"));
        let is_version_1 = digits.len() == DIGITS_OF_VERSION_1;
        let parsed = Self { is_version_1, number: digits.parse().ok()?, skip: skip.parse().ok()? };
        (digits.len() <= DIGITS && parsed.to_string() == name).then_some(parsed)
    }

    /// Why samples were not found in this file, given its damaged bytes or the error in reading.
    pub fn describe_damage(self, damaged_bytes: Result<u64, &io::Error>) -> String {
        match damaged_bytes {
            Ok(0) => format!("the file {self} is cut short, or the file after it is missing"),
            Ok(bytes) => format!("the file {self} has {}", text::count(bytes, "damaged byte")),
            Err(error) => format!("cannot read the file {self}: {}", text::cause(error)),
        }
    }

    /// Where the records start.
    pub fn start(self) -> Position {
        Position { offset: self.skip.max(HEADER.len() as u64), index: 0 }
    }
}

impl std::fmt::Display for FileName {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let digits = if self.is_version_1 { DIGITS_OF_VERSION_1 } else { DIGITS };
        write!(f, "{:0digits$}", self.number)?;
        if self.skip > 0 {
            write!(f, "+{}", self.skip)?;
        }
        f.write_str(EXTENSION)
    }
}
