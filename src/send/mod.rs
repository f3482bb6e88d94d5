//! From the ring to the Core.
//!
//! The `courier` holds the decisions: `feed` moves samples from the ring and the `spool` into the
//! `outbox`, and `delivery` says what to do with the stream. `sender` is the thread round it.

// Decisions, with time as an argument. They reach the ring and the spool's mailbox, and no further.
mod batch;
mod courier;
mod delivery;
mod event;
mod feed;
mod outage;
mod outbox;

// Threads, sockets and files.
mod sender;
mod spool;
mod stream;

#[cfg(test)]
mod tests;

pub use courier::Courier;
#[cfg(test)]
pub use event::{Action, End, Event};
pub use sender::Sender;
pub use spool::{Keeper, SPOOL_MEMORY_BYTES, Spool, spool_record_len};
pub use stream::{Probed, probe_core};
