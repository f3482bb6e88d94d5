//! Owns the health port: one thread that limits the number, size and time of its clients.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;
use tiny_http::HTTPVersion;

use super::request::{self, MAX_REQUEST_BYTES, Parsed, RequestLine};
use super::routes::{self, ENDPOINTS_PATH};
use super::upstream::Upstream;

const MAX_CLIENTS: usize = 64;
const CLIENT_TIMEOUT: Duration = Duration::from_secs(5);
/// When every place is taken, a client that has sent no request for this long gives up its own.
/// So idle clients cannot keep a monitor out.
const IDLE_GRACE: Duration = Duration::from_millis(50);
/// With this much unsent, further lists of endpoints wait. One list can be 20 MB.
const MAX_UNSENT_BYTES: usize = 16 << 20;
/// After `accept` has failed, as it does when no file is left.
const ACCEPT_DELAY: Duration = Duration::from_millis(100);

pub struct Gate {
    listener: TcpListener,
    upstream: Upstream,
    /// The oldest first.
    clients: Vec<Client>,
    accept_after: Instant,
}

struct Client {
    socket: TcpStream,
    accepted: Instant,
    stage: Stage,
}

enum Stage {
    Reading(Vec<u8>),
    Waiting(RequestLine),
    Writing { reply: Vec<u8>, sent: usize },
}

impl Gate {
    pub fn new(listener: TcpListener, upstream: Upstream) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        // Accepted sockets inherit these. The timeout frees the kernel's buffers after a close.
        sockopt::set_tcp_user_timeout(&listener, CLIENT_TIMEOUT.as_millis() as u32)?;
        sockopt::set_tcp_nodelay(&listener, true)?;
        Ok(Self { listener, upstream, clients: Vec::new(), accept_after: Instant::now() })
    }

    #[inline(never)]
    pub fn run(&mut self) {
        loop {
            self.wait(Instant::now());
            let now = Instant::now();
            self.accept(now);
            self.answer_one();
            self.clients
                .retain_mut(|client| now < client.accepted + CLIENT_TIMEOUT && client.advance());
        }
    }

    /// Until a socket is ready or a time limit has come.
    fn wait(&self, now: Instant) {
        if self.next_to_answer().is_some() {
            return;
        }
        let room_from = self.room_from();
        let has_room = room_from.is_some_and(|time| time <= now);
        let listener = has_room.then(|| PollFd::new(&self.listener, PollFlags::IN));
        let clients = self.clients.iter().filter_map(|client| match client.stage {
            Stage::Reading(_) => Some(PollFd::new(&client.socket, PollFlags::IN)),
            Stage::Waiting(_) => None,
            Stage::Writing { .. } => Some(PollFd::new(&client.socket, PollFlags::OUT)),
        });
        let first_expiry = self.clients.first().map(|client| client.accepted + CLIENT_TIMEOUT);
        let deadline = first_expiry.into_iter().chain(room_from.filter(|_| !has_room)).min();
        let timeout =
            deadline.and_then(|time| Timespec::try_from(time.saturating_duration_since(now)).ok());
        // A signal ends the wait early, which does no harm.
        let _ = poll(&mut Vec::from_iter(listener.into_iter().chain(clients)), timeout.as_ref());
    }

    /// When another client can be accepted. `None` while all places have a request.
    fn room_from(&self) -> Option<Instant> {
        if self.clients.len() < MAX_CLIENTS {
            return Some(self.accept_after);
        }
        Some(self.accept_after.max(self.clients[self.oldest_idle()?].accepted + IDLE_GRACE))
    }

    fn oldest_idle(&self) -> Option<usize> {
        self.clients.iter().position(|client| matches!(client.stage, Stage::Reading(_)))
    }

    fn accept(&mut self, now: Instant) {
        while self.room_from().is_some_and(|time| time <= now) {
            match self
                .listener
                .accept()
                .and_then(|(socket, _)| socket.set_nonblocking(true).map(|()| socket))
            {
                Ok(socket) => {
                    if let Some(idle) =
                        self.oldest_idle().filter(|_| self.clients.len() == MAX_CLIENTS)
                    {
                        self.clients.remove(idle);
                    }
                    self.clients.push(Client {
                        socket,
                        accepted: now,
                        stage: Stage::Reading(Vec::new()),
                    });
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(_) => self.accept_after = now + ACCEPT_DELAY,
            }
        }
    }

    /// Lists of endpoints come last, since a long one takes time and memory.
    fn next_to_answer(&self) -> Option<usize> {
        let waits_for = |list: bool| {
            self.clients.iter().position(|client| {
                matches!(&client.stage, Stage::Waiting(line) if line.target.starts_with(ENDPOINTS_PATH) == list)
            })
        };
        let unsent = self.clients.iter().map(|client| match &client.stage {
            Stage::Writing { reply, .. } => reply.len(),
            _ => 0,
        });
        waits_for(false)
            .or_else(|| waits_for(true).filter(|_| unsent.sum::<usize>() < MAX_UNSENT_BYTES))
    }

    fn answer_one(&mut self) {
        if let Some(index) = self.next_to_answer()
            && let Stage::Waiting(request) = &self.clients[index].stage
        {
            let reply =
                self.upstream.exchange(request).unwrap_or_else(|_| refusal(500, "internal error"));
            self.clients[index].stage = Stage::Writing { reply, sent: 0 };
        }
    }
}

impl Client {
    /// Reads or writes what the socket takes. Returns false when the client is done with.
    fn advance(&mut self) -> bool {
        let progress = match &mut self.stage {
            Stage::Reading(received) => {
                let (seen, mut buffer) = (received.len(), [0; MAX_REQUEST_BYTES]);
                let read = self.socket.read(&mut buffer[..MAX_REQUEST_BYTES - seen]);
                received.extend(&buffer[..*read.as_ref().unwrap_or(&0)]);
                match request::parse(received, seen) {
                    Parsed::Incomplete => {}
                    Parsed::Complete(request) => self.stage = Stage::Waiting(request),
                    Parsed::Refused(status, problem) => {
                        self.stage = Stage::Writing { reply: refusal(status, problem), sent: 0 };
                    }
                }
                read.map(|len| len > 0)
            }
            Stage::Waiting(_) => Ok(true),
            Stage::Writing { reply, sent } => self.socket.write(&reply[*sent..]).map(|len| {
                *sent += len;
                *sent < reply.len()
            }),
        };
        progress.unwrap_or_else(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

impl Drop for Client {
    /// A close with unread input resets the connection. The reply's end has to go out first.
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

/// In HTTP/1.0, which says that the connection closes.
fn refusal(status: u16, problem: &str) -> Vec<u8> {
    let mut reply = Vec::new();
    let _ =
        routes::error(status, problem).raw_print(&mut reply, HTTPVersion(1, 0), &[], false, None);
    reply
}
