//! HSP, the HTTP Sender Plugin: polls devices over HTTP and streams their replies to the Core.
//!
//! A sample travels one way: `poll` fetches it from a `device`, it passes through the `ring` into
//! the `backlog`, and `send` keeps it there until the Core has acknowledged it.
//!
//! Imports run down the list below and never back. `docs/architecture.md` has the threads, locks
//! and invariants.

// Commands and wiring.
mod cli;

mod stand_in;

mod service;

// The three sides, which do not know each other.
mod health;
mod poll;
mod send;

mod backlog;

// Where they meet.
mod device;
mod ring;
mod schedule;
mod status;

mod config;

// Formats.
mod message;
mod wire;

// Plumbing.
mod logging;
mod threads;

mod os;
mod text;

#[cfg(test)]
mod simulation;
#[cfg(test)]
mod testing;

pub use cli::run;
