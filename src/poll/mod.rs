//! From the device to the ring.
//!
//! `schedule` decides what is due and `scheduler` is the thread round it. The workers of `pool`
//! take its jobs from a queue and `fetch` them.

// Decisions, with time as an argument.
mod backoff;
mod digest;
mod grid;
mod history;
mod patience;
mod ramp;
mod schedule;
mod skips;
mod turns;

// Threads and sockets.
mod connection;
mod fetch;
mod pool;
mod reply;
mod scheduler;
mod transport;

#[cfg(test)]
mod tests;

pub use connection::Connection;
pub use fetch::Fetcher;
#[cfg(test)]
pub use schedule::{Job, Schedule};
pub use scheduler::Poller;
pub use skips::Gap;
