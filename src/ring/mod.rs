//! The bounded queue between the workers and the sender. The books share its lock, so that every
//! snapshot of them balances.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::Instant;

use crate::config::Backpressure;
use crate::message::Sample;
use crate::status::{Books, RingStatus};
use crate::threads::{Bell, lock};

/// Waking the sender costs as much as a poll, so it is woken for many samples at once. This much
/// is still in the processor's cache when it comes.
const WAKE_BYTES: usize = 256 * 1024;
const WARNING_MARGIN_PERCENT: usize = 10;

pub struct Ring {
    marks: Marks,
    state: Mutex<State>,
    /// Woken when there are samples worth its while.
    pub sender: Bell,
    /// Woken when held polls may start.
    pub scheduler: Bell,
}

/// Fill levels, in samples.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub capacity: usize,
    /// Polls are held from here on. `None` if backpressure is off.
    pub hold: Option<usize>,
    pub warn: usize,
    wake: usize,
}

/// The sender is woken each time that this rises.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Pressure {
    Low,
    /// Enough has come to be worth the sender's while.
    Crowded,
    /// At the warning mark.
    High,
}

#[derive(Default)]
struct State {
    /// The ring, followed by the samples that wait for room. No poll starts while any waits, so
    /// those are at most one a worker.
    samples: VecDeque<Sample>,
    body_bytes: usize,
    closed: bool,
    wake_at_first: bool,
    /// Whether polls were held at any time since the scheduler last asked.
    was_holding: bool,
    high_water: usize,
    with_sender: u64,
    collected: u64,
    restored: u64,
    delivered: u64,
    dropped: u64,
}

/// What the sender has done since it last settled.
#[derive(Debug, Default, PartialEq)]
pub struct Settlement {
    pub restored: u64,
    pub delivered: u64,
    pub dropped: u64,
}

impl Marks {
    pub fn new(capacity: usize, backpressure: Backpressure) -> Self {
        let at = |percent: usize| (capacity * percent).div_ceil(100).max(1);
        let threshold = backpressure.threshold_percent;
        let warn = at(threshold.saturating_sub(WARNING_MARGIN_PERCENT));
        let hold = backpressure.enabled.then(|| at(threshold));
        Self { capacity, hold, warn, wake: warn.div_ceil(4) }
    }
}

impl Ring {
    pub fn new(capacity: usize, backpressure: Backpressure) -> Self {
        let marks = Marks::new(capacity, backpressure);
        Self { marks, state: Mutex::default(), sender: Bell::default(), scheduler: Bell::default() }
    }

    pub fn marks(&self) -> Marks {
        self.marks
    }

    /// Adds a sample. In a full ring it waits for room or, with backpressure off, displaces the
    /// oldest. A closed ring ignores it: its poll was abandoned.
    pub fn push(&self, sample: Sample) {
        let mut state = lock(&self.state);
        if state.closed {
            return;
        }
        let pressure_before = self.pressure_of(&state);
        if self.marks.hold.is_none() && state.samples.len() == self.marks.capacity {
            state.pop();
            state.dropped += 1;
        }
        if state.samples.len() < self.marks.capacity {
            state.collected += 1;
        }
        state.body_bytes += sample.body.len();
        state.samples.push_back(sample);
        state.high_water = state.high_water.max(state.samples.len());
        state.was_holding |= self.holding(&state);

        let has_risen = self.pressure_of(&state) > pressure_before;
        let wakes = std::mem::take(&mut state.wake_at_first) || has_risen;
        drop(state);
        if wakes {
            self.sender.wake();
        }
    }

    /// Hands the oldest sample to the sender, if `wanted` says so.
    pub fn pop_if(&self, wanted: impl FnOnce(&Sample) -> bool) -> Option<Sample> {
        let mut state = lock(&self.state);
        if !wanted(state.samples.front()?) {
            return None;
        }
        let was_holding = self.holding(&state);
        if self.waiting(&state) > 0 {
            state.collected += 1;
        }
        state.with_sender += 1;
        let sample = state.pop();
        let released = was_holding && !self.holding(&state);
        drop(state);
        if released {
            self.scheduler.wake();
        }
        sample
    }

    /// Books what the sender did. `held` is its own count of the samples that it still has.
    pub fn settle(&self, settlement: Settlement, held: u64) {
        let mut state = lock(&self.state);
        state.restored += settlement.restored;
        state.delivered += settlement.delivered;
        state.dropped += settlement.dropped;
        state.with_sender = held;
    }

    /// When the oldest sample was complete. If there is none, the next one wakes the sender.
    pub fn oldest_or_wake(&self) -> Option<Instant> {
        let mut state = lock(&self.state);
        state.wake_at_first = state.samples.is_empty();
        state.samples.front().map(|sample| sample.completed)
    }

    pub fn oldest(&self) -> Option<Instant> {
        lock(&self.state).samples.front().map(|sample| sample.completed)
    }

    pub fn pressure(&self) -> Pressure {
        self.pressure_of(&lock(&self.state))
    }

    pub fn is_holding(&self) -> bool {
        self.holding(&lock(&self.state))
    }

    /// Whether polls were held at any time since the last call.
    pub fn take_was_holding(&self) -> bool {
        let mut state = lock(&self.state);
        let holding = self.holding(&state);
        std::mem::replace(&mut state.was_holding, holding)
    }

    /// The highest fill since the last call.
    pub fn take_high_water(&self) -> usize {
        let mut state = lock(&self.state);
        let fill = state.samples.len();
        std::mem::replace(&mut state.high_water, fill).min(self.marks.capacity)
    }

    /// Ends collection, and lets in every sample that waits for room.
    pub fn close(&self) {
        let mut state = lock(&self.state);
        state.collected += self.waiting(&state) as u64;
        state.closed = true;
        drop(state);
        self.sender.wake();
    }

    /// Whether the last sample has been taken.
    pub fn is_finished(&self) -> bool {
        let state = lock(&self.state);
        state.closed && state.samples.is_empty()
    }

    pub fn status(&self) -> (Books, RingStatus) {
        let state = lock(&self.state);
        let waiting_for_room = self.waiting(&state);
        let messages = state.samples.len() - waiting_for_room;
        let State { collected, restored, delivered, dropped, .. } = *state;
        let pending = messages as u64 + state.with_sender;
        let (capacity, backpressure) = (self.marks.capacity, self.holding(&state));
        (
            Books { collected, restored, delivered, pending, dropped },
            RingStatus { messages, capacity, backpressure, waiting_for_room },
        )
    }

    fn holding(&self, state: &State) -> bool {
        self.marks.hold.is_some_and(|hold| state.samples.len() >= hold)
    }

    fn pressure_of(&self, state: &State) -> Pressure {
        match state.samples.len() {
            len if len >= self.marks.warn => Pressure::High,
            len if len >= self.marks.wake || state.body_bytes >= WAKE_BYTES => Pressure::Crowded,
            _ => Pressure::Low,
        }
    }

    fn waiting(&self, state: &State) -> usize {
        if state.closed { 0 } else { state.samples.len().saturating_sub(self.marks.capacity) }
    }
}

impl State {
    fn pop(&mut self) -> Option<Sample> {
        self.samples.pop_front().inspect(|sample| self.body_bytes -= sample.body.len())
    }
}
