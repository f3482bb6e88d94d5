//! Connecting to the first of the Core's addresses that answers.

use std::future::Future;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, LazyLock};
use std::task::Context;
use std::time::{Duration, Instant};

use grpcio::ConnectivityState::{
    self, GRPC_CHANNEL_CONNECTING, GRPC_CHANNEL_READY, GRPC_CHANNEL_TRANSIENT_FAILURE,
};
use grpcio::{Channel, ChannelBuilder, EnvBuilder, Environment};

use super::call::{Call, Method, Progress};
use super::{Route, cause};
use crate::config::Grpc;
use crate::logging;

/// Default servers cut off a client that pings more often than every 5 minutes.
const KEEPALIVE: Duration = Duration::from_secs(360);
/// Keeps gRPC's own time limits clear of `grpc.timeout_seconds`.
const TIMEOUT_MARGIN: Duration = Duration::from_secs(1);
/// How long the name server, or one address, has to answer before the next choice is tried too.
/// RFC 8305 suggests this delay.
const ATTEMPT_DELAY: Duration = Duration::from_millis(250);
/// Nothing wakes the sender when a look-up ends.
const LOOKUP_POLL: Duration = Duration::from_millis(10);
/// gRPC needs a deadline for a wait on a channel's state.
const WATCH_PERIOD: Duration = Duration::from_secs(3600);

/// gRPC's threads: one completion queue for the whole process.
fn environment() -> Arc<Environment> {
    static ENVIRONMENT: LazyLock<Arc<Environment>> = LazyLock::new(|| {
        Arc::new(EnvBuilder::new().cq_count(1).name_prefix("grpc-events").build())
    });
    ENVIRONMENT.clone()
}

/// A gRPC channel to one address.
pub struct Connection {
    channel: Channel,
    state_change: Option<Pin<Box<dyn Future<Output = bool> + Send>>>,
}

impl Connection {
    fn new(address: SocketAddr, grpc: &Grpc) -> Self {
        let later = grpc.timeout + TIMEOUT_MARGIN;
        // This also limits how long TCP may fail to deliver. Without acknowledgements, a sample
        // counts as delivered after the timeout, so a dead path has to show before that.
        let earlier = grpc.timeout - TIMEOUT_MARGIN.min(grpc.timeout / 2);
        let scheme = if address.is_ipv4() { "ipv4" } else { "ipv6" };
        // A shared subchannel would bring its own reconnect delay, which grows to 120 s.
        let channel = ChannelBuilder::new(environment())
            .use_local_subchannel_pool(true)
            .enable_retry(false)
            .enable_http_proxy(false)
            .default_authority(grpc.server.to_string())
            // Also the time that one attempt to connect may take.
            .initial_reconnect_backoff(later)
            .keepalive_time(KEEPALIVE)
            .keepalive_timeout(if grpc.acknowledgements { later } else { earlier })
            .connect(&format!("{scheme}:{address}").replace('%', "%25"));
        channel.check_connectivity_state(true);
        Self { channel, state_change: None }
    }

    pub fn call(&self, method: &Method) -> Result<Call, String> {
        Call::start(&self.channel, method).map_err(|error| cause::unavailable(&error.to_string()))
    }

    /// False after a GOAWAY, or when the connection is lost.
    pub fn is_ready(&mut self, context: &mut Context) -> bool {
        self.state(context) == GRPC_CHANNEL_READY
    }

    /// The context's waker is woken when the state changes.
    fn state(&mut self, context: &mut Context) -> ConnectivityState {
        loop {
            let state = self.channel.check_connectivity_state(false);
            let watch = || Box::pin(self.channel.wait_for_state_change(state, WATCH_PERIOD)) as _;
            if self.state_change.get_or_insert_with(watch).as_mut().poll(context).is_pending() {
                return state;
            }
            self.state_change = None;
        }
    }
}

/// gRPC itself would give each silent address 20 s, and start at the first one each time.
pub struct Connector {
    route: Route,
    /// Not yet tried, the last first. `None` until the name is known.
    untried: Option<Vec<SocketAddr>>,
    attempts: Vec<Connection>,
    next_attempt: Instant,
    /// gRPC tells why it could not connect only in the status of a call.
    failing_call: Option<Call>,
}

impl Connector {
    pub fn start(route: &Route) -> Result<Self, String> {
        route.resolver.refresh()?;
        // That of an earlier connection would be mistaken for this one's.
        logging::take_goaway_reason();
        Ok(Self {
            route: route.clone(),
            untried: None,
            attempts: Vec::new(),
            next_attempt: Instant::now() + ATTEMPT_DELAY,
            failing_call: None,
        })
    }

    pub fn poll(&mut self, context: &mut Context) -> Result<Option<Connection>, String> {
        let now = Instant::now();
        let untried = match &mut self.untried {
            Some(untried) => untried,
            unknown => match self.route.resolver.addresses(self.next_attempt <= now) {
                Some(addresses) => unknown.insert(addresses?.into_iter().rev().collect()),
                None => return Ok(None),
            },
        };
        loop {
            let states = Vec::from_iter(self.attempts.iter_mut().map(|a| a.state(context)));
            if let Some(ready) = states.iter().position(|state| *state == GRPC_CHANNEL_READY) {
                return Ok(Some(self.attempts.swap_remove(ready)));
            }
            // An idle channel has connected, and has lost that connection at once.
            let all_failed = states.iter().all(|state| *state != GRPC_CHANNEL_CONNECTING);
            if !all_failed && now < self.next_attempt {
                return Ok(None);
            }
            let Some(address) = untried.pop() else {
                return match states.first() {
                    _ if !all_failed => Ok(None),
                    Some(GRPC_CHANNEL_TRANSIENT_FAILURE) => self.poll_cause(context).map(|()| None),
                    _ => Err(cause::unavailable("it closed the connection at once")),
                };
            };
            // Every address gets its turn within half of the timeout.
            let addresses = self.attempts.len() + 1 + untried.len();
            let share = self.route.grpc.timeout / 2 / addresses as u32;
            self.next_attempt = now + ATTEMPT_DELAY.min(share);
            self.attempts.push(Connection::new(address, &self.route.grpc));
        }
    }

    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        match &self.untried {
            None => Some(now + LOOKUP_POLL),
            Some(untried) => (!untried.is_empty()).then_some(self.next_attempt),
        }
    }

    fn poll_cause(&mut self, context: &mut Context) -> Result<(), String> {
        let call = match &mut self.failing_call {
            Some(call) => call,
            none => none.insert(self.attempts[0].call(&self.route.method)?),
        };
        match call.poll(context) {
            None => Ok(()),
            Some(Progress::Ended(Err(status))) => Err(cause::unavailable(status.message())),
            Some(_) => Err(cause::unavailable("the connection failed")),
        }
    }
}
