//! Drives the real `hsp` executable over real sockets, as a black box.
//!
//! Every test has its own directory and loopback addresses, waits on conditions, and asserts
//! only bounds that a slow machine cannot break.

mod support;

mod commands;
mod config_files;
mod config_refusals;
mod connections;
mod core_faults;
mod health;
mod health_clients;
mod https;
mod interface;
mod logging;
mod process;
mod reload;
mod replies;
mod ring;
mod schedule;
mod spool;
mod spool_faults;
mod stop;
mod stream;
mod structure;
mod systemd;
mod traceability;
