//! What passes between the sender's decisions and the stream.

use crate::wire::{Encoded, Verdict};

/// What the stream is told to do.
#[derive(Debug)]
pub enum Action {
    Open,
    Send(Encoded),
    HalfClose,
    Close,
}

/// What has happened on the stream.
#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Connected. A request can be sent.
    Up,
    /// The last request is written, and another can be sent. With one call per request, this
    /// comes after that call's `Response`, when the call has ended.
    Written,
    /// In order. Every response that came ahead of an error status is reported before `Ended`.
    Response(Verdict),
    /// The Core asks for a new connection, and the open stream runs on. After `HalfClose`, the
    /// outstanding responses follow, and then `Ended`.
    GoAway,
    Ended(End),
}

/// How a stream ended. Each text is the cause, then "; " and the setting to look at.
#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Ok,
    /// The Core sent an error status or reset the stream. That may be about the request.
    Refused(String),
    /// Anything that says nothing about one sample: UNAVAILABLE, a timeout, a lost connection, a
    /// missing method, an unreadable response.
    Failed(String),
}
