//! The operator's commands, a module each.

mod check;
mod demo;
mod monitoring;
mod probe;
mod reload;
mod sink;
mod spool;
mod status;
mod terminal;
mod usage;
