//! The search for the sample that the Core refuses, request by request.

use std::ops::Range;

use serde_json::json;

use crate::backlog::{Backlog, Limit};
use crate::send::refusals::{Finding, Plan, Refusals};
use crate::simulation::Bench;
use crate::testing::at;

/// Samples are counted from 0 here, whatever their numbers are in the backlog.
struct Search {
    refusals: Refusals,
    backlog: Backlog,
    first: u64,
}

impl Search {
    fn among(samples: usize) -> Self {
        let mut bench = Bench::in_outage(json!({}));
        bench.fetch(samples, 10);
        bench.wait(1.0);
        let backlog = bench.hsp.backlog;
        Self { refusals: Refusals::default(), first: backlog.numbers().start, backlog }
    }

    /// With the first sample refused alone twice.
    fn blocked(samples: usize) -> Self {
        let mut search = Self::among(samples);
        assert_eq!(search.refuse(0..1, false), Finding::Nothing);
        assert_eq!(search.refuse(0..1, false), Finding::Blocks(search.first));
        search
    }

    /// The samples of the next test, if there is one.
    fn next(&mut self) -> Option<Range<u64>> {
        let Plan::Test { from, messages } = self.refusals.plan(&self.backlog) else { return None };
        Some(from - self.first..from - self.first + messages)
    }

    fn refuse(&mut self, samples: Range<u64>, halves: bool) -> Finding {
        let numbers = self.first + samples.start..self.first + samples.end;
        self.refusals.refused(&numbers, self.backlog.numbers().start, halves)
    }

    fn accept(&mut self, samples: Range<u64>) {
        self.backlog.seek(self.first + samples.start);
        let limit = Limit { messages: samples.end - samples.start, bytes: usize::MAX };
        let batch = self.backlog.batch(limit, at(1.0)).unwrap();
        self.refusals.accepted(&batch.numbers, self.backlog.numbers().start);
        self.backlog.acknowledge(&batch, at(1.0));
    }

    /// Refuses every test of one stream, and returns the sample of each.
    fn refuse_all(&mut self) -> Vec<u64> {
        let tests =
            std::iter::from_fn(|| self.next().inspect(|test| _ = self.refuse(test.clone(), false)));
        tests.map(|test| test.start).take(1000).collect()
    }
}

/// Verifies: US-2
#[test]
fn a_refused_request_is_halved_until_all_of_it_is_delivered() {
    let mut search = Search::among(16);
    search.refuse(0..16, true);
    assert_eq!(search.next(), Some(0..8));
    search.accept(0..8);
    assert_eq!(search.next(), Some(8..12));
    search.refuse(8..12, false);
    assert_eq!(search.next(), Some(8..10));
    search.accept(8..12);
    assert_eq!(search.next(), None);

    search.refuse(12..16, false);

    assert_eq!(search.next(), Some(12..16), "a new search first sends its request whole");
}

#[test]
fn a_request_that_was_under_way_behind_a_refused_one_proves_nothing() {
    let mut search = Search::among(3);
    search.refuse(0..1, false);
    search.refuse(1..2, false);

    assert_eq!(search.refuse_all(), [0, 1, 1, 2, 2]);
}

/// Verifies: US-2
#[test]
fn after_the_32_oldest_each_stream_tries_four_samples_from_all_over_the_backlog() {
    let mut search = Search::blocked(96);
    let oldest = (1..32).flat_map(|sample| [sample, sample]);
    assert_eq!(search.refuse_all(), Vec::from_iter(oldest.chain([95, 63, 95, 79])));

    search.refusals.stream_has_ended(false);

    assert_eq!(search.refuse_all(), [0, 95, 47, 95, 87]);
}

#[test]
fn a_new_stream_starts_with_the_oldest_sample_unless_that_has_just_ended_the_last() {
    for (by_refusing_the_oldest, next) in [(false, 0..1), (true, 1..2)] {
        let mut search = Search::blocked(2);

        search.refusals.stream_has_ended(by_refusing_the_oldest);

        assert_eq!(search.next(), Some(next));
    }
}

/// Verifies: US-2
#[test]
fn only_a_sample_that_was_refused_twice_before_another_was_accepted_is_set_aside() {
    let mut search = Search::blocked(3);
    search.refuse(1..2, false);
    search.accept(2..3);

    assert_eq!(search.refuse(0..1, false), Finding::SetAside(search.first));
    search.backlog.set_aside(search.first, "code 7", at(1.0));
    assert_eq!(search.refuse(1..2, false), Finding::Nothing);
}

/// Verifies: US-2
#[test]
fn if_the_oldest_is_accepted_after_all_no_other_sample_stays_a_suspect() {
    let mut search = Search::blocked(2);
    search.refuse_all();

    search.accept(0..1);

    assert_eq!(search.next(), None);
}
