//! Asks a running HSP for its health.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::Agent;

use crate::status::{EndpointStatus, Snapshot};
use crate::text;

const TIMEOUT: Duration = Duration::from_secs(5);
/// More than the longest URLs of the largest fleet take.
const MAX_REPLY_BYTES: u64 = 256 << 20;

pub struct HealthClient {
    address: SocketAddr,
    agent: Agent,
}

impl HealthClient {
    /// `address` is what the service listens on.
    pub fn new(mut address: SocketAddr) -> Self {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let config =
            Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
        Self { address, agent: config.timeout_global(Some(TIMEOUT)).build().new_agent() }
    }

    pub fn snapshot(&self) -> Result<Snapshot, String> {
        self.get("/health")
    }

    pub fn endpoints(&self) -> Result<Vec<EndpointStatus>, String> {
        self.get("/health/endpoints")
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, String> {
        let address = self.address;
        let reply = self.agent.get(format!("http://{address}{path}")).call();
        let body = reply.and_then(|reply| {
            reply.into_body().into_with_config().limit(MAX_REPLY_BYTES).read_to_vec()
        });
        let body = body.map_err(|error| {
            format!(
                "no HSP answers at {address}: {}; see health.address",
                text::cause(&error.into_io())
            )
        })?;
        serde_json::from_slice(&body)
            .map_err(|_| format!("what answers at {address} is not HSP; see health.address"))
    }
}
