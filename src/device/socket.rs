//! A TCP connection with blocking calls that end at an attempt's timeout.
//!
//! The socket keeps its own time limits, so a poll on a kept connection makes no system call to
//! set a limit or to wait.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::sockopt::{self, Timeout as Direction};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

use super::timeout::Timeout;

/// An open connection, with or without TLS.
pub trait Stream: Send + Sync {
    fn send(&mut self, bytes: &[u8], timeout: &mut Timeout) -> io::Result<()>;

    /// Blocks until bytes arrive. Returns 0 only after a clean close.
    fn receive(&mut self, room: &mut [u8], timeout: &mut Timeout) -> io::Result<usize>;

    /// Whether the device has neither closed the connection nor sent bytes that nobody asked for.
    /// Such bytes would be taken for the next reply.
    fn is_quiet(&mut self) -> bool;
}

pub struct Socket {
    fd: OwnedFd,
    send_limit: Duration,
    receive_limit: Duration,
}

impl Socket {
    pub fn connect(address: SocketAddr, timeout: &mut Timeout) -> io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        let fd = net::socket_with(family, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        let mut socket = Self { fd, send_limit: Duration::ZERO, receive_limit: Duration::ZERO };
        // On Linux, calling `connect` again goes on waiting for the same connection.
        socket.block_on(Direction::Send, timeout, |fd| net::connect(fd, &address))?;
        Ok(socket)
    }

    /// Repeats `call` while it is interrupted or runs into the socket's time limit.
    fn block_on<T>(
        &mut self,
        direction: Direction,
        timeout: &mut Timeout,
        mut call: impl FnMut(&OwnedFd) -> Result<T, Errno>,
    ) -> io::Result<T> {
        let limit = match direction {
            Direction::Send => &mut self.send_limit,
            Direction::Recv => &mut self.receive_limit,
        };
        loop {
            let wait = timeout.next_wait(Instant::now()).ok_or(ErrorKind::TimedOut)?;
            if wait != *limit {
                sockopt::set_socket_timeout(&self.fd, direction, Some(wait))?;
                *limit = wait;
            }
            match call(&self.fd) {
                Err(Errno::AGAIN | Errno::INTR | Errno::INPROGRESS | Errno::ALREADY) => {}
                result => return Ok(result?),
            }
        }
    }

    /// Fails with `WouldBlock` if nothing is there.
    pub fn receive_now(&self, room: &mut [u8]) -> io::Result<usize> {
        Ok(net::recv(&self.fd, room, RecvFlags::DONTWAIT)?.0)
    }
}

impl Stream for Socket {
    fn send(&mut self, mut bytes: &[u8], timeout: &mut Timeout) -> io::Result<()> {
        while !bytes.is_empty() {
            let send = |fd: &OwnedFd| net::send(fd, bytes, SendFlags::NOSIGNAL);
            bytes = &bytes[self.block_on(Direction::Send, timeout, send)?..];
        }
        Ok(())
    }

    fn receive(&mut self, room: &mut [u8], timeout: &mut Timeout) -> io::Result<usize> {
        let receive = |fd: &OwnedFd| net::recv(fd, &mut *room, RecvFlags::empty());
        Ok(self.block_on(Direction::Recv, timeout, receive)?.0)
    }

    fn is_quiet(&mut self) -> bool {
        self.receive_now(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}
