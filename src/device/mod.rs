//! One GET: the device's name, its connection, and the head and body of its reply.

mod connection;
mod fetch;
mod reply;
#[cfg(test)]
mod tests;
mod timeout;
mod transport;

pub use connection::Connection;
pub use fetch::Fetcher;
