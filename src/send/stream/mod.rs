//! One connection to the Core, polled with no runtime.
//!
//! The sender sees a stream of requests and responses, whatever the method's shape. Behind it is
//! either one long gRPC call, or one call per request.

mod call;
mod cause;
mod connect;
mod names;
mod probe;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Context;
use std::time::Instant;

use grpcio::RpcStatus;

use super::event::{End, Event};
use crate::config::Grpc;
use crate::wire::Encoded;
use call::{Call, Method, Progress};
use connect::{Connection, Connector};
use names::Resolver;
pub use probe::{Probed, probe_core};

/// Where streams go.
#[derive(Clone)]
pub struct Route {
    grpc: Arc<Grpc>,
    method: Arc<Method>,
    resolver: Resolver,
}

impl Route {
    pub fn new(grpc: &Grpc) -> Self {
        Self {
            grpc: Arc::new(grpc.clone()),
            method: Arc::new(call::method(&grpc.definition.method)),
            resolver: Resolver::new(&grpc.server),
        }
    }

    /// Starts to connect, and returns at once.
    pub fn open(&self) -> Result<Stream, String> {
        let state = State::Connecting(Connector::start(self)?);
        Ok(Stream { route: self.clone(), state, events: VecDeque::new() })
    }
}

/// Dropping it closes it.
pub struct Stream {
    route: Route,
    state: State,
    /// What is known and not yet reported: never more than three events.
    events: VecDeque<Event>,
}

enum State {
    Connecting(Connector),
    Up(Link),
    Ended,
}

struct Link {
    connection: Connection,
    /// With one call per request, there is none between requests.
    call: Option<Call>,
    /// With one call per request, the response counts only if the call then ends with OK.
    held_response: Option<Vec<u8>>,
    is_closing: bool,
    is_going_away: bool,
}

impl Stream {
    /// The next event, if one is there. Otherwise the context's waker is woken when one comes.
    pub fn poll(&mut self, context: &mut Context) -> Option<Event> {
        if self.events.is_empty()
            && let Err(end) = self.advance(context)
        {
            self.end(end);
        }
        self.events.pop_front()
    }

    /// Call it after `Up` or `Written`.
    pub fn send(&mut self, request: Encoded) {
        if let State::Up(link) = &mut self.state
            && let Err(end) = link.send(request, &self.route)
        {
            self.end(end);
        }
    }

    /// Tells the Core that no request follows the one that is being written.
    pub fn half_close(&mut self) {
        if let State::Up(link) = &mut self.state {
            link.is_closing = true;
            link.call.iter_mut().for_each(Call::half_close);
        }
    }

    /// When to poll again, although nothing has woken the waker.
    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        let State::Connecting(connector) = &self.state else { return None };
        connector.next_poll(now)
    }

    fn advance(&mut self, context: &mut Context) -> Result<(), End> {
        match &mut self.state {
            State::Connecting(connector) => {
                if let Some(connection) = connector.poll(context).map_err(End::Failed)? {
                    self.state = State::Up(Link::new(connection, &self.route)?);
                    self.events.push_back(Event::Up);
                }
                Ok(())
            }
            State::Up(link) => link.advance(&self.route.grpc, context, &mut self.events),
            State::Ended => Ok(()),
        }
    }

    fn end(&mut self, end: End) {
        self.state = State::Ended;
        self.events.push_back(Event::Ended(end));
    }
}

impl Link {
    fn new(connection: Connection, route: &Route) -> Result<Self, End> {
        let is_long = !route.grpc.has_one_call_per_request();
        let call = is_long.then(|| connection.call(&route.method)).transpose();
        let call = call.map_err(End::Failed)?;
        Ok(Self { connection, call, held_response: None, is_closing: false, is_going_away: false })
    }

    fn send(&mut self, request: Encoded, route: &Route) -> Result<(), End> {
        let call = match &mut self.call {
            Some(call) => call,
            none => none.insert(self.connection.call(&route.method).map_err(End::Failed)?),
        };
        call.send(request);
        if route.grpc.has_one_call_per_request() {
            call.half_close();
        }
        Ok(())
    }

    /// Runs until there is an event or nothing more to do. An error is the stream's end.
    fn advance(
        &mut self,
        grpc: &Grpc,
        context: &mut Context,
        events: &mut VecDeque<Event>,
    ) -> Result<(), End> {
        while let Some(progress) = self.call.as_mut().and_then(|call| call.poll(context)) {
            if grpc.has_one_call_per_request() {
                events.extend(self.on_single_call(progress, grpc)?.into_iter().flatten());
            } else {
                events.push_back(self.on_long_call(progress, grpc)?);
            }
            if !events.is_empty() {
                return Ok(());
            }
        }
        if self.is_closing && self.call.is_none() {
            return Err(End::Ok);
        }
        // A GOAWAY shows only in the connection's state. So does a lost connection, which then
        // also fails the open call or the next connection.
        if !self.is_going_away && !self.connection.is_ready(context) {
            self.is_going_away = true;
            events.push_back(Event::GoAway);
        }
        Ok(())
    }

    fn on_long_call(&self, progress: Progress, grpc: &Grpc) -> Result<Event, End> {
        match progress {
            Progress::Written => Ok(Event::Written),
            Progress::Response(response) => judge(&response, grpc),
            Progress::Ended(status) => {
                self.require_ok(status)?;
                // Without acknowledgements, an OK after the half-close delivers everything. It
                // must not if the Core ended the call before the half-close could follow the data.
                let is_cut_short = self.is_closing && !self.call.iter().all(Call::is_half_closed);
                if is_cut_short && !grpc.acknowledgements {
                    return Err(End::Failed(cause::ENDED_UNREAD.to_owned()));
                }
                Err(End::Ok)
            }
        }
    }

    fn on_single_call(
        &mut self,
        progress: Progress,
        grpc: &Grpc,
    ) -> Result<Option<[Event; 2]>, End> {
        let wrong_shape = |what| End::Failed(cause::wrong_shape(what, grpc.definition.shape));
        match progress {
            Progress::Written => Ok(None),
            Progress::Response(response) => match self.held_response.replace(response) {
                Some(_) => Err(wrong_shape("sent several responses to one request")),
                None => Ok(None),
            },
            Progress::Ended(status) => {
                self.require_ok(status)?;
                self.call = None;
                let response = self.held_response.take();
                let response = response.ok_or_else(|| wrong_shape("sent no response"))?;
                Ok(Some([judge(&response, grpc)?, Event::Written]))
            }
        }
    }

    fn require_ok(&self, status: Result<(), RpcStatus>) -> Result<(), End> {
        status.map_err(|status| cause::of_status(&status, self.is_going_away))
    }
}

fn judge(response: &[u8], grpc: &Grpc) -> Result<Event, End> {
    grpc.definition.response.verdict(response).map(Event::Response).map_err(End::Failed)
}
