//! Reads one reply from a connection, and passes it on as standard HTTP.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};

use super::chunks::Chunks;
use super::framing::{BodyPlan, Framing};
use super::head::{self, Head};
use super::input::{Input, split_ending};
use super::notes::{Notes, refusal};
use super::status_line::{self, StatusLine};
use super::{MAX_HEAD_BYTES, too_large};
use crate::device::socket::Stream;
use crate::device::timeout::Timeout;
use crate::status::Failure;
use crate::{text, threads};

/// A body is complete at its last chunk. Some devices never send the blank line after that.
const TRAILER_TIMEOUT: Duration = Duration::from_millis(250);

pub struct Reader {
    pub stream: Box<dyn Stream>,
    pub timeout: Timeout,
    pub input: Input,
    pub notes: Notes,
    /// Whether any byte has arrived.
    pub has_begun: bool,
    /// `None` until the final head has been read.
    pub status: Option<u16>,
    max_body_bytes: usize,
    plan: BodyPlan,
    chunks: Chunks,
    /// What is not yet consumed of the head that is passed on.
    standard_head: Vec<u8>,
    /// The bytes that are left of the body, or of the current chunk.
    data_left: u64,
    data_read: u64,
    last_data: u8,
}

impl Reader {
    pub fn new(
        stream: Box<dyn Stream>,
        timeout: Timeout,
        input: Input,
        max_body_bytes: usize,
    ) -> Self {
        Self {
            stream,
            timeout,
            input,
            notes: Notes::default(),
            has_begun: false,
            status: None,
            max_body_bytes,
            plan: BodyPlan::default(),
            chunks: Chunks::default(),
            standard_head: Vec::new(),
            data_left: 0,
            data_read: 0,
            last_data: 0,
        }
    }

    /// The next bytes of the standard reply. Its body is never chunked.
    pub fn available(&self) -> &[u8] {
        if !self.standard_head.is_empty() {
            return &self.standard_head;
        }
        let unread = self.input.unread();
        &unread[..self.data_left.min(unread.len() as u64) as usize]
    }

    pub fn consume(&mut self, count: usize) {
        if !self.standard_head.is_empty() {
            self.standard_head.drain(..count);
        } else if count > 0 {
            self.last_data = self.input.unread()[count - 1];
            self.input.consume(count);
            self.data_left -= count as u64;
            self.data_read += count as u64;
        }
    }

    /// Blocks until more is available. Returns false at the end of the body.
    pub fn advance(&mut self) -> Result<bool, Failure> {
        if self.status.is_none() {
            return self.read_head().map(|()| true);
        }
        self.check_size(self.data_read)?;
        while self.available().is_empty() {
            if self.data_left > 0 {
                match self.receive() {
                    Ok(0) if self.plan.framing == Framing::UntilClose => return Ok(false),
                    Ok(1..) => {}
                    end => return Err(self.cut_short(end.err())),
                }
            } else if self.plan.framing != Framing::Chunked || !self.read_chunk_line()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The sample in the `body` that was passed on, and whether the connection can be reused.
    pub fn finish(&mut self, body: Vec<u8>) -> Result<(Vec<u8>, bool), Failure> {
        let has_ended = match self.plan.framing {
            Framing::Length(_) => true,
            Framing::Chunked => self.chunks.has_ended(),
            Framing::UntilClose => false,
        };
        if has_ended && !self.input.unread().is_empty() {
            self.notes.add_framing("stray bytes follow the body");
        }
        let is_reusable = has_ended && self.plan.keeps_alive && !self.notes.has_odd_framing;
        let mut sample = std::mem::take(&mut self.plan).decode(body, self.max_body_bytes)?;
        sample.shrink_to_fit();
        Ok((sample, is_reusable))
    }

    fn read_head(&mut self) -> Result<(), Failure> {
        let mut room = MAX_HEAD_BYTES;
        let code = loop {
            let (lines_len, len) = self.receive_head(&mut room)?;
            let head = Head::parse(&self.input.unread()[..lines_len], &mut self.notes)?;
            let code = head.status.code;
            let is_interim = matches!(code, 100 | 102..200);
            if !is_interim {
                self.status = Some(code);
                self.plan = BodyPlan::new(&head, &mut self.notes)?;
            }
            self.input.consume(len);
            if !is_interim {
                break code;
            }
        };
        threads::step("reading the body of");
        let standard_head;
        (self.data_left, standard_head) = match self.plan.framing {
            Framing::Length(length) => {
                self.check_size(length)?;
                (length, format!("HTTP/1.1 {code}\r\nContent-Length: {length}\r\n\r\n"))
            }
            Framing::Chunked => (0, format!("HTTP/1.1 {code}\r\n\r\n")),
            Framing::UntilClose => (u64::MAX, format!("HTTP/1.1 {code}\r\n\r\n")),
        };
        self.standard_head = standard_head.into_bytes();
        Ok(())
    }

    /// Waits for a whole head at the front of the input, and takes its length from `room`. Returns
    /// that length without and with the blank line.
    fn receive_head(&mut self, room: &mut usize) -> Result<(usize, usize), Failure> {
        let mut line_start = 0;
        loop {
            let padding = status_line::padding_len(self.input.unread());
            self.input.consume(padding);
            *room = room.saturating_sub(padding);
            // Two bytes tell TLS from other protocols.
            if self.input.unread().len() > 1 && !StatusLine::may_begin(self.input.unread()) {
                return Err(head::not_http(self.input.unread()));
            }
            while let Some(end) = self.input.next_line_end().filter(|end| end <= room) {
                if split_ending(&self.input.unread()[line_start..end]).0.is_empty() {
                    *room -= end;
                    return Ok((line_start, end));
                }
                line_start = end;
            }
            if self.input.unread().len() >= *room {
                return Err(
                    self.unended_head(&format!("reply head is larger than {MAX_HEAD_BYTES} bytes"))
                );
            }
            match self.receive() {
                Ok(1..) => {}
                Ok(0) => {
                    return Err(self.unended_head("connection closed without a complete reply"));
                }
                Err(error) => {
                    let doing =
                        if self.has_begun { "reading the head" } else { "waiting for a reply" };
                    return Err(self.unended_head(&self.timeout.explain(&error, doing).cause));
                }
            }
        }
    }

    fn unended_head(&self, cause: &str) -> Failure {
        match self.input.unread().trim_ascii_end().rsplit(|byte| *byte == b'\n').next() {
            Some(line @ [_, ..]) => {
                refusal(&format!("{cause}; no blank line ends the head after"), line)
            }
            _ => Failure::new(cause),
        }
    }

    /// Returns false if the body has no further line.
    fn read_chunk_line(&mut self) -> Result<bool, Failure> {
        while !self.chunks.has_ended() {
            if let Some(end) = self.input.next_line_end().filter(|end| *end <= MAX_HEAD_BYTES) {
                let had_all_data = self.chunks.has_all_data();
                let line = &self.input.unread()[..end];
                self.data_left = self.chunks.read_line(line, self.last_data, &mut self.notes)?;
                self.input.consume(end);
                self.check_size(self.data_read.saturating_add(self.data_left))?;
                if self.chunks.has_all_data() && !had_all_data {
                    self.timeout.shorten(TRAILER_TIMEOUT, Instant::now());
                }
                return Ok(true);
            }
            if self.input.unread().len() >= MAX_HEAD_BYTES {
                let problem = format!("a chunk line is longer than {MAX_HEAD_BYTES} bytes");
                return Err(refusal(&problem, self.input.unread()));
            }
            match self.receive() {
                Ok(1..) => {}
                _ if self.chunks.has_all_data() => {
                    self.notes.add_framing("no blank line follows the last chunk");
                    break;
                }
                end => return Err(self.cut_short(end.err())),
            }
        }
        Ok(false)
    }

    fn receive(&mut self) -> io::Result<usize> {
        let received = self.input.fill(|room| self.stream.receive(room, &mut self.timeout))?;
        self.has_begun |= received > 0;
        Ok(received)
    }

    fn check_size(&self, raw_bytes: u64) -> Result<(), Failure> {
        let fits = raw_bytes <= self.plan.raw_limit(self.max_body_bytes);
        fits.then_some(()).ok_or_else(|| too_large(self.max_body_bytes))
    }

    /// The connection has ended in the body: with this error, or else with a clean close.
    fn cut_short(&self, error: Option<io::Error>) -> Failure {
        if let Some(error) = error.as_ref().filter(|error| error.kind() == ErrorKind::TimedOut) {
            return self.timeout.explain(error, "reading the body");
        }
        let read = text::count(self.data_read, "byte");
        let what = match self.plan.framing {
            Framing::Length(length) => {
                format!("body ended after {} of {length} bytes", self.data_read)
            }
            Framing::Chunked => format!("chunked body ended after {read}, without its last chunk"),
            Framing::UntilClose => format!("body with no length ended after {read}"),
        };
        let why = error.map(|error| format!(": {}", text::cause(&error)));
        Failure::new(what + &why.unwrap_or_default())
    }
}
