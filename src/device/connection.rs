//! A device's one connection: choosing its address, opening it, and keeping it between polls.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::names::{self, Name};
use super::socket::{Socket, Stream};
use super::timeout::Timeout;
use super::tls::TlsClient;
use crate::config::{Device, Endpoint, Fingerprint};
use crate::status::Failure;
use crate::threads;

/// Firewalls forget idle connections without a word, which would cost a whole timeout.
pub const MAX_IDLE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub struct Connection {
    idle: Option<(Box<dyn Stream>, Instant)>,
    /// `None` for a device that is given by its address.
    pub(super) name: Option<Arc<Name>>,
    /// The address of the open connection, or the one to try first. Its port is 0.
    address: Option<SocketAddr>,
    /// `None` for plain HTTP.
    tls: Option<TlsClient>,
}

impl Connection {
    pub fn close(&mut self) {
        self.idle = None;
    }

    /// Drops a connection and sessions that were made under other TLS settings.
    pub(super) fn use_settings_of(&mut self, endpoint: &Endpoint) {
        let wanted = endpoint.is_https().then_some(&endpoint.tls);
        if self.tls.as_ref().map(TlsClient::settings) != wanted {
            self.close();
            self.tls = wanted.map(TlsClient::new);
        }
    }

    pub(super) fn certificate(&self) -> Option<Fingerprint> {
        self.tls.as_ref()?.fingerprint()
    }

    /// The kept connection, if it is still fit for a request.
    pub(super) fn take_idle(&mut self, now: Instant) -> Option<Box<dyn Stream>> {
        let (mut stream, since) = self.idle.take()?;
        let has_moved =
            self.name.as_ref().zip(self.address).is_some_and(|(name, at)| name.has_left(at));
        (now < since + MAX_IDLE && !has_moved && stream.is_quiet()).then_some(stream)
    }

    pub(super) fn keep(&mut self, stream: Box<dyn Stream>, now: Instant) {
        self.idle = Some((stream, now));
    }

    pub(super) fn open(
        &mut self,
        endpoint: &Endpoint,
        timeout: &mut Timeout,
    ) -> Result<Box<dyn Stream>, Failure> {
        let addresses = self.addresses(&endpoint.device)?;
        // A name's first look-up has the resolver's own time limits.
        timeout.resume(Instant::now());
        let socket = self.connect(addresses, endpoint.device.port, timeout).map_err(|error| {
            self.name.iter().for_each(Name::refresh_soon);
            timeout.explain(&error, "connecting")
        })?;
        match &self.tls {
            Some(tls) => Ok(tls.handshake(socket, &endpoint.device.host, timeout)?),
            None => Ok(Box::new(socket)),
        }
    }

    fn addresses(&mut self, device: &Device) -> Result<Vec<SocketAddr>, Failure> {
        match device.host.parse() {
            Ok(IpAddr::V6(address)) if address.is_unicast_link_local() => Err(Failure::new(
                "a link-local address needs its interface in the URL, as in [fe80::1%25eth0]",
            )),
            Ok(address) => Ok(vec![SocketAddr::new(address, 0)]),
            Err(_) => self.name.get_or_insert_with(|| names::SYSTEM.name(&device.host)).addresses(),
        }
    }

    /// Tries each address in turn. The next attempt begins after one that failed, so that a silent
    /// address cannot use up every attempt's timeout.
    fn connect(
        &mut self,
        mut addresses: Vec<SocketAddr>,
        port: u16,
        timeout: &mut Timeout,
    ) -> io::Result<Socket> {
        threads::step("connecting to");
        let first = addresses.iter().position(|address| Some(*address) == self.address);
        addresses.rotate_left(first.unwrap_or(0));
        let mut failure = io::Error::other("the name has no address");
        for (index, mut address) in addresses.iter().copied().enumerate() {
            self.address = Some(address);
            address.set_port(port);
            match Socket::connect(address, timeout) {
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error,
            }
            self.address = Some(addresses[(index + 1) % addresses.len()]);
            if failure.kind() == ErrorKind::TimedOut {
                break;
            }
        }
        Err(failure)
    }
}
