//! How large a request may be, for a Core, a link or a proxy that takes less than the setting.

use std::time::{Duration, Instant};

/// A request is sent at its full size this often more before it is halved.
const FAILURES_AT_FULL_SIZE: u32 = 2;
/// A test of a larger size can cost a stream, so it is rare.
const RETEST_AFTER: Duration = Duration::from_secs(15 * 60);

/// Sizes are those of the JSON array.
pub struct RequestSize {
    max: usize,
    limit: usize,
    failures_in_a_row: u32,
    last_halved: Option<Halved>,
    /// A limit that has shown itself twice, and when to test it again.
    standing: Option<(usize, Instant)>,
}

#[derive(Clone, Copy)]
struct Halved {
    from: usize,
    at: Instant,
    /// A smaller request has succeeded since.
    has_helped: bool,
}

/// What a failure has done to the size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    None,
    Halved,
    /// It stays at this many bytes, which is news.
    Standing(usize),
}

impl RequestSize {
    pub fn new(max: usize) -> Self {
        Self { max, limit: max, failures_in_a_row: 0, last_halved: None, standing: None }
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    /// Whether it has stopped growing back, so that several requests can be under way.
    pub fn is_steady(&self, now: Instant) -> bool {
        self.limit >= self.ceiling(now)
    }

    /// A request of several messages has failed. `at_once` is for a refusal that costs no stream.
    pub fn failed(&mut self, bytes: usize, at_once: bool, now: Instant) -> Change {
        self.failures_in_a_row += 1;
        let worked = |halved: Halved| {
            (halved.has_helped && now < halved.at + RETEST_AFTER).then_some(halved.from / 2)
        };
        let known = self.standing.map(|(limit, _)| limit);
        let fails_again = |limit: &usize| bytes > *limit;
        if let Some(limit) =
            self.last_halved.and_then(worked).filter(fails_again).or(known.filter(fails_again))
        {
            (self.limit, self.standing, self.last_halved) =
                (limit, Some((limit, now + RETEST_AFTER)), None);
            if known == Some(limit) { Change::Halved } else { Change::Standing(limit) }
        } else if at_once || self.failures_in_a_row > FAILURES_AT_FULL_SIZE {
            self.limit = bytes / 2;
            self.last_halved = Some(Halved { from: bytes, at: now, has_helped: false });
            Change::Halved
        } else {
            Change::None
        }
    }

    pub fn succeeded(&mut self, bytes: usize) {
        self.failures_in_a_row = 0;
        // Requests hold whole messages, so two of "the same" size differ a little.
        self.last_halved.take_if(|halved| bytes + bytes / 8 >= halved.from);
        self.last_halved.iter_mut().for_each(|halved| halved.has_helped = true);
    }

    /// Doubles it back. Returns true if a request of `bytes` has shown a standing limit to be gone.
    pub fn grow(&mut self, bytes: usize, now: Instant) -> bool {
        let is_gone =
            self.standing.take_if(|(limit, retest)| *retest <= now && bytes > *limit + *limit / 2);
        self.limit = (self.limit.max(bytes) * 2).min(self.ceiling(now));
        is_gone.is_some()
    }

    /// One sample was the cause, and not the size.
    pub fn is_not_the_cause(&mut self) {
        self.last_halved = None;
    }

    fn ceiling(&self, now: Instant) -> usize {
        self.standing.filter(|(_, retest)| now < *retest).map_or(self.max, |(limit, _)| limit)
    }
}
