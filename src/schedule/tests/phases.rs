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

/// Verifies: NFR-8
#[test]
fn a_running_poll_is_starved_if_it_lost_half_of_its_time_before_it_started_and_was_not_held() {
    for (start, is_held, tick, starved) in [
        (0.501, false, 1.0, 1),
        (0.5, false, 1.0, 0),
        (0.501, true, 1.0, 0),
        (0.75, false, 1.749, 1),
        (0.75, false, 1.75, 0),
    ] {
        let mut bench = Bench::new("a", json!({}));
        let [job] = bench.queue(0.0, is_held).try_into().unwrap();
        let _running = bench.start(job, start);

        bench.queue(tick, false);

        assert_eq!(bench.status(tick).starved, starved, "{start} {is_held} {tick}");
    }
}

/// Verifies: NFR-8
#[test]
fn an_idle_endpoint_is_starved_if_a_late_scheduler_or_a_late_start_has_cost_it_a_tick() {
    for (interval, start, tick, starved) in
        [(1.0, 0.0, 1.999, 0), (1.0, 0.6, 1.0, 1), (0.25, 0.0, 0.499, 0), (0.25, 0.0, 0.5, 1)]
    {
        let mut bench = Bench::new(
            "a",
            json!({
                "http_polling.interval_seconds": interval,
                "http_polling.rate_limiting.requests_per_second": 1.0 / interval,
            }),
        );
        let running = bench.start_due(start);
        bench.finish(running, GOOD, start);

        bench.queue(tick, false);

        assert_eq!(bench.status(tick).starved, starved, "{interval} {start} {tick}");
    }
}

/// Verifies: NFR-8
#[test]
fn health_names_each_endpoint_and_can_count_one_group() {
    let endpoints = json!([{ "url": "http://a", "name": "press", "group": "hall" }, "http://b"]);
    let polling = config(json!({ "http_polling.endpoints": endpoints })).polling;
    let bench = Bench(Schedule::new(&polling, at(0.0), UNIX_EPOCH));

    let first = bench.first(0.0);
    assert_eq!(
        (&*first.url, first.name.as_deref(), first.group.as_deref()),
        ("http://a", Some("press"), Some("hall"))
    );
    let count = |group| bench.0.status_of(group, at(0.0)).endpoints;
    assert_eq!([None, Some("hall"), Some("yard")].map(count), [2, 1, 0]);
}

#[test]
fn a_pause_ends_failures_and_keeps_the_last_success() {
    let mut bench = Bench::new("a", json!({}));
    bench.run(0.0, 2.0, |time| if time == 0.0 { GOOD } else { super::refused() });

    bench.0.pause_for(["http://a".to_owned()].into(), "refused", at(2.0));
    bench.0.pause_for([].into(), "", at(3.0));

    let entry = bench.first(3.0);
    assert_eq!(
        (entry.state, entry.consecutive_failures, entry.last_error, entry.last_size_bytes),
        (EndpointState::Pending, 0, None, Some(5))
    );
    assert_eq!(bench.status(3.0).succeeded_recently, 1);
}

#[test]
fn a_pause_calls_off_a_poll_that_waits_for_its_device() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let running = bench.start_due(0.0);
    bench.queue(0.5, false);

    bench.0.pause_for(["http://a/2".to_owned()].into(), "refused", at(0.6));
    bench.finish(running, GOOD, 0.7);
    bench.0.pause_for([].into(), "", at(0.8));

    assert_eq!(bench.run_well(0.8, 2.0), "a/1@1 a/2@1.5");
}

#[test]
fn a_job_expects_the_shorter_of_the_last_two_polls() {
    let mut bench = Bench::new("a", json!({}));

    let expected =
        [(0.0, 0.3), (1.0, 0.1), (2.0, 0.2), (3.0, 0.4), (4.0, 0.0)].map(|(time, takes)| {
            let running = bench.start_due(time);
            let expected = running.job.took_before;
            bench.finish(running, GOOD, time + takes);
            expected
        });

    assert_eq!(expected, [0.0, 0.3, 0.1, 0.1, 0.2].map(secs));
}

/// Verifies: FR-16
#[test]
fn the_first_polls_of_daily_endpoints_are_a_slot_apart_or_share_half_a_minute() {
    for (count, last) in [(3, "d2@0.2"), (600, "d599@29.95")] {
        let names = Vec::from_iter((0..count).map(|n| format!("d{n}"))).join(" ");
        let mut bench = Bench::new(&names, json!({ "http_polling.interval_seconds": 86_400 }));

        let polls = bench.run_well(0.0, 60.0);

        assert_eq!(polls.split(' ').next_back(), Some(last));
    }
}
