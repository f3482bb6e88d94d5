//! The ring's samples and its rules, with no lock.

use std::collections::VecDeque;
use std::time::Instant;

use crate::config::Backpressure;
use crate::message::Sample;
use crate::status::RingStatus;

const WARNING_MARGIN_PERCENT: usize = 10;

/// Fill levels, in samples.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub capacity: usize,
    /// Polls are held from here on. `None` if backpressure is off.
    pub hold: Option<usize>,
    pub warn: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Counts {
    pub collected: u64,
    pub dropped: u64,
    pub pending: u64,
    /// When the oldest sample was fetched.
    pub oldest: Option<Instant>,
}

pub struct Queue {
    pub marks: Marks,
    /// The ring, followed by the samples that wait for room. No poll starts while any waits, so
    /// there is at most one of those per worker.
    samples: VecDeque<Sample>,
    pub body_bytes: usize,
    pub is_closed: bool,
    popped: u64,
    dropped: u64,
}

impl Marks {
    pub fn new(capacity: usize, backpressure: Backpressure) -> Self {
        let at = |percent: usize| (capacity * percent).div_ceil(100).max(1);
        let threshold = backpressure.threshold_percent;
        let warn = at(threshold.saturating_sub(WARNING_MARGIN_PERCENT));
        Self { capacity, hold: backpressure.enabled.then(|| at(threshold)), warn }
    }
}

impl Queue {
    pub fn new(marks: Marks) -> Self {
        Self {
            marks,
            samples: VecDeque::new(),
            body_bytes: 0,
            is_closed: false,
            popped: 0,
            dropped: 0,
        }
    }

    /// In a full ring the sample waits for room or, with backpressure off, displaces the oldest.
    /// A closed ring ignores it: its poll was abandoned.
    pub fn push(&mut self, sample: Sample) {
        if self.is_closed {
            return;
        }
        if self.marks.hold.is_none() && self.samples.len() == self.marks.capacity {
            self.pop();
            self.dropped += 1;
        }
        self.body_bytes += sample.body.len();
        self.samples.push_back(sample);
    }

    pub fn pop(&mut self) -> Option<Sample> {
        let sample = self.samples.pop_front()?;
        self.body_bytes -= sample.body.len();
        self.popped += 1;
        Some(sample)
    }

    /// Without the samples that wait for room. Closing lets them in.
    pub fn len(&self) -> usize {
        if self.is_closed {
            self.samples.len()
        } else {
            self.samples.len().min(self.marks.capacity)
        }
    }

    pub fn is_holding(&self) -> bool {
        self.marks.hold.is_some_and(|hold| self.samples.len() >= hold)
    }

    pub fn counts(&self) -> Counts {
        let (pending, oldest) = (self.len() as u64, self.samples.front());
        let oldest = oldest.map(|sample| sample.completed);
        Counts { collected: self.popped + pending, dropped: self.dropped, pending, oldest }
    }

    pub fn status(&self) -> RingStatus {
        RingStatus {
            messages: self.len(),
            capacity: self.marks.capacity,
            backpressure: self.is_holding(),
            waiting_for_room: self.samples.len() - self.len(),
        }
    }
}
