//! Asks a running HSP for its health.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use ureq::Agent;

use crate::status::{EndpointStatus, Snapshot};
use crate::text;

/// Two requests stay within the 10 s that monitoring systems give a check.
const TIMEOUT: Duration = Duration::from_secs(4);
/// More than the longest URLs of the largest fleet take.
const MAX_REPLY_BYTES: u64 = 256 << 20;

pub struct HealthClient {
    address: SocketAddr,
    agent: Agent,
}

/// Why there is no answer from the HSP that was meant.
pub struct NoAnswer {
    address: SocketAddr,
    pub cause: Cause,
}

pub enum Cause {
    Absent(String),
    Frozen,
    NotHsp,
    OtherVersion(String),
    OtherConfiguration { running: PathBuf, wanted: PathBuf },
    NoSuchGroup,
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

    /// The health of the HSP that runs the file `config`, or of one of its groups.
    pub fn snapshot(&self, config: &Path, group: Option<&str>) -> Result<Snapshot, NoAnswer> {
        let snapshot: Snapshot =
            match self.get("/health", &Vec::from_iter(group.map(|g| ("group", g)))) {
                // Another HSP's groups say nothing about ours.
                Err(NoAnswer { cause: Cause::NotHsp, .. }) if group.is_some() => {
                    self.snapshot(config, None)?;
                    return Err(self.fail(Cause::NoSuchGroup));
                }
                other => other?,
            };
        let running = PathBuf::from(&snapshot.config.path);
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if snapshot.config.path != config.display().to_string() && real(&running) != real(config) {
            return Err(self.fail(Cause::OtherConfiguration { running, wanted: config.to_owned() }));
        }
        Ok(snapshot)
    }

    pub fn endpoints(&self) -> Result<Vec<EndpointStatus>, NoAnswer> {
        self.endpoints_with(&[])
    }

    pub fn endpoints_with(&self, filter: &[(&str, &str)]) -> Result<Vec<EndpointStatus>, NoAnswer> {
        self.get("/health/endpoints", filter)
    }

    fn get<T: DeserializeOwned>(&self, path: &str, query: &[(&str, &str)]) -> Result<T, NoAnswer> {
        let request = self.agent.get(format!("http://{}{path}", self.address));
        let body = request.query_pairs(query.iter().copied()).call().and_then(|reply| {
            reply.into_body().into_with_config().limit(MAX_REPLY_BYTES).read_to_vec()
        });
        let body = body.map_err(|error| match error {
            ureq::Error::Timeout(_) => Cause::Frozen,
            ureq::Error::Io(error) => Cause::Absent(text::cause(&error)),
            _ => Cause::NotHsp,
        });
        let parsed =
            body.and_then(|body| serde_json::from_slice(&body).map_err(|_| stranger(&body)));
        parsed.map_err(|cause| self.fail(cause))
    }

    fn fail(&self, cause: Cause) -> NoAnswer {
        NoAnswer { address: self.address, cause }
    }
}

/// Who sent a reply that does not have the keys of ours.
fn stranger(body: &[u8]) -> Cause {
    let reply: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    match reply["version"].as_str().filter(|_| reply["service_status"].is_string()) {
        Some(version) => Cause::OtherVersion(text::excerpt(version)),
        None => Cause::NotHsp,
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let address = self.address;
        match &self.cause {
            Cause::Absent(cause) => write!(
                f,
                "no HSP answers at {address} ({cause}); start it, or check health.address"
            ),
            Cause::Frozen => write!(
                f,
                "HSP at {address} has not answered for {}; it is frozen, held by a debugger, or \
                 overloaded",
                text::duration(TIMEOUT)
            ),
            Cause::NotHsp => write!(f, "what answers at {address} is not HSP; see health.address"),
            Cause::OtherVersion(version) => {
                write!(f, "the HSP at {address} is version {version}; restart it to run this one")
            }
            Cause::OtherConfiguration { running, wanted } => write!(
                f,
                "the HSP at {address} runs another configuration, {}, and not {}; use --config, \
                 or give each its own health.address",
                running.display(),
                wanted.display()
            ),
            Cause::NoSuchGroup => write!(f, "the running HSP has no endpoint in that group"),
        }
    }
}
