//! When polls happen: the interval, retries, backoff and the rate limit.
//!
//! A busy machine only ever makes polls later and fewer, so the bounds here point the other way.

use std::time::Instant;

use serde_json::json;

use crate::support::*;

fn failing() -> Device {
    Device::always(Reply::status("500 Oops"))
}

/// Verifies: FR-5, FR-16, US-1
#[test]
fn each_endpoint_is_polled_at_its_own_interval() {
    let (core, common, rare) = (Core::start(), Device::counting(), Device::counting());
    let start = Instant::now();
    let _hsp = Site::new(&core, [&common])
        .with_endpoint(json!({ "url": rare.url(), "interval_seconds": 0.4 }))
        .start();

    rare.wait_for_polls(3);
    wait_until("the shorter interval to show", || common.polls() > 2 * rare.polls());

    assert_no_faster(common.polls(), Site::INTERVAL, start);
    assert_no_faster(rare.polls(), 0.4, start);
}

/// Verifies: FR-20, NFR-1, Arch-6
#[test]
fn hanging_devices_delay_no_other() {
    let (core, gate, healthy) = (Core::start(), Gate::default(), Device::counting());
    let hanging = Vec::from_iter((0..40).map(|_| Device::counting_behind(&gate)));
    let hsp = Site::new(&core, hanging.iter().chain([&healthy])).start();
    for device in &hanging {
        device.wait_for_polls(1);
    }

    healthy.wait_for_more_polls(10);

    assert!(hanging.iter().all(|device| device.polls() == 1));
    assert!(hsp.count("polls_skipped.overrun") > 0);
    assert_eq!(hsp.count("polls_skipped.backpressure"), 0);
    gate.open();
}

/// Verifies: FR-20
#[test]
fn waiting_for_a_retry_holds_no_worker() {
    let (core, broken, healthy) = (Core::start(), failing(), Device::counting());
    let hsp = Site::new(&core, [&broken, &healthy])
        .with("http_polling.workers", 1)
        .with("http_polling.retry_delay_seconds", 300)
        .start();
    hsp.wait_for_state(&broken.url(), "retrying");

    healthy.wait_for_more_polls(5);

    assert_eq!(broken.polls(), 1);
}

/// Verifies: FR-17, FR-18
#[test]
fn an_endpoint_fails_after_its_retries_and_then_waits_out_the_backoff() {
    let (core, device) = (Core::start(), failing());
    let hsp = Site::new(&core, [&device])
        .with("http_polling.retry_delay_seconds", 0.2)
        .with("http_polling.backoff_step_seconds", 200)
        .with("http_polling.backoff_max_seconds", 300)
        .start();

    let entry = hsp.wait_for_state(&device.url(), "failed");

    assert_eq!(entry["consecutive_failures"], 4);
    assert!((150.0..=200.0).contains(&entry["next_poll_in_seconds"].as_f64().unwrap()), "{entry}");
    assert_eq!(hsp.count("http_error_count"), 4);
    let visits = device.visits();
    assert_eq!(visits.len(), 4);
    for pair in visits.windows(2) {
        assert!((pair[1].at - pair[0].at).as_secs_f64() >= 0.2);
    }
    hsp.wait_for_log(&["WARN", &device.url(), "500"]);
}

/// Verifies: FR-18, ADR-5
#[test]
fn the_backoff_grows_by_its_strategy_up_to_its_maximum() {
    let cases = [("linear", [0.1, 0.2, 0.3, 0.4, 0.5]), ("exponential", [0.1, 0.2, 0.4, 0.6, 0.6])];
    for_each_case(cases.map(|case| (case.0, case)), |(strategy, delays)| {
        let (core, device) = (Core::start(), failing());
        let hsp = Site::new(&core, [&device])
            .with("http_polling.max_retries", 0)
            .with("http_polling.backoff_strategy", strategy)
            .with("http_polling.backoff_step_seconds", 0.1)
            .with("http_polling.backoff_max_seconds", 0.6)
            .start();

        // What health announces bounds each delay from above, and the device from below.
        wait_until("five backoffs", || {
            let entry = hsp.endpoint(&device.url());
            let failures = entry["consecutive_failures"].as_u64().unwrap() as usize;
            if let (1..=5, Some(wait)) = (failures, entry["next_poll_in_seconds"].as_f64()) {
                assert!(wait <= delays[failures - 1] + 0.001, "{entry}");
            }
            failures > 5
        });
        for (pair, delay) in device.visits().windows(2).zip(delays) {
            assert!((pair[1].at - pair[0].at).as_secs_f64() >= delay);
        }
    });
}

/// Verifies: FR-17, FR-18
#[test]
fn one_success_gives_an_endpoint_its_retries_back() {
    let core = Core::start();
    let device = Device::scripted(|visit| match visit.number {
        3 => Reply::ok("once"),
        _ => Reply::status("503 Busy"),
    });
    let hsp = Site::new(&core, [&device])
        .with("http_polling.backoff_step_seconds", 300)
        .with("http_polling.backoff_max_seconds", 300)
        .start();

    let entry = hsp.wait_for_state(&device.url(), "failed");

    assert_eq!(entry["consecutive_failures"], 4);
    assert_eq!(device.polls(), 3 + 1 + 4);
    assert_eq!(core.wait_for_messages(&device.url(), 1)[0].payload, b"once");
}

/// Verifies: FR-21
#[test]
fn a_rejected_endpoint_stays_on_its_grid() {
    let (core, shrunk) = (Core::start(), Gate::default());
    let device = Device::scripted({
        let shrunk = shrunk.clone();
        move |_| Reply::ok(vec![b'x'; if shrunk.is_open() { 2000 } else { 2001 }])
    });
    let hsp = Site::new(&core, [&device])
        .with("http_polling.max_body_bytes", 2000)
        .with("http_polling.retry_delay_seconds", 300)
        .start();

    hsp.wait_for_count("http_error_count", 6);
    assert_eq!(hsp.endpoint(&device.url())["state"], "rejected");

    shrunk.open();
    assert_eq!(hsp.wait_for_state(&device.url(), "ok")["consecutive_failures"], 0);
}

/// Verifies: ADR-8
#[test]
fn the_rate_limit_is_a_floor_under_the_interval_and_the_retries_and_fails_nothing() {
    let (core, healthy, broken) = (Core::start(), Device::counting(), failing());
    let start = Instant::now();
    let hsp = Site::new(&core, [&healthy, &broken])
        .with("http_polling.rate_limiting.requests_per_second", 4)
        .start();

    for device in [&healthy, &broken] {
        device.wait_for_polls(6);
        assert_no_faster(device.polls(), 0.25, start);
    }
    assert!(hsp.count("http_error_count") <= broken.polls());
    hsp.wait_for_log(&["WARN", "requests_per_second", "interval_seconds"]);
}

/// Verifies: ADR-8
#[test]
fn a_devices_endpoints_can_share_one_rate_limit() {
    let (core, device) = (Core::start(), Device::counting());
    let urls = ["a", "b", "c"].map(|name| format!("{}/{name}", device.url()));
    let limit = json!({ "requests_per_second": 10, "per_endpoint": false });
    let start = Instant::now();
    let _hsp = Site::new(&core, [])
        .with("http_polling.endpoints", urls.to_vec())
        .with("http_polling.rate_limiting", limit)
        .start();

    for url in &urls {
        core.wait_for_messages(url, 4);
    }

    assert_no_faster(device.polls(), 0.1, start);
}

/// Verifies: ADR-8
#[test]
fn a_rate_limit_that_is_off_slows_nothing() {
    let (core, device) = (Core::start(), Device::counting());
    let limit = json!({ "enabled": false, "requests_per_second": 0.01 });
    let hsp = Site::new(&core, [&device]).with("http_polling.rate_limiting", limit).start();

    device.wait_for_polls(5);

    assert_lacks(&hsp.site.log(), "requests_per_second");
}
