//! The lines of a head: which are headers, which can be skipped, and which leave a doubt.
//!
//! httparse can skip bad lines too, but does not say which. A skipped line may be the one that
//! gives the body's length.

use std::ops::Range;

use super::input::split_ending;
use super::notes::{Notes, refusal};
use super::status_line::StatusLine;
use crate::status::Failure;

const MAX_HEADERS: usize = 1000;
const NOT_HTTP: &str = "reply does not begin with an HTTP status line";
const UNCLEAR_END: &str = "cannot tell whether the reply's head ends at this line";

/// The headers that HSP reads.
#[derive(Clone, Copy, PartialEq)]
pub enum Name {
    ContentLength,
    TransferEncoding,
    ContentEncoding,
    Connection,
    Location,
}

const NAMES: [(Name, &[u8]); 5] = [
    (Name::ContentLength, b"content-length"),
    (Name::TransferEncoding, b"transfer-encoding"),
    (Name::ContentEncoding, b"content-encoding"),
    (Name::Connection, b"connection"),
    (Name::Location, b"location"),
];

#[derive(Clone, Copy)]
pub struct Header<'a> {
    /// With the lines that are folded into it.
    pub line: &'a [u8],
    pub value: &'a [u8],
}

pub struct Head<'a> {
    pub status: StatusLine,
    /// Lines that look like a `Content-Length` but are no header, each with its number.
    pub damaged_lengths: Vec<(u64, &'a [u8])>,
    /// A line of only spaces, which the device may have meant as the blank line.
    pub spaces_line: Option<&'a [u8]>,
    bytes: &'a [u8],
    /// Each known header's place in `bytes`.
    headers: Vec<(Name, Range<usize>)>,
    header_count: usize,
    /// Whether a folded line would continue the last of `headers`.
    is_in_known_header: bool,
}

impl<'a> Head<'a> {
    /// `bytes` runs from the status line to the end of the last line before the blank one.
    pub fn parse(bytes: &'a [u8], notes: &mut Notes) -> Result<Self, Failure> {
        let mut lines = bytes.split_inclusive(|byte| *byte == b'\n');
        let first = lines.next().unwrap_or_default();
        let mut previous = without_ending(first, notes);
        let status = StatusLine::parse(previous).ok_or_else(|| not_http(first))?;
        if !status.is_standard {
            notes.add("the status line is not spelled or spaced as usual");
        }
        let mut head = Self {
            status,
            damaged_lengths: Vec::new(),
            spaces_line: None,
            bytes,
            headers: Vec::new(),
            header_count: 0,
            is_in_known_header: false,
        };
        if previous.contains(&b'\r') {
            head.skip(previous, notes)?;
        }
        let mut start = first.len();
        for whole in lines {
            let line = without_ending(whole, notes);
            head.add_line(start..start + line.len(), previous, notes)?;
            (start, previous) = (start + whole.len(), line);
        }
        if previous.trim_ascii().is_empty() {
            return Err(unclear_end(previous));
        }
        Ok(head)
    }

    pub fn headers(&self, name: Name) -> impl Iterator<Item = Header<'a>> {
        self.headers.iter().filter(move |(found, _)| *found == name).map(|(_, place)| {
            let line = &self.bytes[place.clone()];
            Header {
                line,
                value: split_at_colon(line).map_or(line, |(_, value)| value).trim_ascii(),
            }
        })
    }

    fn add_line(
        &mut self,
        place: Range<usize>,
        previous: &[u8],
        notes: &mut Notes,
    ) -> Result<(), Failure> {
        let line = &self.bytes[place.clone()];
        if line.trim_ascii().is_empty() {
            self.spaces_line = Some(line);
            notes.add_framing("a head line has only spaces");
            return Ok(());
        }
        if !line.contains(&b'\r') {
            if let Some(name) = header_name(line) {
                return self.add_header(name, place, notes);
            }
            if line[0].is_ascii_whitespace() {
                notes.add("a header is folded over several lines");
                if let Some((name, header)) =
                    self.headers.last_mut().filter(|_| self.is_in_known_header)
                {
                    header.end = place.end;
                    name.note_odd_spacing(notes);
                }
                // If the previous line asks for more, this is a value, whatever it looks like.
                let is_value = matches!(previous.trim_ascii_end(), [.., b',' | b':']);
                return if is_value { Ok(()) } else { self.rule_out_doubt(line, notes) };
            }
        }
        self.is_in_known_header = false;
        self.skip(line, notes)
    }

    fn add_header(
        &mut self,
        written: &[u8],
        place: Range<usize>,
        notes: &mut Notes,
    ) -> Result<(), Failure> {
        let line = &self.bytes[place.clone()];
        self.header_count += 1;
        if self.header_count > MAX_HEADERS {
            return Err(refusal(&format!("reply has more than {MAX_HEADERS} headers"), line));
        }
        let name = known_name(written);
        if written.iter().any(u8::is_ascii_whitespace) {
            notes.add("a header is indented or has spaces before its colon");
            name.inspect(|name| name.note_odd_spacing(notes));
        }
        if line.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t') {
            notes.add("a header holds control characters");
        }
        self.is_in_known_header = name.is_some();
        self.headers.extend(name.map(|name| (name, place)));
        Ok(())
    }

    /// A carriage return inside the line may have been meant to end it, so each part is checked.
    fn skip(&mut self, line: &'a [u8], notes: &mut Notes) -> Result<(), Failure> {
        notes.add("a head line that is no header was skipped");
        for part in line.split(|byte| *byte == b'\r') {
            if part.trim_ascii().is_empty() {
                return Err(unclear_end(line));
            }
            self.rule_out_doubt(part, notes)?;
        }
        Ok(())
    }

    /// Refuses to ignore a line that may have been meant to give the status or describe the body.
    fn rule_out_doubt(&mut self, line: &'a [u8], notes: &mut Notes) -> Result<(), Failure> {
        if StatusLine::begins(line) {
            let agrees =
                StatusLine::parse(line).is_some_and(|other| other.code == self.status.code);
            return agrees.then_some(()).ok_or_else(|| refusal("status lines disagree", line));
        }
        let Some(name) = resembled_name(line) else { return Ok(()) };
        let last_word = line.trim_ascii_end().rsplit(|byte| !byte.is_ascii_digit()).next();
        let length = last_word.and_then(number).filter(|_| name == Name::ContentLength);
        let length =
            length.ok_or_else(|| refusal("a header that describes the body is damaged", line))?;
        notes.add_framing("the Content-Length line is damaged");
        self.damaged_lengths.push((length, line));
        Ok(())
    }
}

impl Name {
    fn note_odd_spacing(self, notes: &mut Notes) {
        if matches!(self, Self::ContentLength | Self::TransferEncoding) {
            notes.add_framing("Content-Length or Transfer-Encoding is oddly spaced");
        }
    }
}

impl<'a> Header<'a> {
    /// The parts of a comma-separated value.
    pub fn items(self) -> impl Iterator<Item = &'a [u8]> {
        self.value.split(|byte| *byte == b',').map(<[u8]>::trim_ascii)
    }
}

/// Decimal digits, with an optional plus sign.
pub fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

pub fn not_http(reply: &[u8]) -> Failure {
    // A TLS alert or handshake record.
    if let [0x15 | 0x16, 0x03, ..] = reply {
        return Failure::new("the device speaks TLS on this port; use https:// in the URL");
    }
    let first_line = reply.split(|byte| *byte == b'\n').next().unwrap_or_default();
    refusal(NOT_HTTP, split_ending(first_line).0)
}

pub fn unclear_end(line: &[u8]) -> Failure {
    refusal(UNCLEAR_END, line)
}

fn without_ending<'a>(line: &'a [u8], notes: &mut Notes) -> &'a [u8] {
    let (line, returns) = split_ending(line);
    if returns != 1 {
        notes.add("a head line does not end in one CR and LF");
    }
    line
}

fn split_at_colon(line: &[u8]) -> Option<(&[u8], &[u8])> {
    line.iter().position(|byte| *byte == b':').map(|colon| (&line[..colon], &line[colon + 1..]))
}

/// All that is before the colon, if the line is a header.
fn header_name(line: &[u8]) -> Option<&[u8]> {
    let is_token = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_!#$%&'*+.^`|~".contains(byte);
    let (written, _) = split_at_colon(line)?;
    let name = written.trim_ascii();
    (!name.is_empty() && name.iter().all(is_token) || known_name(written).is_some())
        .then_some(written)
}

/// Spaces count for nothing, wherever they are.
fn known_name(written: &[u8]) -> Option<Name> {
    let spelled =
        || written.iter().filter(|c| !c.is_ascii_whitespace()).map(u8::to_ascii_lowercase);
    NAMES.iter().find(|(_, name)| spelled().eq(name.iter().copied())).map(|(name, _)| *name)
}

/// The header about the body that a damaged line names, in full or cut short.
fn resembled_name(line: &[u8]) -> Option<Name> {
    let letters = |bytes: &[u8]| -> String {
        let letters = bytes.iter().filter(|byte| byte.is_ascii_alphabetic());
        letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
    };
    let found = letters(line);
    let resembles = |name: String| {
        found.contains(&name) || found.len() > "content".len() && name.starts_with(&found)
    };
    let about_body =
        NAMES.iter().filter(|(name, _)| !matches!(name, Name::Connection | Name::Location));
    about_body.rev().find(|(_, name)| resembles(letters(name))).map(|(name, _)| *name)
}
