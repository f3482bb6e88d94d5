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
fn a_service_that_is_absent_waiting_or_not_hsp_gives_exit_code_2() {
    let site = Site::deserted();
    let address = site.health_address().to_string();
    assert_says(&site.run(&["status"]).expect(2), &[&address, "refused"]);

    let _hsp = site.launch();
    assert_says(
        &site.run(&["status"]).expect(2),
        &["starting", "polling begins once", "1 not polled yet"],
    );
    assert_says(&site.run(&["status", "--json"]).expect(2), &["starting"]);

    let site = site.second();
    let _stranger = Device::at(site.health_address(), |_| Reply::ok("<html>"));
    assert_says(&site.run(&["status"]).expect(2), &["not HSP"]);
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

/// Verifies: US-3
#[test]
fn status_tells_of_the_spool_held_polls_and_the_last_reload() {
    let (core, device) = (Core::start(), Device::counting());
    let (site, _) = spool_left_by_a_crash(&core, &[padded(0, 9), padded(1, 9)]);
    let file = site.spool_files().remove(0);
    std::fs::write(&file, [std::fs::read(&file).unwrap(), b"torn".into()].concat()).unwrap();
    let site = site.with("http_polling.endpoints", [device.url()]).with("spool.mode", "on_stop");
    let hsp = site.with("buffer.max_messages", 2).start();
    core.wait_for_fresh_sample(&device);
    core.go_away();
    hsp.reload(|site| site.with("http_polling.max_retries", 1));
    hsp.wait_for_log(&["Reloaded"]);
    hsp.wait_for_reason(&["backpressure"]);

    let printed = hsp.site.run(&["status"]).expect(2);
    assert_says(
        &printed,
        &["3 restored", "1 dropped", "polls are held", "4 B were damaged", "applied at"],
    );

    hsp.reload(|site| site.with("http_polling.workers", 0));
    hsp.wait_for_health("the refusal", |health| {
        health.0["config"]["last_reload"]["result"] == "refused"
    });
    let printed = hsp.site.run(&["status"]).expect(2);
    assert_says(line_with(&printed, &["refused at"]).unwrap(), &["http_polling.workers"]);
    core.come_up();
}

#[test]
fn json_watch_prints_an_object_a_line_also_while_the_service_is_away() {
    let site = Site::deserted();
    let watch = Process::spawn(site.command(&["status", "--watch", "--json"]));

    let line: Value = watch.wait_for_line(&["refused"]).parse().unwrap();

    assert_says(line["error"].as_str().unwrap(), &["no HSP answers"]);
}
