//! A new configuration in a running schedule.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use serde_json::json;

use super::{Bench, GOOD, refused};
use crate::config::Endpoint;
use crate::status::{EndpointState, Failure, Outcome, Timestamp};
use crate::testing::{at, config, secs};

fn urls(endpoints: &[Arc<Endpoint>]) -> String {
    Vec::from_iter(endpoints.iter().map(|endpoint| &*endpoint.url)).join(" ")
}

/// Reloads with the endpoints `a/1` and `a/2`, each enabled or not.
fn enable(bench: &mut Bench, [first, second]: [bool; 2], time: f64) -> super::Changes {
    let endpoints = json!([
        { "url": "http://a/1", "enabled": first },
        { "url": "http://a/2", "enabled": second },
    ]);
    bench.0.configure(&config(json!({ "http_polling.endpoints": endpoints })).polling, at(time))
}

/// Verifies: FR-9, FR-16
#[test]
fn endpoints_that_stay_keep_their_grid_and_new_ones_join_the_slots() {
    let mut bench = Bench::new("a b", json!({}));
    bench.run_well(0.0, 10.33);

    let changes = bench.reload("c B:80/ d", json!({}), 10.33);

    assert_eq!(
        [&changes.added, &changes.removed, &changes.changed].map(|list| urls(list)),
        ["http://c http://d", "http://a", "http://B:80/"]
    );
    assert_eq!(bench.run_well(10.33, 11.45), "B:80/@10.5 d@10.6 c@11");
    assert_eq!(
        (bench.start_due(11.5).connection, changes.devices, bench.skipped()),
        (11, 3, [0, 0])
    );
}

/// Verifies: FR-9, FR-18
#[test]
fn a_new_interval_moves_the_grid_and_a_retry_returns_to_the_new_one() {
    let mut bench = Bench::new("a b", json!({}));
    bench.run(0.0, 1.0, |time| if time == 0.0 { refused() } else { GOOD });

    bench.reload(
        "a b",
        json!({ "http_polling.interval_seconds": 0.8, "http_polling.retry_delay_seconds": 1.1, "http_polling.rate_limiting.enabled": false }),
        1.0,
    );

    let polls = bench.run(1.0, 3.3, |time| if time == 1.0 { refused() } else { GOOD });
    assert_eq!(polls, "a@1 b@1.2 b@2 a@2.1 a@2.4 b@2.8 a@3.2");
}

/// Verifies: FR-19, US-2
#[test]
fn a_removed_endpoints_running_poll_keeps_its_device_until_it_ends() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let running = bench.start_due(0.0);
    bench.queue(0.5, false);

    assert_eq!(bench.reload("b", json!({}), 0.5).devices, 2);
    assert_eq!(bench.reload("a/3", json!({}), 0.6).devices, 1);
    assert_eq!(bench.run_well(0.6, 1.2), "");
    bench.finish(running, refused(), 1.2);

    assert_eq!(bench.run_well(1.2, 7.0), "a/3@1.2 a/3@2 a/3@3 a/3@4 a/3@5 a/3@6");
    assert_eq!(bench.reload("b", json!({}), 7.0).devices, 1);
}

/// Verifies: FR-9
#[test]
fn a_removed_endpoints_queued_poll_is_called_off() {
    let mut bench = Bench::new("a", json!({}));
    let [queued] = bench.queue(0.0, true).try_into().unwrap();
    assert_eq!(bench.reload("b", json!({}), 0.1).devices, 2);

    assert!(bench.start(queued, 0.1).is_none());

    assert_eq!(bench.run_well(0.1, 1.5), "b@1");
    assert_eq!(bench.reload("b", json!({}), 1.5).devices, 1);
}

/// Verifies: ADR-8
#[test]
fn a_removed_devices_wait_for_the_rate_limit_ends_with_nothing() {
    let shared = json!({ "http_polling.rate_limiting.per_endpoint": false, "http_polling.rate_limiting.requests_per_second": 2 });
    let mut bench = Bench::new("a/1 a/2 b c", shared.clone());
    assert_eq!(bench.run_well(0.0, 0.4), "a/1@0");

    bench.reload("b", shared, 0.4);

    assert_eq!(bench.run_well(0.4, 3.0), "b@0.5 b@1.5 b@2.5");
}

/// Verifies: FR-9, FR-19
#[test]
fn of_the_polls_that_wait_for_a_device_only_the_removed_ones_go() {
    let mut bench = Bench::new("a/1 a/2 a/3", json!({}));
    let running = bench.start_due(0.0);
    bench.queue(0.3, false);
    bench.queue(0.6, false);

    bench.reload("a/1 a/3", json!({}), 0.7);
    bench.finish(running, GOOD, 0.7);

    assert_eq!(bench.run_well(0.7, 0.8), "a/3@0.7");
}

/// Verifies: FR-9, FR-18, ADR-8
#[test]
fn a_reload_tries_a_failing_endpoint_as_soon_as_the_rate_limit_allows() {
    let mut bench = Bench::new("a", json!({}));
    assert_eq!(bench.run(0.0, 32.0, |_| refused()), "a@0 a@5 a@10 a@15 a@20 a@30");

    assert_eq!(bench.reload("a", json!({}), 32.0).retried, 1);
    assert_eq!(bench.run(32.0, 32.2, |_| refused()), "a@32");
    bench.reload("a", json!({}), 32.2);

    assert_eq!(bench.run_well(32.2, 34.5), "a@33 a@34");
    assert_eq!(bench.reload("a", json!({}), 34.5).retried, 0);
}

/// Verifies: FR-9, FR-18, ADR-8
#[test]
fn an_attempt_that_began_before_a_reload_is_repeated_once_if_it_fails() {
    // The second repeat waits for the rate limit.
    for (reload, end, until, polls) in [(6.0, 7.0, 13.0, "a@7 a@12"), (5.1, 5.2, 7.0, "a@6")] {
        let mut bench = Bench::new("a", json!({}));
        bench.run(0.0, 1.0, |_| refused());
        let running = bench.start_due(5.0);

        bench.reload("a", json!({}), reload);
        bench.finish(running, refused(), end);

        assert_eq!(bench.run(end, until, |_| refused()), polls);
    }
}

/// Verifies: FR-9, FR-21
#[test]
fn a_reload_tries_a_rejected_endpoint_and_keeps_its_grid() {
    let slow = json!({ "http_polling.interval_seconds": 60 });
    let mut bench = Bench::new("a", slow.clone());
    let too_large = Failure { cause: "too large".into(), rejected: true };
    bench.run(0.0, 0.5, |_| Outcome::Failed(too_large.clone(), UNIX_EPOCH));

    bench.reload("a", slow.clone(), 0.5);
    assert_eq!(bench.run_well(0.5, 7.0), "");
    bench.reload("a", slow, 7.0);

    assert_eq!(bench.run_well(7.0, 61.0), "a@7 a@60");
}

/// Verifies: NFR-8
#[test]
fn failing_since_is_the_first_failure_in_a_row() {
    let mut bench = Bench::new("a", json!({}));
    let failure = |time| Outcome::Failed(Failure::new("refused"), UNIX_EPOCH + secs(time));
    bench.run(0.0, 20.0, |time| if time < 2.0 { GOOD } else { failure(time) });

    assert_eq!(bench.first(20.0).failing_since, Some(Timestamp(UNIX_EPOCH + secs(2.0))));
    bench.run_well(20.0, 30.0);
    assert_eq!(bench.first(30.0).failing_since, None);
}

/// Verifies: FR-9, NFR-8
#[test]
fn a_paused_endpoint_is_not_polled_does_not_fail_and_resumes_without_its_backoff() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    bench.run(0.0, 1.0, |time| if time == 0.0 { refused() } else { GOOD });

    let changes = enable(&mut bench, [false, true], 1.0);

    assert_eq!((urls(&changes.paused).as_str(), changes.retried), ("http://a/1", 0));
    let (status, paused) = (bench.status(1.0), bench.first(1.0));
    assert_eq!([status.paused, status.failing, status.failed_recently], [1, 0, 0]);
    assert_eq!((paused.state, paused.failing_since), (EndpointState::Paused, None));
    let running = bench.start_due(1.5);
    assert_eq!((running.name.as_str(), running.connection), ("a/2", 0));
    bench.finish(running, GOOD, 1.5);
    assert!(!bench.run_well(1.5, 10.0).contains("a/1"));

    assert_eq!(urls(&enable(&mut bench, [true, true], 10.0).resumed), "http://a/1");
    assert_eq!(bench.run_well(10.0, 11.2), "a/1@10 a/2@10.5 a/1@11");
}

/// Verifies: FR-9, FR-19
#[test]
fn a_pause_calls_off_a_waiting_or_queued_poll_and_lets_a_running_one_end() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let running = bench.start_due(0.0);
    bench.queue(0.5, false);
    enable(&mut bench, [false, false], 0.6);
    bench.finish(running, refused(), 0.7);
    assert_eq!((bench.run_well(0.7, 9.0).as_str(), bench.status(9.0).paused), ("", 2));

    enable(&mut bench, [false, true], 9.0);
    let [queued] = bench.queue(9.5, true).try_into().unwrap();
    enable(&mut bench, [false, false], 9.6);

    assert!(bench.start(queued, 9.6).is_none());
    assert_eq!(bench.run_well(9.6, 20.0), "");
}

/// Verifies: FR-9, FR-16
#[test]
fn a_reload_does_not_poll_a_daily_endpoint_again() {
    let daily = json!({ "http_polling.interval_seconds": 86_400 });
    let mut bench = Bench::new("a", daily.clone());
    assert_eq!(bench.run_well(0.0, 100.0), "a@0");

    bench.reload("a", daily, 100.0);

    assert_eq!(bench.run_well(100.0, 86_401.0), "a@86400");
}
