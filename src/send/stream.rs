//! One gRPC stream on a connection of its own, polled with no runtime.

use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::{SinkExt, StreamExt};
use grpcio::{
    CallOption, Channel, ChannelBuilder, Client, ClientDuplexReceiver, ClientDuplexSender,
    ConnectivityState, EnvBuilder, Environment, Method, RpcStatusCode, WriteFlags,
};

use super::event::{End, Event};
use crate::config::Grpc;
use crate::wire::{self, Encoded, TransferResponse, Verdict};
use crate::{text, threads};

/// Default servers cut off a client that pings more often than every 5 minutes.
const KEEPALIVE: Duration = Duration::from_secs(360);
const KEEPALIVE_TIMEOUT: Duration = Duration::from_secs(20);
/// Nothing wakes us when a channel becomes ready.
const CONNECTING_LOOK: Duration = Duration::from_millis(10);
/// How long a probe gives the Core to say that it lacks the method.
const PROBE_WAIT: Duration = Duration::from_secs(2);

/// gRPC's threads: one completion queue for the whole process.
fn environment() -> Arc<Environment> {
    static ENVIRONMENT: LazyLock<Arc<Environment>> = LazyLock::new(|| {
        Arc::new(EnvBuilder::new().cq_count(1).name_prefix("grpc-events").build())
    });
    ENVIRONMENT.clone()
}

/// Where streams go.
pub struct Route {
    target: String,
    method: Method<Encoded, TransferResponse>,
    accepted_codes: Vec<i32>,
}

pub struct Stream {
    sink: ClientDuplexSender<Encoded>,
    receiver: ClientDuplexReceiver<TransferResponse>,
    channel: Channel,
    step: Step,
    accepted_codes: Vec<i32>,
    is_going_away: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Connecting,
    Idle,
    Writing,
    HalfClosing,
    /// The sink is not to be touched again. The receiver will say how the stream ended.
    Draining,
    Ended,
}

impl Route {
    pub fn new(grpc: &Grpc) -> Self {
        let method = wire::client_method(grpc.method.clone().leak());
        Self {
            target: format!("dns:///{}", grpc.server),
            method,
            accepted_codes: grpc.accepted_codes.clone(),
        }
    }

    pub fn open(&self) -> Result<Stream, String> {
        // A shared subchannel would bring its own reconnect delay, which grows to 120 s.
        let channel = ChannelBuilder::new(environment())
            .use_local_subchannel_pool(true)
            .enable_retry(false)
            .enable_http_proxy(false)
            .keepalive_time(KEEPALIVE)
            .keepalive_timeout(KEEPALIVE_TIMEOUT)
            .connect(&self.target);
        let call =
            Client::new(channel.clone()).duplex_streaming(&self.method, CallOption::default());
        let (sink, receiver) = call.map_err(cause)?;
        Ok(Stream {
            sink,
            receiver,
            channel,
            step: Step::Connecting,
            accepted_codes: self.accepted_codes.clone(),
            is_going_away: false,
        })
    }
}

impl Stream {
    /// The next event, if one is there. Otherwise the context's waker is woken when one comes.
    pub fn poll(&mut self, context: &mut Context) -> Option<Event> {
        let written = match self.step {
            Step::Ended => return None,
            Step::Connecting if self.is_ready() => {
                self.step = Step::Idle;
                return Some(Event::Up);
            }
            Step::Writing => self.sink.poll_flush_unpin(context),
            Step::HalfClosing => self.sink.poll_close_unpin(context),
            Step::Connecting | Step::Idle | Step::Draining => Poll::Pending,
        };
        match (written, self.step) {
            (Poll::Ready(Ok(())), Step::Writing) => {
                self.step = Step::Idle;
                return Some(Event::Written);
            }
            (Poll::Ready(_), _) => self.step = Step::Draining,
            (Poll::Pending, _) => {}
        }
        let ending = match self.receiver.poll_next_unpin(context) {
            Poll::Pending if self.step == Step::Connecting || self.is_ready() => return None,
            Poll::Pending => {
                return (!std::mem::replace(&mut self.is_going_away, true))
                    .then_some(Event::GoAway);
            }
            Poll::Ready(Some(Ok(response))) => {
                let code = response.response_code;
                return Some(Event::Response(if self.accepted_codes.contains(&code) {
                    Verdict::Accepted
                } else {
                    Verdict::Refused(format!("code {code}"))
                }));
            }
            Poll::Ready(Some(Err(error))) if is_refusal(&error) => End::Refused(cause(error)),
            Poll::Ready(Some(Err(error))) => End::Failed(cause(error)),
            Poll::Ready(None) => End::Ok,
        };
        self.step = Step::Ended;
        Some(Event::Ended(ending))
    }

    pub fn send(&mut self, request: Encoded) {
        if self.step == Step::Idle {
            let started = self.sink.start_send_unpin((request, WriteFlags::default()));
            self.step = if started.is_ok() { Step::Writing } else { Step::Draining };
        }
    }

    pub fn half_close(&mut self) {
        if matches!(self.step, Step::Idle | Step::Writing) {
            self.step = Step::HalfClosing;
        }
    }

    /// When to poll again, although nothing has woken the waker.
    pub fn next_poll(&self, now: Instant) -> Option<Instant> {
        (self.step == Step::Connecting).then(|| now + CONNECTING_LOOK)
    }

    /// Response headers prove nothing: many servers send none before the first request.
    fn is_ready(&self) -> bool {
        self.channel.check_connectivity_state(false) == ConnectivityState::GRPC_CHANNEL_READY
    }
}

/// Opens a stream and ends it unused, to learn whether the Core is there and has the method.
pub fn probe_core(grpc: &Grpc) -> Result<(), String> {
    let waker = threads::current_waker();
    let mut stream = Route::new(grpc).open()?;
    let mut deadline = Instant::now() + grpc.timeout;
    loop {
        let now = Instant::now();
        match stream.poll(&mut Context::from_waker(&waker)) {
            Some(Event::Up) => {
                stream.half_close();
                deadline = now + PROBE_WAIT;
            }
            Some(Event::Ended(End::Ok)) => return Ok(()),
            Some(Event::Ended(End::Refused(cause) | End::Failed(cause))) => return Err(cause),
            _ if now < deadline => threads::park_until(stream.next_poll(now).or(Some(deadline))),
            _ if stream.step != Step::Connecting => return Ok(()),
            _ => return Err(format!("no connection within {}", text::duration(grpc.timeout))),
        }
    }
}

fn is_refusal(error: &grpcio::Error) -> bool {
    let says_nothing = [
        RpcStatusCode::UNAVAILABLE,
        RpcStatusCode::UNIMPLEMENTED,
        RpcStatusCode::DEADLINE_EXCEEDED,
    ];
    matches!(error, grpcio::Error::RpcFailure(status) if !says_nothing.contains(&status.code()))
}

/// Why a stream ended, and the setting to look at.
fn cause(error: grpcio::Error) -> String {
    let grpcio::Error::RpcFailure(status) = error else {
        return format!("{}; see grpc.method", text::excerpt(&error.to_string()));
    };
    let message = status.message();
    let (words, setting) = match status.code() {
        RpcStatusCode::UNIMPLEMENTED => ("it does not have the method", "grpc.method"),
        RpcStatusCode::RESOURCE_EXHAUSTED => {
            ("it does not take this much", "grpc.max_request_bytes")
        }
        RpcStatusCode::UNAVAILABLE => {
            // gRPC wraps "Connection refused" in a line of its own layers.
            let is_wrapped = message.starts_with("failed to connect");
            let reason = message.rsplit(": ").next().filter(|_| is_wrapped).unwrap_or(message);
            let reason = text::excerpt(reason);
            return format!(
                "it is unavailable ({reason}); check that it runs at grpc.server_address and grpc.server_port"
            );
        }
        _ => ("it failed the stream", "the Core's log"),
    };
    let detail = format!("{} {}", status.code(), text::excerpt(message));
    format!("{words} ({}); see {setting}", detail.trim_end())
}
