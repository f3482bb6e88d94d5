//! A new configuration in a running schedule.

use serde_json::json;

use super::{Bench, GOOD, refused};

/// Verifies: FR-9, FR-16
#[test]
fn endpoints_that_stay_keep_their_grid_and_new_ones_join_the_slots() {
    let mut bench = Bench::new("a b", json!({}));
    bench.run_well(0.0, 10.33);

    let changes = bench.reload("c B:80/ d", json!({}), 10.33);

    assert_eq!(
        (changes.added, changes.removed),
        (vec!["http://c".into(), "http://d".into()], vec!["http://a".into()])
    );
    assert_eq!(bench.run_well(10.33, 11.45), "c@10.4 B:80/@10.5 d@10.9 c@11.4");
    assert_eq!(
        (bench.start_due(11.5).connection, changes.devices, bench.skipped()),
        (11, 3, [0, 0])
    );
}

/// Verifies: FR-9, FR-18
#[test]
fn a_new_interval_moves_the_grid_and_leaves_a_retry_where_it_is() {
    let mut bench = Bench::new("a b", json!({}));
    bench.run(0.0, 1.0, |time| if time == 0.0 { refused() } else { GOOD });

    bench.reload(
        "a b",
        json!({ "http_polling.interval_seconds": 3, "http_polling.retry_delay_seconds": 2 }),
        1.0,
    );

    let polls = bench.run(1.0, 10.1, |time| if time == 5.0 { refused() } else { GOOD });
    assert_eq!(polls, "b@2.5 a@5 b@5.5 a@7 b@8.5 a@10");
}

/// Verifies: FR-19, US-2
#[test]
fn a_removed_endpoints_running_poll_keeps_its_device_until_it_ends() {
    let mut bench = Bench::new("a/1 a/2", json!({}));
    let running = bench.start_due(0.0);
    bench.queue(0.5, false);

    assert_eq!(bench.reload("b", json!({}), 0.5).devices, 2);
    assert_eq!(bench.reload("a/3", json!({}), 0.6).devices, 1);
    assert_eq!(bench.run_well(0.6, 0.9), "");
    bench.finish(running, refused(), 0.9);

    assert_eq!(
        bench.run_well(0.9, 7.0).split(' ').filter(|poll| poll.starts_with("a/3")).count(),
        7
    );
    assert_eq!(bench.reload("b", json!({}), 7.0).devices, 1);
}

/// Verifies: FR-9
#[test]
fn a_removed_endpoints_queued_poll_is_called_off() {
    let mut bench = Bench::new("a", json!({}));
    let [queued] = bench.queue(0.0, true).try_into().unwrap();
    assert_eq!(bench.reload("b", json!({}), 0.1).devices, 2);

    assert!(bench.start(queued, 0.1).is_none());

    assert_eq!(bench.run_well(0.1, 1.5), "b@0.1 b@1.1");
    assert_eq!(bench.reload("b", json!({}), 1.5).devices, 1);
}

/// Verifies: ADR-8
#[test]
fn a_removed_devices_wait_for_the_rate_limit_ends_with_nothing() {
    let shared = json!({ "http_polling.rate_limiting.per_endpoint": false });
    let mut bench = Bench::new("a/1 a/2 b c", shared.clone());
    assert_eq!(bench.run_well(0.0, 0.6), "a/1@0 b@0.5");

    bench.reload("b", shared, 0.6);

    assert_eq!(bench.run_well(0.6, 3.0), "b@1.5 b@2.5");
}

/// Verifies: FR-9, FR-19
#[test]
fn of_the_polls_that_wait_for_a_device_only_the_removed_ones_go() {
    let slow = json!({ "http_polling.interval_seconds": 9 });
    let mut bench = Bench::new("a/1 a/2 a/3", slow.clone());
    let running = bench.start_due(0.0);
    bench.queue(3.0, false);
    bench.queue(6.0, false);

    bench.reload("a/1 a/3", slow, 7.0);
    bench.finish(running, GOOD, 7.0);

    assert_eq!(bench.run_well(7.0, 8.0), "a/3@7");
}
