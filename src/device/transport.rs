//! The socket and buffers under ureq.
//!
//! ureq's own transport spends ten system calls on a request and 256 KiB on a connection. Here the
//! socket belongs to the device and the buffers to the worker, and both are lent to ureq for one
//! request through the [`Handover`].

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rustix::event::PollFlags;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

use super::connection;
use super::timeout::Timeout;
use crate::threads::{self, lock};

pub const MAX_HEAD_BYTES: usize = 64 * 1024;
/// The input buffer starts small, and doubles whenever a read fills it.
const FIRST_INPUT_BYTES: usize = 8 * 1024;
const MAX_INPUT_BYTES: usize = 2 * MAX_HEAD_BYTES;

/// What one request needs, and what became of it.
#[derive(Debug)]
pub struct Loan {
    pub socket: TcpStream,
    pub buffers: WorkerBuffers,
    pub timeout: Timeout,
    pub reply_began: bool,
    /// ureq has read a whole reply, and HTTP allows another on this socket.
    pub reusable: bool,
}

/// Where a fetcher leaves a loan for ureq, and finds it again afterwards.
#[derive(Clone, Debug, Default)]
pub struct Handover(Arc<Mutex<Option<Loan>>>);

impl Handover {
    pub fn put(&self, loan: Option<Loan>) {
        *lock(&self.0) = loan;
    }

    pub fn take(&self) -> Option<Loan> {
        lock(&self.0).take()
    }
}

impl Resolver for Handover {
    /// The socket is connected already.
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

impl Connector for Handover {
    type Out = Borrower;

    fn connect(
        &self,
        _: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Borrower>, ureq::Error> {
        Ok(self.take().map(|loan| Borrower { loan: Some(loan), handover: self.clone() }))
    }
}

#[derive(Debug)]
pub struct Borrower {
    loan: Option<Loan>,
    handover: Handover,
}

impl Borrower {
    fn loan(&mut self) -> &mut Loan {
        self.loan.as_mut().expect("returned only on drop")
    }
}

impl Drop for Borrower {
    fn drop(&mut self) {
        self.handover.put(self.loan.take());
    }
}

impl Transport for Borrower {
    fn buffers(&mut self) -> &mut dyn Buffers {
        &mut self.loan().buffers
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        threads::step("waiting for a reply from");
        let Loan { socket, buffers, timeout, .. } = self.loan();
        let mut unsent = &buffers.output[..amount];
        while !unsent.is_empty() {
            match socket.write(unsent) {
                Ok(sent) => unsent = &unsent[sent..],
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    connection::wait(socket, PollFlags::OUT, timeout)?;
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        let Loan { socket, buffers, timeout, reply_began, .. } = self.loan();
        // Once a reply has begun, more of it is usually there.
        let mut waits = !*reply_began || timeout.next_wait(Instant::now()).is_none();
        let received = loop {
            if std::mem::replace(&mut waits, true) {
                connection::wait(socket, PollFlags::IN, timeout)?;
            }
            match socket.read(buffers.input_append_buf()) {
                Ok(received) => break received,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // As another kind, or ureq would take a reset for the end of a body with no length.
                Err(error) => return Err(io::Error::other(crate::text::cause(&error)).into()),
            }
        };
        buffers.input_appended(received);
        *reply_began |= received > 0;
        Ok(received > 0)
    }

    /// ureq asks this only of a connection that it would keep. We keep it in its place.
    fn is_open(&mut self) -> bool {
        self.loan().reusable = true;
        false
    }
}

#[derive(Debug, Default)]
pub struct WorkerBuffers {
    output: Vec<u8>,
    input: Vec<u8>,
    unread: std::ops::Range<usize>,
    /// Whether the parser got anywhere with what is unread.
    progressed: bool,
}

impl WorkerBuffers {
    /// Empties them, with room to send `request_len` bytes in one write.
    pub fn reset(&mut self, request_len: usize) {
        self.output.resize(request_len.max(self.output.len()), 0);
        self.unread = 0..0;
        self.progressed = false;
    }
}

impl Buffers for WorkerBuffers {
    fn output(&mut self) -> &mut [u8] {
        &mut self.output
    }

    fn input(&self) -> &[u8] {
        &self.input[self.unread.clone()]
    }

    fn input_append_buf(&mut self) -> &mut [u8] {
        if self.unread.end == self.input.len() {
            self.input.resize((self.input.len() * 2).clamp(FIRST_INPUT_BYTES, MAX_INPUT_BYTES), 0);
        }
        if self.unread.start > 0 {
            self.input.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        &mut self.input[self.unread.end..]
    }

    fn input_appended(&mut self, amount: usize) {
        self.unread.end += amount;
    }

    fn input_consume(&mut self, amount: usize) {
        self.unread.start += amount;
        self.progressed = amount > 0;
    }

    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        (&mut self.input[self.unread.end..], &mut self.output)
    }

    fn can_use_input(&self) -> bool {
        self.progressed && !self.unread.is_empty()
    }
}
