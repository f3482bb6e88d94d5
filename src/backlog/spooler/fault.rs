//! How the disk is doing: calls that failed, and calls that take too long.

use std::io;
use std::time::{Duration, Instant};

use crate::text;

const RETRY_AFTER: Duration = Duration::from_millis(500);
/// Health shows a slow call for this long after it has ended.
const SLOW_SHOWS_FOR: Duration = Duration::from_secs(5);

/// The failures of one kind of call, since it last succeeded.
#[derive(Default)]
pub struct Fault {
    pub cause: Option<String>,
    pub in_a_row: u32,
    pub retry: Option<Instant>,
}

impl Fault {
    pub fn allows(&self, now: Instant) -> bool {
        self.retry.is_none_or(|retry| retry <= now)
    }

    pub fn record<T>(&mut self, result: io::Result<T>, now: Instant) -> Option<T> {
        *self = result.as_ref().err().map_or_else(Self::default, |error| Self {
            cause: Some(text::cause(error)),
            in_a_row: self.in_a_row.saturating_add(1),
            retry: Some(now + RETRY_AFTER),
        });
        result.ok()
    }
}

/// The job that one thread of the spool is running, and what it is for.
pub struct Slot<T> {
    running: Option<(T, Instant)>,
    pub slow_after: Duration,
    slow_until: Option<Instant>,
}

impl<T> Slot<T> {
    pub fn new(slow_after: Duration) -> Self {
        Self { running: None, slow_after, slow_until: None }
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_none()
    }

    pub fn start(&mut self, task: T, now: Instant) {
        self.running = Some((task, now));
    }

    pub fn finish(&mut self, now: Instant) -> T {
        if self.is_stuck(now) {
            self.slow_until = Some(now + SLOW_SHOWS_FOR);
        }
        self.running.take().expect("only a job that was started ends").0
    }

    pub fn is_stuck(&self, now: Instant) -> bool {
        self.running.as_ref().is_some_and(|(_, since)| *since + self.slow_after <= now)
    }

    pub fn is_slow(&self, now: Instant) -> bool {
        self.is_stuck(now) || self.slow_until.is_some_and(|until| now < until)
    }
}
