//! One device's endpoints take turns, in the order they fell due.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The index of an endpoint in the schedule.
pub type EndpointId = usize;

#[derive(Default)]
pub struct Turns {
    /// The endpoint whose poll is queued or under way.
    pub current: Option<EndpointId>,
    waiting: VecDeque<(EndpointId, Instant)>,
    /// The earliest that a limit shared by the device's endpoints allows the next turn.
    not_before: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub enum Turn {
    Go(EndpointId),
    WaitUntil(Instant),
    Nobody,
}

impl Turns {
    pub fn join(&mut self, endpoint: EndpointId, due: Instant) {
        self.waiting.push_back((endpoint, due));
    }

    pub fn retain(&mut self, stays: impl Fn(EndpointId) -> bool) {
        self.waiting.retain(|(endpoint, _)| stays(*endpoint));
    }

    /// Gives the device to the next endpoint if it is free. Turns fall due `spacing` apart.
    pub fn next(&mut self, now: Instant, spacing: Duration) -> Turn {
        let (None, Some(&(endpoint, due))) = (self.current, self.waiting.front()) else {
            return Turn::Nobody;
        };
        let due = self.not_before.map_or(due, |earliest| earliest.max(due));
        if now < due {
            return Turn::WaitUntil(due);
        }
        self.waiting.pop_front();
        self.current = Some(endpoint);
        self.not_before = Some(due + spacing);
        Turn::Go(endpoint)
    }

    /// A late start keeps the next turn half the spacing away, so that turns never bunch up.
    pub fn started(&mut self, now: Instant, spacing: Duration) {
        self.not_before = self.not_before.max(Some(now + spacing / 2));
    }
}
