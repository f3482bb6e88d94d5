//! The scheduler thread and the worker pool: they run the `schedule`'s jobs, and put each
//! device's reply into the ring.

mod output;
mod pool;
mod scheduler;
mod state_log;
#[cfg(test)]
mod tests;
mod wake_policy;

pub use output::Output;
pub use pool::SPARE_THREADS;
pub use scheduler::Poller;
