//! From the backlog to the Core.
//!
//! `delivery` decides what happens to the stream, and `requests` what is sent on it. `sender` is the
//! thread around them, and `stream` makes the gRPC calls.

// Decisions, with time as an argument.
mod delivery;
mod event;
mod in_flight;
mod outage;
mod refusals;
mod request_size;
mod requests;

// The thread and the socket.
mod sender;
mod stream;

#[cfg(test)]
mod tests;

#[cfg(test)]
pub use delivery::Delivery;
#[cfg(test)]
pub use event::{Action, End, Event};
pub use requests::backlog_settings;
pub use sender::Sender;
#[cfg(test)]
pub use sender::{Idle, SenderIo, run_until_idle};
pub use stream::{Probed, probe_core};
