//! What a head says about its body: whether it is a sample, where it ends, and how to decode it.

use ureq::http::StatusCode;

use super::chunks;
use super::encoding::{self, Coding};
use super::head::{self, Head, Name};
use super::notes::{Notes, refusal, shown};
use super::status_line::Version;
use crate::status::Failure;

/// Each costs a pass over the body, and no real device applies more.
const MAX_CODINGS: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Framing {
    Length(u64),
    Chunked,
    #[default]
    UntilClose,
}

#[derive(Default)]
pub struct BodyPlan {
    pub framing: Framing,
    /// Whether HTTP allows another request on the connection.
    pub keeps_alive: bool,
    /// In the order in which the device applied them.
    codings: Vec<Coding>,
    /// The length that a damaged line gives, and the refusal of a body of another length.
    length_check: Option<(u64, Failure)>,
    /// If chunked is named twice, the refusal of a body that really is chunked twice.
    chunks_check: Option<Failure>,
}

impl BodyPlan {
    pub fn new(head: &Head, notes: &mut Notes) -> Result<Self, Failure> {
        check_status(head)?;
        let mut plan = Self { keeps_alive: keeps_alive(head), ..Self::default() };
        let length = content_length(head, notes)?;
        if head.status.code == StatusCode::NO_CONTENT {
            if length.is_some_and(|length| length > 0)
                || head.headers(Name::TransferEncoding).count() > 0
            {
                notes.add_framing("a 204 reply declares a body");
            }
            return Ok(Self { framing: Framing::Length(0), ..plan });
        }
        plan.framing = length.map_or(Framing::UntilClose, Framing::Length);
        plan.read_transfer_encoding(head, notes)?;
        if plan.framing != Framing::Length(0) {
            plan.read_content_encoding(head, notes)?;
        }
        if let Some(line) = head.spaces_line.filter(|_| plan.framing == Framing::UntilClose) {
            return Err(head::unclear_end(line));
        }
        for &(length, line) in
            head.damaged_lengths.iter().filter(|_| plan.framing != Framing::Chunked)
        {
            let failure = refusal("the body does not have the length in this damaged line", line);
            if plan.length_check.as_ref().is_some_and(|(first, _)| *first != length) {
                return Err(failure);
            }
            plan.length_check = Some((length, failure));
        }
        Ok(plan)
    }

    /// The most bytes to read for a body that may decode to `limit` bytes.
    pub fn raw_limit(&self, limit: usize) -> u64 {
        // Compressed data can be a little longer than what it holds, but not endless.
        (if self.codings.is_empty() { limit } else { 2 * limit + 1024 }) as u64
    }

    /// The sample in a complete body.
    pub fn decode(self, body: Vec<u8>, limit: usize) -> Result<Vec<u8>, Failure> {
        let wrong_length = self.length_check.filter(|(length, _)| *length != body.len() as u64);
        let doubt = wrong_length.map(|(_, failure)| failure);
        if let Some(failure) = doubt.or(self.chunks_check.filter(|_| chunks::is_chunked(&body))) {
            return Err(failure);
        }
        if body.is_empty() && self.framing == Framing::Chunked {
            return Ok(body);
        }
        let decode = |body: Vec<u8>, coding: &Coding| encoding::decode(*coding, &body, limit);
        self.codings.iter().rev().try_fold(body, decode)
    }

    fn read_transfer_encoding(&mut self, head: &Head, notes: &mut Notes) -> Result<(), Failure> {
        let has_length = self.framing != Framing::UntilClose;
        for header in head.headers(Name::TransferEncoding) {
            let unsupported = || refusal("unsupported transfer encoding", header.line);
            if header.value.is_empty() && !has_length {
                return Err(unsupported());
            }
            for label in header.items() {
                let is_chunked = self.framing == Framing::Chunked;
                if !label.eq_ignore_ascii_case(b"chunked") {
                    notes.add_framing("Transfer-Encoding names something other than chunked");
                    match Coding::named(label).ok_or_else(unsupported)? {
                        Coding::Identity => {}
                        _ if is_chunked => return Err(unsupported()),
                        coding => self.add_coding(self.codings.len(), coding, header.line)?,
                    }
                } else if is_chunked {
                    notes.add_framing("chunked is named twice");
                    self.chunks_check = Some(refusal("the body may be chunked twice", header.line));
                } else {
                    self.framing = Framing::Chunked;
                }
            }
        }
        if self.framing == Framing::Chunked && has_length {
            notes.add_framing("a chunked reply also has a Content-Length, which was ignored");
        }
        if self.framing == Framing::Chunked && head.status.version != Version::Http11 {
            notes.add_framing("the reply is chunked, but not HTTP/1.1");
        }
        Ok(())
    }

    /// Content codings are applied before transfer codings.
    fn read_content_encoding(&mut self, head: &Head, notes: &mut Notes) -> Result<(), Failure> {
        let transfer_codings = self.codings.len();
        for header in head.headers(Name::ContentEncoding) {
            for label in header.items() {
                match Coding::named(label) {
                    None => return Err(refusal("unsupported content encoding", header.line)),
                    Some(Coding::Identity) if label.eq_ignore_ascii_case(b"identity") => {}
                    Some(Coding::Identity) => notes.add("Content-Encoding names no encoding"),
                    Some(coding) => {
                        notes.add("the body is compressed, and was decoded");
                        self.add_coding(
                            self.codings.len() - transfer_codings,
                            coding,
                            header.line,
                        )?;
                    }
                }
            }
        }
        Ok(())
    }

    fn add_coding(&mut self, index: usize, coding: Coding, line: &[u8]) -> Result<(), Failure> {
        if self.codings.len() == MAX_CODINGS {
            return Err(refusal(&format!("reply has more than {MAX_CODINGS} encodings"), line));
        }
        self.codings.insert(index, coding);
        Ok(())
    }
}

fn check_status(head: &Head) -> Result<(), Failure> {
    let code = head.status.code;
    let status = StatusCode::from_u16(code).expect("three digits");
    if status.is_success() && status != StatusCode::PARTIAL_CONTENT {
        return Ok(());
    }
    let cause = match head.headers(Name::Location).next().filter(|_| status.is_redirection()) {
        Some(to) => format!("HTTP {code} redirect to {}, which is not followed", shown(to.value)),
        None => format!("HTTP {code} {}", status.canonical_reason().unwrap_or_default()),
    };
    Err(Failure::new(cause.trim_end()))
}

fn keeps_alive(head: &Head) -> bool {
    let says = |word: &[u8]| {
        let mut words = head.headers(Name::Connection).flat_map(|header| header.items());
        words.any(|found| found.eq_ignore_ascii_case(word))
    };
    !says(b"close") && (head.status.version == Version::Http11 || says(b"keep-alive"))
}

fn content_length(head: &Head, notes: &mut Notes) -> Result<Option<u64>, Failure> {
    let mut length = None;
    for header in head.headers(Name::ContentLength) {
        for item in header.items() {
            let number = head::number(item)
                .ok_or_else(|| refusal("the body's length is not a number", header.line))?;
            match length.replace(number) {
                Some(other) if other != number => {
                    return Err(refusal("lengths disagree", header.line));
                }
                Some(_) => notes.add_framing("Content-Length is repeated"),
                None => {}
            }
            if item.starts_with(b"+") {
                notes.add_framing("Content-Length has a plus sign");
            }
        }
    }
    Ok(length)
}
