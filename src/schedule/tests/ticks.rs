//! The grid, turns on a device, the rate limit, and skipped ticks.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Bench, GOOD, polling};
use crate::schedule::Schedule;
use crate::schedule::skips::Gap;
use crate::testing::{at, secs};

fn unlimited(interval: f64) -> Value {
    json!({ "http_polling.rate_limiting.enabled": false, "http_polling.interval_seconds": interval })
}

/// Verifies: FR-7, FR-16
#[test]
fn nothing_falls_due_before_polling_begins_or_after_it_stops() {
    let mut bench =
        Bench(Schedule::new(&polling("a b", json!({})), at(3.0), std::time::UNIX_EPOCH));
    assert_eq!(
        (bench.run_well(3.0, 100.0), bench.first(50.0).next_poll_in_seconds),
        (String::new(), None)
    );

    bench.0.begin(at(100.25));
    assert_eq!(bench.run_well(100.25, 102.0), "b@100.5 a@101 b@101.5");

    let [queued] = bench.queue(102.25, false).try_into().unwrap();
    bench.0.stop();
    assert!(bench.start(queued, 102.25).is_none());
    assert_eq!((bench.0.running(), bench.0.next_timer()), (0, None));
}

/// Verifies: FR-19
#[test]
fn a_stop_gives_no_turn_to_an_endpoint_that_waits_for_its_device() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let running = bench.start_due(0.0);
    assert_eq!((bench.queue(0.5, false).len(), bench.0.running()), (0, 1));

    bench.0.stop();
    bench.finish(running, super::refused(), 0.6);

    assert_eq!(
        (bench.queue(0.6, false).len(), bench.0.running(), bench.0.next_timer()),
        (0, 0, None)
    );
}

/// Verifies: FR-16, US-1
#[test]
fn a_day_of_late_and_slow_polls_does_not_drift() {
    let mut bench = Bench::new("a", json!({}));

    for second in (0..86_400).map(f64::from) {
        assert_eq!(bench.0.next_timer(), Some(at(second)));
        let running = bench.start_due(second + second % 5.0 / 10.0);
        bench.finish(running, GOOD, second + 0.9);
    }

    assert_eq!(bench.skipped(), [0, 0]);
}

/// Verifies: FR-16, NFR-1
#[test]
fn a_fleet_is_spread_evenly_over_slots_of_at_most_100_ms() {
    for (devices, interval, slots) in [(4, 1.0, 4), (30, 1.0, 10), (1000, 1.0, 10), (4000, 1.0, 40)]
    {
        let names = Vec::from_iter((0..devices).map(|number| format!("d{number}"))).join(" ");
        let mut bench = Bench::new(&names, json!({ "http_polling.interval_seconds": interval }));
        let mut by_time = BTreeMap::<String, usize>::new();

        for poll in bench.run_well(0.0, interval).split(' ') {
            *by_time.entry(poll.split_once('@').unwrap().1.to_owned()).or_default() += 1;
        }

        assert_eq!(
            Vec::from_iter(by_time.into_values()),
            vec![devices / slots; slots],
            "{devices}"
        );
    }
    assert_eq!(Bench::new("a b c d", json!({})).run_well(0.0, 1.0), "a@0 b@0.2 c@0.5 d@0.7");
}

/// Verifies: FR-19, FR-20
#[test]
fn a_devices_endpoints_take_turns_in_the_order_they_fell_due_on_one_connection() {
    let mut bench = Bench::new("h/1 H:80/2 other h/3", json!({}));
    let slow = bench.start_due(0.0);

    assert_eq!(bench.run_well(0.0, 0.9), "other@0.5");
    bench.finish(slow, GOOD, 0.9);

    assert_eq!(bench.run_well(0.9, 0.95), "H:80/2@0.9 h/3@0.9");
    assert_eq!(bench.start_due(1.0).connection, 3);
}

/// Verifies: FR-16, FR-19
#[test]
fn ticks_during_a_slow_poll_are_skipped_as_overrun_even_under_backpressure() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let slow = bench.start_due(0.0);

    let queued = [0.5, 1.0, 1.5, 2.0].map(|time| bench.queue(time, true).len());
    bench.finish(slow, GOOD, 2.1);

    assert_eq!((queued, bench.skipped()), ([0; 4], [0, 3]));
}

/// Verifies: ADR-9
#[test]
fn ticks_behind_a_held_poll_are_skipped_for_backpressure_and_leave_a_gap() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let [held] = bench.queue(0.0, true).try_into().unwrap();
    for time in [0.5, 1.0, 1.5, 2.0] {
        assert!(bench.queue(time, true).is_empty());
    }
    assert_eq!((bench.skipped(), bench.status(2.0).in_gap), ([3, 0], true));

    let running = bench.start(held, 2.1).unwrap();
    bench.finish(running, GOOD, 2.1);

    // The tick at 2.5 s is too soon after the late start.
    assert_eq!(bench.run_well(2.1, 4.0), "a/2@2.1 a/1@3 a/2@3.5");
    assert_eq!(bench.0.skips.take_closed_gap(at(4.499), false), None);
    assert_eq!(bench.0.skips.take_closed_gap(at(4.5), true), None);
    let gap = Gap { start: at(0.0), end: at(2.5), skipped: 4 };
    assert_eq!(bench.0.skips.take_closed_gap(at(4.5), false), Some(gap));
    assert_eq!((bench.skipped(), bench.status(4.5).in_gap), ([4, 0], false));
}

/// Verifies: ADR-9
#[test]
fn a_poll_that_waits_for_a_worker_and_not_for_room_overruns() {
    let mut bench = Bench::new("a", json!({}));
    let running = bench.start_due(0.0);
    bench.queue(0.1, true);
    bench.finish(running, GOOD, 0.1);

    let _waiting = bench.queue(1.0, false);
    bench.queue(2.0, false);

    assert_eq!(bench.skipped(), [0, 1]);
}

/// Verifies: FR-16, ADR-8
#[test]
fn a_late_start_costs_the_next_tick_only_if_that_is_under_half_the_floor_away() {
    for (start, next, overrun) in [(0.5, "a@1 a@2", 0), (0.501, "a@2", 1)] {
        let mut bench = Bench::new("a", json!({}));
        let running = bench.start_due(start);
        bench.finish(running, GOOD, start);

        assert_eq!((bench.run_well(start, 2.5).as_str(), bench.skipped()), (next, [0, overrun]));
    }
}

/// Verifies: FR-16
#[test]
fn a_process_that_was_stopped_resumes_on_its_grid_with_no_burst() {
    let mut bench = Bench::new("a b", json!({}));
    bench.run_well(0.0, 1.0);
    assert_eq!(bench.status(0.9).overdue, secs(0.0));
    assert_eq!(bench.status(60.2).overdue, secs(59.2));

    assert_eq!(bench.run_well(60.2, 61.6), "b@60.5 a@61 b@61.5");

    assert_eq!(bench.skipped(), [0, 60 + 59]);
}

/// Verifies: FR-16
#[test]
fn a_scheduler_that_is_late_by_under_a_second_still_polls_once() {
    for (woken, polls, overrun) in [(0.999, "a@0.999 a@1", 3), (1.0, "", 5)] {
        let mut bench = Bench::new("a", unlimited(0.25));
        assert_eq!((bench.run_well(woken, 1.1).as_str(), bench.skipped()), (polls, [0, overrun]));
    }
}

/// Verifies: ADR-8
#[test]
fn the_rate_limit_is_a_floor_under_the_interval() {
    assert_eq!(
        Bench::new("a", json!({ "http_polling.interval_seconds": 0.1 })).run_well(0.0, 2.5),
        "a@0 a@1 a@2"
    );
    assert_eq!(Bench::new("a", unlimited(0.1)).run_well(0.0, 0.25), "a@0 a@0.1 a@0.2");
}

/// Verifies: ADR-8
#[test]
fn a_limit_that_a_device_shares_spaces_its_endpoints() {
    let shared = json!({ "http_polling.rate_limiting.per_endpoint": false, "http_polling.rate_limiting.requests_per_second": 4 });
    let mut bench = Bench::new("a/1 a/2 a/3 b c d e f g h", shared.clone());
    let polls = bench.run_well(0.0, 1.3);
    assert_eq!(
        Vec::from_iter(polls.split(' ').filter(|poll| poll.starts_with('a'))),
        ["a/1@0", "a/2@0.25", "a/3@0.5", "a/1@1", "a/2@1.25"]
    );

    // A late start keeps the next turn half the floor away, and no further.
    let mut bench = Bench::new("a/1 a/2 a/3", shared);
    let [job] = bench.queue(0.0, false).try_into().unwrap();
    let running = bench.start(job, 0.25).unwrap();
    bench.finish(running, GOOD, 0.25);
    assert_eq!(bench.run_well(0.25, 0.6), "a/2@0.375");
}

/// Verifies: FR-19
#[test]
fn a_single_round_polls_each_endpoint_once_even_if_it_fails() {
    let mut bench =
        Bench(Schedule::new(&polling("a b a/2", json!({})), at(0.0), std::time::UNIX_EPOCH));
    bench.0.begin_once(at(0.0));

    assert_eq!(bench.run(0.0, 600.0, |_| super::refused()), "a@0 b@0 a/2@0");
}

/// Verifies: FR-19
#[test]
fn a_device_is_due_soon_if_any_of_its_endpoints_is() {
    let is_due_soon = |own_interval: f64, other: &str| {
        let endpoints = json!([
            { "url": "http://a", "interval_seconds": own_interval },
            { "url": other, "interval_seconds": 60 },
        ]);
        let polling =
            crate::testing::config(json!({ "http_polling.endpoints": endpoints })).polling;
        let mut bench = Bench(Schedule::new(&polling, at(0.0), std::time::UNIX_EPOCH));
        bench.0.begin(at(0.0));
        bench.run_well(0.0, 100.0);
        loop {
            let time = crate::testing::seconds_of(bench.0.next_timer().unwrap()) + 0.001;
            for job in bench.queue(time, false) {
                let running = bench.start(job, time).unwrap();
                if running.name == "a" {
                    return bench.0.is_device_due_within(&running.job, at(time), secs(90.0));
                }
                bench.finish(running, GOOD, time);
            }
        }
    };

    assert!(is_due_soon(89.0, "http://b"));
    assert!(!is_due_soon(91.0, "http://b"));
    assert!(is_due_soon(600.0, "http://a/2"));
}
