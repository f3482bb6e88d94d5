//! One GET: the device's name, its connection, TLS, and the head and body of its reply.

mod connection;
mod fetch;
mod names;
mod reply;
mod socket;
#[cfg(test)]
mod tests;
mod timeout;
mod tls;
mod transport;

pub use connection::{Connection, MAX_IDLE};
pub use fetch::{Attempt, Fetcher};
