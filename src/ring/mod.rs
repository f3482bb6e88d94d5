//! The bounded queue between the workers and the sender: its lock, and when it wakes whom.

mod queue;
#[cfg(test)]
mod tests;

use std::sync::Mutex;
use std::time::Instant;

use crate::config::Backpressure;
use crate::message::Sample;
use crate::status::RingStatus;
use crate::threads::{Wakeup, lock};
pub use queue::Marks;
use queue::{Counts, Queue};

/// Waking the sender costs as much as a poll, so it is woken for many samples at once. This much
/// is still in the processor's cache when it comes.
const WAKE_BYTES: usize = 256 * 1024;

pub struct Ring {
    state: Mutex<State>,
    /// Woken when enough samples have come.
    pub sender: Wakeup,
    /// Woken when held polls may start.
    pub scheduler: Wakeup,
}

struct State {
    queue: Queue,
    /// The sender has no timer that would find the next sample in time.
    wake_at_first: bool,
    /// Whether polls were held at any time since the scheduler last asked.
    was_holding: bool,
    high_water: usize,
}

impl Ring {
    pub fn new(capacity: usize, backpressure: Backpressure) -> Self {
        let queue = Queue::new(Marks::new(capacity, backpressure));
        let state = State { queue, wake_at_first: false, was_holding: false, high_water: 0 };
        Self { state: Mutex::new(state), sender: Wakeup::default(), scheduler: Wakeup::default() }
    }

    pub fn marks(&self) -> Marks {
        lock(&self.state).queue.marks
    }

    pub fn push(&self, sample: Sample) {
        let is_worth_waking =
            |queue: &Queue| queue.len() * 4 >= queue.marks.warn || queue.body_bytes >= WAKE_BYTES;
        let mut state = lock(&self.state);
        let was_woken = is_worth_waking(&state.queue);
        state.queue.push(sample);
        state.high_water = state.high_water.max(state.queue.len());
        state.was_holding |= state.queue.is_holding();
        let wakes =
            std::mem::take(&mut state.wake_at_first) || !was_woken && is_worth_waking(&state.queue);
        drop(state);
        if wakes {
            self.sender.wake();
        }
    }

    pub fn pop(&self) -> Option<Sample> {
        let mut state = lock(&self.state);
        let was_holding = state.queue.is_holding();
        let sample = state.queue.pop();
        let is_released = was_holding && !state.queue.is_holding();
        drop(state);
        if is_released {
            self.scheduler.wake();
        }
        sample
    }

    /// When the oldest sample was fetched. If there is none, the next one wakes the sender.
    pub fn oldest_or_wake(&self) -> Option<Instant> {
        let mut state = lock(&self.state);
        let oldest = state.queue.counts().oldest;
        state.wake_at_first = oldest.is_none();
        oldest
    }

    pub fn is_holding(&self) -> bool {
        lock(&self.state).queue.is_holding()
    }

    /// Whether polls were held at any time since the last call.
    pub fn take_was_holding(&self) -> bool {
        let mut state = lock(&self.state);
        let is_holding = state.queue.is_holding();
        std::mem::replace(&mut state.was_holding, is_holding)
    }

    /// The highest fill since the last call.
    pub fn take_high_water(&self) -> usize {
        let mut state = lock(&self.state);
        let fill = state.queue.len();
        std::mem::replace(&mut state.high_water, fill)
    }

    /// Ends collection, and lets in every sample that waits for room.
    pub fn close(&self) {
        lock(&self.state).queue.is_closed = true;
        self.sender.wake();
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.state).queue.is_closed
    }

    /// Whether the last sample has been taken.
    pub fn is_finished(&self) -> bool {
        let queue = &lock(&self.state).queue;
        queue.is_closed && queue.len() == 0
    }

    pub fn counts(&self) -> Counts {
        lock(&self.state).queue.counts()
    }

    pub fn status(&self) -> RingStatus {
        lock(&self.state).queue.status()
    }
}
