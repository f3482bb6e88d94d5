//! `hsp status`.

use serde_json::Value;

use crate::support::*;

/// Verifies: US-3
#[test]
fn a_running_service_is_shown_to_a_person_or_as_json_with_exit_code_0() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    core.wait_for_fresh_sample(&device);

    let printed = hsp.site.run(&["status"]).expect(0);
    assert_says(&printed, &["running", "connected", "collected", "delivered"]);

    let json: Value = hsp.site.run(&["status", "--json"]).expect(0).parse().unwrap();
    assert_eq!(json["service_status"], "running");
}

/// Verifies: US-3
#[test]
fn failing_endpoints_are_grouped_by_cause_within_a_screenful() {
    let (core, healthy) = (Core::start(), Device::counting());
    let missing = Device::always(Reply::status("404 Not Found"));
    let hsp = Site::new(&core, [&healthy, &missing])
        .with_absent_devices(90)
        .with("http_polling.retry_delay_seconds", 300)
        .start();
    hsp.wait_for_count("endpoints_failed_last_30s", 91);

    let printed = hsp.site.run(&["status"]).expect(1);

    assert_says(&printed, &["degraded", "404", &missing.url()]);
    assert_says(line_with(&printed, &["connection refused"]).unwrap(), &["90"]);
    assert_lacks(&printed, &healthy.url());
    assert!(printed.lines().count() <= 40, "{printed}");
}

/// Verifies: US-3
#[test]
fn a_service_that_is_absent_waiting_or_not_hsp_gives_exit_code_1() {
    let site = Site::deserted();
    let address = site.health_address().to_string();
    assert_says(&site.run(&["status"]).expect(1), &[&address, "refused"]);

    let _hsp = site.launch();
    assert_says(&site.run(&["status"]).expect(1), &["starting"]);
    assert_says(&site.run(&["status", "--json"]).expect(1), &["starting"]);

    let site = site.second();
    let _stranger = Device::at(site.health_address(), |_| Reply::ok("<html>"));
    assert_says(&site.run(&["status"]).expect(1), &["not HSP"]);
}

/// Verifies: US-3
#[test]
fn watch_follows_the_service_from_before_its_start() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let watch = Process::spawn(site.command(&["status", "--watch"]));
    watch.wait_for_line(&["refused"]);

    let _hsp = site.start();

    watch.wait_for_line(&["connected"]);
    assert_lacks(&watch.stdout(), "\x1b");
}
