//! When in its interval an endpoint is polled, and what health says of polls that do not happen.

use std::time::UNIX_EPOCH;

use serde_json::json;

use super::{Bench, GOOD, polling};
use crate::schedule::Schedule;
use crate::status::EndpointState;
use crate::testing::{at, config, secs};

/// The system clock's times at which `a` is polled, in a run that starts at `clock`.
fn clock_times(names: &str, interval: f64, clock: f64) -> Vec<f64> {
    let polling = polling(names, json!({ "http_polling.interval_seconds": interval }));
    let mut bench = Bench(Schedule::new(&polling, at(0.0), UNIX_EPOCH + secs(clock)));
    bench.0.begin(at(0.0));
    let polls = bench.run_well(0.0, interval * 2.0);
    let times = polls.split(' ').filter_map(|poll| poll.strip_prefix("a@")?.parse::<f64>().ok());
    times.map(|time| secs(clock + time).as_secs_f64()).collect()
}

/// Verifies: FR-16
#[test]
fn a_restart_keeps_each_endpoints_phase() {
    for (interval, names_later) in [(1.0, "b a c"), (10.0, "d a"), (3600.0, "a")] {
        let first = *clock_times("b a c", interval, 1000.0).last().unwrap();
        let later = *clock_times(names_later, interval, 987_654.321).last().unwrap();

        let intervals = (later - first) / interval;
        assert!((intervals - intervals.round()).abs() * interval < 0.001, "{first} {later}");
    }
}

/// Verifies: FR-16, NFR-1
#[test]
fn endpoints_with_a_long_interval_are_spread_over_all_of_it() {
    let names =
        Vec::from_iter((0..1200).map(|n| format!("10.0.{}.{}", n / 250, n % 250))).join(" ");
    let mut bench = Bench::new(&names, json!({ "http_polling.interval_seconds": 60 }));

    for start in (0..60).step_by(5).map(f64::from) {
        let polls = bench.run_well(start, start + 5.0).split(' ').count();
        assert!((70..=130).contains(&polls), "{polls} from {start} s on");
    }
}

/// Verifies: FR-16
#[test]
fn a_daily_endpoint_after_1000_others_is_polled_within_a_minute_and_then_daily() {
    let daily = json!({ "url": "http://daily", "interval_seconds": 86_400 });
    let others =
        (0..1000).map(|n| json!({ "url": format!("http://d{n}"), "interval_seconds": 86_400 }));
    let endpoints = Vec::from_iter(others.chain([daily]));
    let polling = config(json!({ "http_polling.endpoints": endpoints })).polling;
    let mut bench = Bench(Schedule::new(&polling, at(0.0), UNIX_EPOCH));
    bench.0.begin(at(0.0));

    let first_minute = bench.run_well(0.0, 60.0);

    assert!(bench.0.endpoints(at(60.0)).iter().all(|entry| entry.state == EndpointState::Ok));
    assert_eq!(first_minute.matches("daily").count(), 1);
    assert_eq!(bench.run_well(60.0, 60.0 + 2.0 * 86_400.0).matches("daily").count(), 2);
}

/// Verifies: NFR-8
#[test]
fn a_poll_counts_as_unfinished_5_s_after_the_next_was_due() {
    let mut bench = Bench::new("a", json!({}));
    let hanging = bench.start_due(0.0);
    bench.queue(5.0, false);

    assert_eq!([5.999, 6.0].map(|time| bench.status(time).unfinished), [0, 1]);
    assert_eq!(bench.status(6.0).starved, 0, "the device is at fault");
    bench.finish(hanging, GOOD, 7.0);
    assert_eq!(bench.status(7.0).unfinished, 0);
}

/// Verifies: NFR-8
#[test]
fn a_tick_that_is_skipped_for_want_of_a_worker_shows_for_10_s() {
    for (is_held, starved) in [(false, [1, 0]), (true, [0, 0])] {
        let mut bench = Bench::new("a", json!({}));
        let _waiting = bench.queue(0.0, is_held);
        bench.queue(1.0, is_held);

        assert_eq!([10.999, 11.0].map(|time| bench.status(time).starved), starved);
    }
}

#[test]
fn the_backlog_can_pause_an_endpoint_and_resume_it() {
    let mut bench = Bench::new("a b", json!({}));

    bench.0.pause_for(["http://a".to_owned()].into(), "its samples are refused", at(0.0));
    assert_eq!(bench.run_well(0.0, 2.0), "b@0.5 b@1.5");
    let paused = bench.first(2.0);
    assert_eq!(paused.state, EndpointState::Paused);
    assert_eq!(paused.last_error.as_deref(), Some("its samples are refused"));

    bench.0.pause_for([].into(), "", at(2.0));
    assert_eq!(bench.run_well(2.0, 3.0), "a@2 b@2.5");
}
