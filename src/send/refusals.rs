//! Finds the sample that makes the Core refuse a request.
//!
//! The request is halved until one sample is refused alone. After its second refusal, later samples
//! are sent ahead of it, one at a time. If the Core accepts one of those and still refuses the first,
//! the fault is in that sample. If it accepts none, the fault is in the Core.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::backlog::Backlog;

const REFUSALS_ALONE: u8 = 2;
/// How many of the oldest samples are tried alone.
const MAX_SUSPECTS: usize = 32;
/// Then this many later ones, on each stream: a long run of old ones may all be bad.
const LATER_PER_STREAM: u64 = 4;

/// What the next request is to hold.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plan {
    /// Nothing has been refused.
    Flow,
    /// At most this many samples from this number on, and nothing behind them before the answer.
    Test { from: u64, messages: u64 },
    /// This stream has shown all that it can, until another sample comes.
    Wait,
}

#[derive(Default)]
pub struct Refusals {
    /// The undelivered samples before this were in a refused request.
    refused_before: u64,
    halves: bool,
    /// The samples that were refused alone.
    suspects: BTreeMap<u64, Suspect>,
    /// The oldest has only just been refused, so another may go ahead of it.
    may_go_ahead: bool,
    /// What the current stream has refused.
    has_refused_oldest: bool,
    later_refused: u64,
    /// How many later samples all streams have refused.
    later_tried: u32,
}

#[derive(Clone, Copy, Default)]
struct Suspect {
    refusals: u8,
    another_was_accepted: bool,
}

/// What a refusal has shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Nothing,
    /// This sample holds up the rest.
    Blocks(u64),
    /// The Core refuses this sample, and takes others.
    SetAside(u64),
}

impl Refusals {
    pub fn plan(&mut self, backlog: &Backlog) -> Plan {
        self.suspects.retain(|number, _| backlog.pending_from(*number) == Some(*number));
        let alone = |from| Plan::Test { from, messages: 1 };
        let Some(oldest) = backlog.pending_from(0) else { return Plan::Flow };
        match self.suspects.get(&oldest) {
            None if oldest >= self.refused_before => Plan::Flow,
            None => {
                let messages = (self.refused_before - oldest) >> u8::from(self.halves);
                Plan::Test { from: oldest, messages: messages.max(1) }
            }
            Some(suspect) if suspect.another_was_accepted || suspect.refusals < REFUSALS_ALONE => {
                alone(oldest)
            }
            Some(_) => match self.other(backlog).filter(|_| backlog.can_set_aside()) {
                Some(other) if self.may_go_ahead => alone(other),
                None if self.has_refused_oldest => {
                    // If the Core has recovered by then, the order is kept.
                    self.may_go_ahead = false;
                    Plan::Wait
                }
                _ => alone(oldest),
            },
        }
    }

    /// Whether a refused request is being halved.
    pub fn is_narrowing(&self, oldest: u64) -> bool {
        oldest < self.refused_before
    }

    /// `halves` says whether the request is to be halved, or sent whole once more.
    pub fn refused(&mut self, numbers: &Range<u64>, oldest: u64, halves: bool) -> Finding {
        let is_oldest = numbers.start == oldest;
        if is_oldest {
            self.halves = halves || self.halves && self.is_narrowing(oldest);
            self.refused_before = numbers.end;
        }
        // A request that was under way behind a refused one will be refused again in its turn.
        let is_test = is_oldest || self.may_go_ahead;
        if numbers.end - numbers.start > 1 || !is_test {
            return Finding::Nothing;
        }
        if !is_oldest
            && self.suspects.len() >= MAX_SUSPECTS
            && !self.suspects.contains_key(&numbers.start)
        {
            self.later_refused += 1;
            self.later_tried = self.later_tried.wrapping_add(1);
            return Finding::Nothing;
        }
        let suspect = self.suspects.entry(numbers.start).or_default();
        suspect.refusals = REFUSALS_ALONE.min(suspect.refusals + 1);
        if std::mem::take(&mut suspect.another_was_accepted) {
            (self.may_go_ahead, self.has_refused_oldest) = (false, false);
            Finding::SetAside(numbers.start)
        } else if is_oldest && suspect.refusals == REFUSALS_ALONE {
            (self.may_go_ahead, self.has_refused_oldest) = (true, true);
            Finding::Blocks(oldest)
        } else {
            Finding::Nothing
        }
    }

    pub fn accepted(&mut self, numbers: &Range<u64>, oldest: u64) {
        self.may_go_ahead = false;
        // If a suspect is accepted after all, the Core's refusals were not about single samples.
        self.suspects
            .retain(|_, suspect| suspect.refusals == REFUSALS_ALONE && numbers.start != oldest);
        self.suspects.values_mut().for_each(|suspect| suspect.another_was_accepted = true);
    }

    /// A new stream starts with the oldest sample, unless that has just ended the last one.
    pub fn stream_has_ended(&mut self, by_refusing_the_oldest: bool) {
        self.may_go_ahead &= by_refusing_the_oldest;
        (self.has_refused_oldest, self.later_refused) = (false, 0);
    }

    /// The sample to send ahead of the oldest.
    fn other(&self, backlog: &Backlog) -> Option<u64> {
        let (last, suspect) = self.suspects.last_key_value()?;
        if suspect.refusals < REFUSALS_ALONE {
            return Some(*last);
        }
        if self.suspects.len() < MAX_SUSPECTS {
            return backlog.pending_from(last + 1);
        }
        // The newest, and every other time one at 1/2, 1/4, 3/4, 1/8 ... of the way back.
        let fraction = if self.later_tried.is_multiple_of(2) {
            0
        } else {
            (self.later_tried / 2 + 1).reverse_bits()
        };
        let (first, end) = (last + 1, backlog.numbers().end);
        let back = (u128::from(end - first) * u128::from(fraction)) >> u32::BITS;
        let later = backlog.pending_from((end - 1 - back as u64).max(first));
        later.or(backlog.pending_from(first)).filter(|_| self.later_refused < LATER_PER_STREAM)
    }
}
