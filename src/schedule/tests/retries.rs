//! Failed attempts: retries, backoff, rejection, and what health says of them.

use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::{Bench, GOOD, refused};
use crate::schedule::backoff;
use crate::status::{EndpointState, Failure, Outcome, Timestamp};
use crate::testing::{config, secs};

/// The seconds between attempts on a device that is dead for a day.
fn delays(settings: Value) -> Vec<f64> {
    let mut bench = Bench::new("a", settings);
    let polls = bench.run(0.0, 86_400.0, |_| refused());
    assert_eq!(bench.skipped(), [0, 0]);
    let times = Vec::from_iter(polls.split(' ').map(|poll| poll[2..].parse::<f64>().unwrap()));
    times.windows(2).map(|pair| pair[1] - pair[0]).collect()
}

/// Verifies: FR-17, FR-18, ADR-4
#[test]
fn three_retries_5_s_apart_are_followed_by_a_linear_backoff_to_300_s() {
    let expected = [5.0; 3].into_iter().chain((1..).map(|step| f64::from(step * 5).min(300.0)));
    let delays = delays(json!({}));
    assert!(delays.len() > 300 && delays.iter().copied().eq(expected.take(delays.len())));
}

/// Verifies: ADR-5
#[test]
fn an_exponential_backoff_doubles_to_300_s() {
    let settings = json!({ "http_polling.backoff_strategy": "exponential" });
    let delays = delays(settings.clone());
    assert_eq!(delays[..9], [5.0, 5.0, 5.0, 5.0, 10.0, 20.0, 40.0, 80.0, 160.0]);
    assert!(delays[9..].iter().all(|delay| *delay == 300.0));

    let after_years = backoff::after_failures(u32::MAX, &config(settings).polling.retries);
    assert_eq!(after_years, (EndpointState::Failed, secs(300.0)));
}

/// Verifies: ADR-8
#[test]
fn the_rate_limit_is_a_floor_under_retries_and_backoff() {
    let delays = delays(
        json!({ "http_polling.rate_limiting.requests_per_second": 0.125, "http_polling.max_retries": 1 }),
    );
    assert_eq!(delays[..4], [8.0, 8.0, 16.0, 24.0]);
}

/// Verifies: FR-17, NFR-8
#[test]
fn an_endpoint_is_retrying_then_failed_and_a_delay_counts_from_the_attempts_end() {
    let mut bench = Bench::new("a", json!({}));
    assert_eq!((bench.first(0.0).state, bench.status(0.0).pending), (EndpointState::Pending, 1));

    let states = [0.0, 35.0, 70.0, 105.0].map(|start| {
        let running = bench.start_due(start);
        assert_eq!(bench.first(start).next_poll_in_seconds.is_some(), start == 0.0);
        bench.finish(running, refused(), start + 30.0);
        assert!(bench.queue(start + 34.999, false).is_empty());
        bench.first(start + 30.0).state
    });

    use EndpointState::{Failed, Retrying};
    assert_eq!(states, [Retrying, Retrying, Retrying, Failed]);
    let entry = bench.first(136.5);
    assert_eq!((entry.consecutive_failures, entry.last_error.as_deref()), (4, Some("refused")));
    assert_eq!((entry.last_duration_ms, entry.next_poll_in_seconds), (Some(30_000.0), Some(3.5)));
    assert_eq!((bench.status(136.5).failed_attempts, bench.status(136.5).pending), (4, 0));
}

/// Verifies: FR-17, FR-18, ADR-8
#[test]
fn one_success_resets_everything_and_returns_to_the_grid() {
    for (retry_delay, expected) in [
        (5.5, "a@0 a@5.5 a@6 a@7 a@8 a@13.5"),
        // The tick at 6 s is under half the floor after the retry's start.
        (5.6, "a@0 a@5.6 a@7 a@8 a@13.6"),
    ] {
        let settings = json!({ "http_polling.retry_delay_seconds": retry_delay, "http_polling.max_retries": 1 });
        let mut bench = Bench::new("a", settings);

        let polls =
            bench.run(0.0, 13.9, |time| if [0.0, 8.0].contains(&time) { refused() } else { GOOD });

        assert_eq!((polls.as_str(), bench.skipped()), (expected, [0, 0]));
        let entry = bench.first(13.9);
        assert_eq!(
            (entry.state, entry.consecutive_failures, entry.last_error),
            (EndpointState::Ok, 0, None)
        );
        assert_eq!(
            (entry.last_size_bytes, entry.last_success),
            (Some(5), Some(Timestamp(UNIX_EPOCH)))
        );
        assert_eq!(bench.status(13.9).last_success, Some(UNIX_EPOCH));
    }
}

/// Verifies: FR-21
#[test]
fn a_rejected_body_is_a_failed_attempt_that_stays_on_the_grid() {
    let mut bench = Bench::new("a", json!({}));

    let polls = bench.run(0.0, 5.0, |_| {
        Outcome::Failed(
            Failure { cause: "too large".into(), rejected: true },
            std::time::UNIX_EPOCH,
        )
    });

    assert_eq!(
        (polls.as_str(), bench.first(5.0).state),
        ("a@0 a@1 a@2 a@3 a@4", EndpointState::Rejected)
    );
    assert_eq!((bench.status(5.0).failed_attempts, bench.status(5.0).failing), (5, 1));
}

/// Verifies: NFR-8
#[test]
fn the_30_s_figures_count_distinct_endpoints_and_never_lose_one_that_is_failing() {
    let mut bench = Bench::new("a b", json!({}));
    bench.run(0.0, 6.2, |time| if time == 0.0 || time == 1.5 { refused() } else { GOOD });

    // "a" failed at 0 s and last succeeded at 6 s; "b" succeeded at 0.5 s and has failed since.
    let figures = [30.0, 30.001, 30.501, 36.001, 9999.0].map(|time| {
        let status = bench.status(time);
        [status.endpoints, status.succeeded_recently, status.failed_recently, status.failing]
    });

    assert_eq!(figures, [[2, 2, 2, 1], [2, 2, 1, 1], [2, 1, 1, 1], [2, 0, 1, 1], [2, 0, 1, 1]]);
}
