//! One gRPC call, of any shape: on the wire, a unary call is a stream of one request.

use std::task::{Context, Poll};

use futures_util::{SinkExt, StreamExt};
use grpcio::{
    CallOption, Channel, Client, ClientDuplexReceiver, ClientDuplexSender, GrpcSlice, Marshaller,
    MethodType, RpcStatus, RpcStatusCode, WriteFlags,
};

use crate::os;
use crate::wire::{self, Encoded};

pub type Method = grpcio::Method<Encoded, Vec<u8>>;

/// Call it once per name: gRPC needs a name that is never freed.
pub fn method(name: &str) -> Method {
    let lend = |request: &Encoded, slice: &mut GrpcSlice| {
        *slice = os::lend_to_grpc(request.buffer.clone(), request.range.clone());
        Ok(())
    };
    let never_read = |_| Err(grpcio::Error::Codec("a client reads no requests".into()));
    Method {
        ty: MethodType::Duplex,
        name: name.to_owned().leak(),
        req_mar: Marshaller { ser: lend, de: never_read },
        resp_mar: wire::RAW_BYTES,
    }
}

pub enum Progress {
    Written,
    Response(Vec<u8>),
    /// The call is not to be polled again.
    Ended(Result<(), RpcStatus>),
}

/// Dropping it cancels the call, unless that has ended.
pub struct Call {
    sink: ClientDuplexSender<Encoded>,
    receiver: ClientDuplexReceiver<Vec<u8>>,
    sending: Sending,
    wants_half_close: bool,
    /// grpcio reports an error status ahead of the last response. It waits here for that.
    error: Option<RpcStatus>,
}

#[derive(Clone, Copy, PartialEq)]
enum Sending {
    Idle,
    Writing,
    HalfClosed,
    /// Polling the sink again could panic. The receiver will say how the call ended.
    Broken,
}

impl Call {
    pub fn start(channel: &Channel, method: &Method) -> grpcio::Result<Self> {
        let client = Client::new(channel.clone());
        let (sink, receiver) = client.duplex_streaming(method, CallOption::default())?;
        Ok(Self { sink, receiver, sending: Sending::Idle, wants_half_close: false, error: None })
    }

    pub fn send(&mut self, request: Encoded) {
        if self.sending == Sending::Idle {
            let started = self.sink.start_send_unpin((request, WriteFlags::default()));
            self.sending = if started.is_ok() { Sending::Writing } else { Sending::Broken };
        }
    }

    /// Takes effect in [`Self::poll`], once the last request is written.
    pub fn half_close(&mut self) {
        self.wants_half_close = true;
    }

    /// Whether every request was written, and the half-close followed while the call was open.
    pub fn is_half_closed(&self) -> bool {
        self.sending == Sending::HalfClosed
    }

    pub fn poll(&mut self, context: &mut Context) -> Option<Progress> {
        if self.poll_sink(context) {
            return Some(Progress::Written);
        }
        loop {
            match self.receiver.poll_next_unpin(context) {
                Poll::Pending => return None,
                Poll::Ready(Some(Ok(response))) => return Some(Progress::Response(response)),
                Poll::Ready(Some(Err(grpcio::Error::RpcFailure(status)))) => {
                    self.sending = Sending::Broken;
                    self.error = Some(status);
                }
                Poll::Ready(Some(Err(local))) => {
                    let lost =
                        RpcStatus::with_message(RpcStatusCode::UNAVAILABLE, local.to_string());
                    return Some(Progress::Ended(Err(lost)));
                }
                Poll::Ready(None) => {
                    return Some(Progress::Ended(self.error.take().map_or(Ok(()), Err)));
                }
            }
        }
    }

    /// Returns whether a request has just been written.
    fn poll_sink(&mut self, context: &mut Context) -> bool {
        match self.sending {
            Sending::Writing => {
                let Poll::Ready(written) = self.sink.poll_ready_unpin(context) else {
                    return false;
                };
                self.sending = if written.is_ok() { Sending::Idle } else { Sending::Broken };
                return written.is_ok();
            }
            Sending::Idle if self.wants_half_close => {
                // With nothing to write, a flush only tests whether the call is still open.
                let is_open = matches!(self.sink.poll_flush_unpin(context), Poll::Ready(Ok(())));
                self.sending = if is_open { Sending::HalfClosed } else { Sending::Broken };
                // The first poll sends it, and the call's status tells the rest.
                let _ = is_open.then(|| self.sink.poll_close_unpin(context));
            }
            _ => {}
        }
        false
    }
}
