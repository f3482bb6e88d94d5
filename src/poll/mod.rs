//! The scheduler thread and the worker pool: they run the `schedule`'s jobs, and put each
//! device's reply into the ring.

mod pool;
mod ramp;
mod scheduler;
mod state_log;
#[cfg(test)]
mod tests;

pub use scheduler::Poller;
