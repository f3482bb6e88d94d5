//! A device's one connection: looking up its name, connecting, and noticing that it has gone.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SocketFlags, SocketType};

use super::timeout::Timeout;
use crate::config::Device;
use crate::{text, threads};

/// A name that moves is followed within this time.
const ADDRESSES_LAST: Duration = Duration::from_secs(120);
/// Firewalls forget idle connections without a word, which would cost a whole timeout.
const MAX_IDLE: Duration = Duration::from_secs(90);

#[derive(Debug, Default)]
pub struct Connection {
    idle: Option<(TcpStream, Instant)>,
    /// The one to try first stands first.
    addresses: Vec<SocketAddr>,
    looked_up: Option<Instant>,
}

impl Connection {
    /// Looks the device's name up if the last answer is too old, and lets go of a connection to
    /// an address that the name has left.
    pub(super) fn refresh(
        &mut self,
        now: Instant,
        look_up: impl FnOnce() -> io::Result<Vec<SocketAddr>>,
    ) -> io::Result<()> {
        if self.looked_up.is_some_and(|time| now < time + ADDRESSES_LAST) {
            return Ok(());
        }
        match look_up() {
            Ok(found) => {
                let peer = self.addresses.first().filter(|peer| found.contains(peer)).copied();
                self.idle = self.idle.take().filter(|_| peer.is_some());
                self.addresses = found;
                self.addresses.sort_by_key(|address| Some(*address) != peer);
            }
            // An open connection outlives a name server's fault.
            Err(_) if self.idle.is_some() => {}
            Err(error) => return Err(error),
        }
        self.looked_up = Some(now);
        Ok(())
    }

    /// The kept socket, unless the device has closed it or sent stray bytes on it.
    pub(super) fn take_idle(&mut self, now: Instant) -> Option<TcpStream> {
        let (socket, since) = self.idle.take()?;
        let silent = || net::recv(&socket, &mut [0; 1], RecvFlags::empty()) == Err(Errno::AGAIN);
        (now < since + MAX_IDLE && silent()).then_some(socket)
    }

    pub(super) fn keep(&mut self, socket: TcpStream, now: Instant) {
        self.idle = Some((socket, now));
    }

    /// Tries each address in turn. One that fails goes last, so that a silent one cannot use up
    /// every attempt's timeout.
    pub(super) fn connect(&mut self, timeout: &mut Timeout) -> io::Result<TcpStream> {
        threads::step("connecting to");
        let mut failure = io::Error::other("the name has no address");
        for _ in 0..self.addresses.len() {
            match connect(self.addresses[0], timeout) {
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error,
            }
            self.addresses.rotate_left(1);
            if failure.kind() == io::ErrorKind::TimedOut {
                break;
            }
        }
        self.looked_up = None;
        Err(failure)
    }
}

pub(super) fn look_up(device: &Device) -> io::Result<Vec<SocketAddr>> {
    if let Ok(address) = device.host.parse::<IpAddr>() {
        return Ok(vec![(address, device.port).into()]);
    }
    threads::step("looking up the name of");
    (&*device.host, device.port).to_socket_addrs().map(Vec::from_iter).map_err(|error| {
        let cause = text::cause(&error).to_lowercase();
        let cause = cause.trim_start_matches("failed to lookup address information: ");
        io::Error::other(format!("the host name does not resolve ({cause})"))
    })
}

fn connect(address: SocketAddr, timeout: &mut Timeout) -> io::Result<TcpStream> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let socket = TcpStream::from(net::socket_with(family, SocketType::STREAM, flags, None)?);
    match net::connect(&socket, &address) {
        Ok(()) | Err(Errno::INPROGRESS) => {}
        Err(errno) => return Err(errno.into()),
    }
    if wait(&socket, PollFlags::OUT, timeout)?.contains(PollFlags::ERR)
        && let Some(error) = socket.take_error()?
    {
        return Err(error);
    }
    Ok(socket)
}

/// Blocks until the socket is ready for `wanted`, or has failed. Returns what it is ready for.
pub(super) fn wait(
    socket: &TcpStream,
    wanted: PollFlags,
    timeout: &mut Timeout,
) -> io::Result<PollFlags> {
    loop {
        let slice = timeout.next_wait(Instant::now()).ok_or(io::ErrorKind::TimedOut)?;
        let slice = Timespec::try_from(slice).map_err(io::Error::other)?;
        let mut sockets = [PollFd::new(socket, wanted)];
        match rustix::event::poll(&mut sockets, Some(&slice)) {
            Ok(0) | Err(Errno::INTR) => {}
            Ok(_) => return Ok(sockets[0].revents()),
            Err(errno) => return Err(errno.into()),
        }
    }
}
