//! The Core's addresses. A name is looked up on a thread of its own, since that can take seconds.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, Mutex};

use crate::config::Device;
use crate::threads::lock;
use crate::{text, threads};

type Addresses = Result<Vec<SocketAddr>, String>;

#[derive(Clone)]
pub struct Resolver {
    server: Device,
    latest: Arc<Mutex<Latest>>,
}

struct Latest {
    addresses: Addresses,
    is_looking_up: bool,
}

impl Resolver {
    pub fn new(server: &Device) -> Self {
        let literal = server.host.parse::<IpAddr>().map(|ip| vec![(ip, server.port).into()]);
        let latest = Latest { addresses: literal.map_err(|_| String::new()), is_looking_up: false };
        Self { server: server.clone(), latest: Arc::new(Mutex::new(latest)) }
    }

    /// Starts a look-up, unless one is still running or the host is an address.
    pub fn refresh(&self) -> Result<(), String> {
        let mut latest = lock(&self.latest);
        if latest.is_looking_up || self.server.host.parse::<IpAddr>().is_ok() {
            return Ok(());
        }
        let resolver = self.clone();
        threads::spawn("core-name", move || resolver.store(resolver.look_up())).map_err(
            |error| {
                let cause = text::cause(&error);
                format!(
                    "cannot start a thread to look up its name ({cause}); see grpc.server_address"
                )
            },
        )?;
        latest.is_looking_up = true;
        Ok(())
    }

    /// `None` while a look-up runs, unless `takes_old` is set and an earlier one has succeeded.
    pub fn addresses(&self, takes_old: bool) -> Option<Addresses> {
        let latest = lock(&self.latest);
        let is_usable = !latest.is_looking_up || takes_old && latest.addresses.is_ok();
        is_usable.then(|| latest.addresses.clone())
    }

    fn look_up(&self) -> Addresses {
        let _busy = threads::busy("looking up the name of", &self.server.to_string().into());
        let found = (&*self.server.host, self.server.port).to_socket_addrs();
        found.map(Vec::from_iter).map_err(|error| {
            let cause = text::cause(&error).to_lowercase();
            let cause = cause.rsplit(": ").next().unwrap_or_default();
            format!("its name does not resolve ({cause}); see grpc.server_address")
        })
    }

    /// A fault of the name server keeps the last addresses.
    pub(super) fn store(&self, found: Addresses) {
        let mut latest = lock(&self.latest);
        latest.is_looking_up = false;
        if found.is_ok() || latest.addresses.is_err() {
            latest.addresses = found;
        }
    }
}
