//! What a scripted device does with one request, byte for byte.

use std::io::{self, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use super::wait::look_for;

/// A switch that a test throws and a device obeys.
#[derive(Clone, Default)]
pub struct Gate(Arc<AtomicBool>);

impl Gate {
    pub fn open(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}

#[derive(Clone)]
enum Step {
    Send(Vec<u8>),
    Drip(Vec<u8>, Duration),
    Repeat(Vec<u8>),
    Pause(Duration),
    Await(Gate),
    Open(Gate),
    Close,
    Reset,
}

/// Steps to take on a connection, which stays open unless the last of them ends it.
#[derive(Clone, Default)]
pub struct Reply(Vec<Step>);

impl Reply {
    /// No answer: the device hangs.
    pub fn nothing() -> Self {
        Self::default()
    }

    pub fn raw(bytes: impl AsRef<[u8]>) -> Self {
        Self::nothing().send(bytes)
    }

    pub fn ok(body: impl AsRef<[u8]>) -> Self {
        Self::with_head("HTTP/1.1 200 OK", body)
    }

    pub fn status(status: &str) -> Self {
        Self::with_head(&format!("HTTP/1.1 {status}"), "not diagnostics")
    }

    /// The lines of `head`, the right `Content-Length`, and the body.
    pub fn with_head(head: &str, body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref();
        let head = format!("{head}\r\nContent-Length: {}\r\n\r\n", body.len());
        Self::raw([head.as_bytes(), body].concat())
    }

    pub fn send(self, bytes: impl AsRef<[u8]>) -> Self {
        self.then(Step::Send(bytes.as_ref().to_vec()))
    }

    /// Sends a byte at a time.
    pub fn drip(self, bytes: impl AsRef<[u8]>, pause_ms: u64) -> Self {
        let pause = Duration::from_millis(pause_ms);
        self.then(Step::Drip(bytes.as_ref().to_vec(), pause))
    }

    /// Sends the bytes again and again, until HSP hangs up.
    pub fn endless(self, bytes: impl AsRef<[u8]>) -> Self {
        self.then(Step::Repeat(bytes.as_ref().to_vec()))
    }

    pub fn close(self) -> Self {
        self.then(Step::Close)
    }

    pub fn reset(self) -> Self {
        self.then(Step::Reset)
    }

    pub fn wait_for(self, gate: &Gate) -> Self {
        self.then(Step::Await(gate.clone()))
    }

    pub fn open(self, gate: &Gate) -> Self {
        self.then(Step::Open(gate.clone()))
    }

    pub fn delayed(self, pause_ms: u64) -> Self {
        self.first(Step::Pause(Duration::from_millis(pause_ms)))
    }

    /// Holds the whole reply back until the gate opens.
    pub fn behind(self, gate: &Gate) -> Self {
        self.first(Step::Await(gate.clone()))
    }

    fn first(mut self, step: Step) -> Self {
        self.0.insert(0, step);
        self
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    /// Takes the steps, and tells whether the connection stays open.
    pub(super) fn play(&self, mut stream: &TcpStream) -> io::Result<bool> {
        for step in &self.0 {
            match step {
                Step::Send(bytes) => stream.write_all(bytes)?,
                Step::Drip(bytes, pause) => {
                    for byte in bytes {
                        thread::sleep(*pause);
                        stream.write_all(&[*byte])?;
                    }
                }
                Step::Repeat(bytes) => loop {
                    stream.write_all(bytes)?;
                },
                Step::Pause(pause) => thread::sleep(*pause),
                Step::Await(gate) => {
                    look_for(|| gate.is_open().then_some(())).ok_or(io::ErrorKind::TimedOut)?;
                }
                Step::Open(gate) => gate.open(),
                Step::Close => return Ok(false),
                Step::Reset => {
                    rustix::net::sockopt::set_socket_linger(stream, Some(Duration::ZERO))?;
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
