//! SIGHUP: endpoints and polling settings change on the same stream, or nothing changes.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn polling(site: Site, devices: &[&Device]) -> Site {
    let urls = Vec::from_iter(devices.iter().map(|device| device.url()));
    site.with("http_polling.endpoints", urls)
}

/// Verifies: FR-9, FR-29
#[test]
fn a_reload_adds_and_removes_endpoints_on_the_same_stream() {
    let core = Core::start();
    let [kept, removed, added] = [(); 3].map(|()| Device::counting());
    let mut hsp = Site::new(&core, [&kept, &removed]).start();
    core.wait_for_fresh_sample(&removed);

    hsp.reload(|site| polling(site, &[&added, &kept]));

    core.wait_for_fresh_sample(&added);
    hsp.wait_for_log(&["added", &added.url()]);
    hsp.wait_for_log(&["removed", &removed.url()]);
    wait_until("the removed device's connection to close", || !removed.is_connected());
    let polls = removed.polls();
    kept.wait_for_more_polls(5);
    let listed = Vec::from_iter(hsp.endpoints().iter().map(|entry| entry["url"].clone()));
    assert_eq!(listed, [added.url(), kept.url()]);
    hsp.stop();

    assert_eq!(removed.polls(), polls);
    assert_eq!((core.streams(), kept.connections()), (1, 1));
    for device in [&kept, &removed, &added] {
        assert_nothing_lost(device, &core);
    }
}

/// Verifies: FR-18
#[test]
fn a_failing_endpoint_is_tried_once_and_then_keeps_its_backoff() {
    let (core, added) = (Core::start(), Device::counting());
    let broken = Device::always(Reply::status("500 Oops"));
    let hsp = Site::new(&core, [&broken])
        .with("http_polling.backoff_step_seconds", 300)
        .with("http_polling.backoff_max_seconds", 300)
        .start();
    let before = hsp.wait_for_state(&broken.url(), "failed");

    hsp.reload(|site| polling(site, &[&added, &broken]));
    hsp.wait_for_count("http_error_count", 5);
    added.wait_for_polls(5);

    let entry = hsp.endpoint(&broken.url());
    assert_eq!(entry["state"], "failed");
    assert_eq!(entry["consecutive_failures"], 5);
    assert!(
        entry["failing_since"].is_string() && entry["failing_since"] == before["failing_since"]
    );
    assert_eq!(broken.polls(), 5);
}

/// Verifies: FR-19, US-2
#[test]
fn a_removed_endpoints_poll_finishes_before_its_device_is_asked_again() {
    let (core, gate, other) = (Core::start(), Gate::default(), Device::counting());
    let device = Device::counting_behind(&gate);
    let successor = device.url() + "/v2";
    let hsp = Site::new(&core, [&device]).start();
    device.wait_for_polls(1);

    hsp.reload(|site| polling(site, &[&other]));
    other.wait_for_polls(1);
    hsp.reload(|site| polling(site, &[&other]).with_endpoint(successor.clone()));
    hsp.wait_for_state(&successor, "pending");
    other.wait_for_more_polls(5);
    gate.open();

    core.wait_for_messages(&successor, 2);
    assert_eq!(core.numbers_from(&device), [0]);
    assert!(!device.had_two_connections_at_once());
}

/// Verifies: FR-20, NFR-1
#[test]
fn the_pool_grows_with_the_fleet() {
    let (core, gate, healthy) = (Core::start(), Gate::default(), Device::counting());
    let hanging = [(); 4].map(|()| Device::counting_behind(&gate));
    let hsp = Site::new(&core, [&healthy]).start();

    hsp.reload(|site| hanging.iter().map(Device::url).fold(site, Site::with_endpoint));

    for device in &hanging {
        device.wait_for_polls(1);
    }
    core.wait_for_fresh_sample(&healthy);
    assert_eq!(hsp.process.threads_named("poll-"), 5);
    gate.open();
}

/// Verifies: FR-9, FR-16
#[test]
fn a_reload_changes_the_polling_settings() {
    let (core, device) = (Core::start(), Device::counting_padded(2000));
    let hsp = Site::new(&core, [&device]).with("http_polling.interval_seconds", 3600).start();

    hsp.reload(|site| {
        site.with("http_polling.interval_seconds", Site::INTERVAL)
            .with("http_polling.headers", json!({ "X-Shift": "night" }))
            .with("http_polling.max_body_bytes", 1999)
    });

    device.wait_for_polls(3);
    assert_says(&device.visits()[2].head, &["X-Shift: night"]);
    hsp.wait_for_state(&device.url(), "rejected");
}

/// Verifies: Arch-3
#[test]
fn a_reload_changes_the_log_level() {
    let (core, first, second) = (Core::start(), Device::counting(), Device::counting());
    let mut hsp = Site::new(&core, [&first]).with("logging.level", "warn").start();
    hsp.reload(|site| polling(site, &[&second]));
    second.wait_for_polls(1);
    assert_lacks(&hsp.site.log(), &second.url());

    hsp.reload(|site| site.with("logging.level", "info"));
    first.wait_for_more_polls(2);
    hsp.stop();

    hsp.wait_for_log(&["INFO", "stopped"]);
}

/// Verifies: FR-7
#[test]
fn a_reload_while_hsp_waits_for_the_core_holds_once_polling_starts() {
    let (core, old, new) = (Core::away(), Device::counting(), Device::counting());
    let hsp = Site::new(&core, [&old]).launch();

    hsp.reload(|site| polling(site, &[&new]));
    hsp.wait_for_state(&new.url(), "pending");
    assert_eq!(new.connections(), 0);
    core.come_up();

    core.wait_for_messages(&new.url(), 3);
    assert_eq!(old.connections(), 0);
}

/// Verifies: FR-11, FR-13, Arch-5
#[test]
fn a_file_that_is_bad_or_needs_a_restart_is_refused_whole() {
    let (core, device, added) = (Core::start(), Device::counting(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    let assert_refused = |words: &[&str]| {
        hsp.wait_for_log(words);
        hsp.wait_for_health("the refusal", |health| {
            says(&health.0.to_string(), &[&["refused"], words].concat())
        });
    };
    let changes: [(&str, Value); 9] = [
        ("http_polling.interval_seconds", json!(-1)),
        ("grpc.server_port", json!(unused_address().port())),
        ("grpc.receiver_id", json!(7)),
        ("buffer.max_messages", json!(500)),
        ("backpressure.enabled", json!(false)),
        ("spool.mode", json!("never")),
        ("health.address", json!(unused_address())),
        ("logging.directory", json!("elsewhere")),
        ("http_polling.endpoints_file", json!("gone.txt")),
    ];

    for (path, value) in changes {
        hsp.reload(|site| site.with_endpoint(added.url()).with(path, value));
        assert_refused(&[path]);
    }
    hsp.site.write("hsp.json", "{ half saved");
    hsp.process.signal(Signal::HUP);
    assert_refused(&["line 1"]);

    core.wait_for_fresh_sample(&device);
    assert_eq!((hsp.endpoints().len(), added.connections()), (1, 0));
    assert_eq!(hsp.health().status(), "running");

    hsp.reload(|site| site.with_endpoint(added.url()));
    core.wait_for_fresh_sample(&added);
    hsp.wait_for_health("the refusal to go", |health| !says(&health.0.to_string(), &["refused"]));
    assert_eq!(core.streams(), 1);
}

/// Verifies: NFR-1
#[test]
fn a_fleet_too_large_for_the_limit_on_open_files_is_refused() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let hsp = site.start_by(site.command_after("ulimit -n 400"));

    hsp.reload(|site| site.with_absent_devices(400));

    hsp.wait_for_log(&["open files", "400"]);
    core.wait_for_fresh_sample(&device);
    assert_eq!(hsp.endpoints().len(), 1);
}

/// Verifies: Arch-6
#[test]
fn fewer_workers_need_a_restart_and_a_flood_of_reloads_ends_with_the_last_file() {
    let (core, device, added) = (Core::start(), Device::counting(), Device::counting());
    let hsp = Site::new(&core, [&device]).with("http_polling.workers", 3).start();
    hsp.reload(|site| site.with("http_polling.workers", 2));
    hsp.wait_for_log(&["http_polling.workers", "restart"]);

    (0..200).for_each(|_| hsp.process.signal(Signal::HUP));
    hsp.reload(|site| site.with_endpoint(added.url()));

    core.wait_for_fresh_sample(&added);
}

/// Verifies: NFR-1, Arch-5
#[test]
fn under_a_limit_on_memory_a_reload_grows_the_pool_as_far_as_it_can() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let hsp = site.start_by(site.command_after("ulimit -d 1000000"));

    hsp.reload(|site| site.with("http_polling.workers", 4096));

    hsp.wait_for_log(&["WARN", "of 4096 workers", "ulimit -d"]);
    core.wait_for_fresh_sample(&device);
    assert!((1000..1800).contains(&hsp.process.threads_named("poll-")));
}
