//! The operator's commands, a module each.

mod check;
mod demo;
mod probe;
mod sink;
mod status;
mod terminal;
mod usage;
