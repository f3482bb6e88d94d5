//! The spool's bytes and file names, as `docs/spool.md` describes them.

use std::io::{self, BufRead, Read};

use crate::wire::WINDOW_BYTES;

/// The magic, then the version as four bytes, little-endian.
pub const HEADER: &[u8; 12] = b"HSPSPOOL\x01\0\0\0";
const MAGIC_LEN: usize = 8;
const EXTENSION: &str = ".spool";
/// The checksum and a space.
const LEAD_LEN: usize = 9;
/// No message is longer than the largest request.
const MAX_LINE_BYTES: u64 = (LEAD_LEN + WINDOW_BYTES + 1) as u64;

#[derive(Debug, PartialEq)]
pub enum Header {
    Current,
    Version(u32),
    Damaged,
}

#[derive(Debug, PartialEq)]
pub enum Line {
    Message(Vec<u8>),
    Blank,
    Damaged,
}

pub fn parse_header(bytes: &[u8]) -> Header {
    match bytes.strip_prefix(&HEADER[..MAGIC_LEN]).and_then(<[u8]>::first_chunk) {
        _ if bytes.starts_with(HEADER) => Header::Current,
        Some(version) => Header::Version(u32::from_le_bytes(*version)),
        None => Header::Damaged,
    }
}

pub fn record_len(message_len: usize) -> u64 {
    (LEAD_LEN + message_len + 2) as u64
}

/// A message holds no line break, and a record has one at each end. So damage to one record, its
/// ends included, never reaches the next.
pub fn record(message: &[u8]) -> Vec<u8> {
    [b"\n", lead(message).as_bytes(), message, b"\n"].concat()
}

/// The next line and its length. `None` at the end.
pub fn read_line(reader: &mut impl BufRead) -> io::Result<Option<(Line, u64)>> {
    let mut bytes = Vec::new();
    let len = reader.take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)?;
    let text = bytes.strip_suffix(b"\n").unwrap_or(&bytes);
    let line = match text.split_at_checked(LEAD_LEN) {
        _ if text.is_empty() => Line::Blank,
        Some((found, message @ [_, ..])) if found == lead(message).as_bytes() => {
            Line::Message(message.to_vec())
        }
        _ => Line::Damaged,
    };
    Ok((len > 0).then_some((line, len as u64)))
}

fn lead(message: &[u8]) -> String {
    format!("{:08x} ", crc32fast::hash(message))
}

/// The name of file `number`, whose records before `delivered` bytes need no sending.
pub fn file_name(number: u64, delivered: u64) -> String {
    match delivered {
        0 => format!("{number:012}{EXTENSION}"),
        _ => format!("{number:012}+{delivered}{EXTENSION}"),
    }
}

pub fn parse_file_name(name: &str) -> Option<(u64, u64)> {
    let stem = name.strip_suffix(EXTENSION)?;
    let (number, delivered) = stem.split_once('+').unwrap_or((stem, "0"));
    let parsed =
        (number.parse().ok().filter(|number| *number < u64::MAX / 2)?, delivered.parse().ok()?);
    (file_name(parsed.0, parsed.1) == name).then_some(parsed)
}
