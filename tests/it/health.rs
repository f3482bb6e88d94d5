//! `/health` and `/health/endpoints`. Every answer in every test is also checked for counters
//! that add up and the right HTTP status, by `Hsp::health`.

use std::io::Write;
use std::net::{TcpListener, TcpStream};

use serde_json::{Value, json};

use crate::support::*;

fn is_time(value: &Value) -> bool {
    times_in(value.as_str().unwrap_or_default()).len() == 1
}

/// Verifies: NFR-7, NFR-8, US-3
#[test]
fn health_counts_distinct_endpoints_and_every_failed_attempt() {
    let core = Core::start();
    let broken = Device::always(Reply::status("500 Oops"));
    let healthy = [(); 2].map(|()| Device::counting());
    let hsp = Site::new(&core, healthy.iter().chain([&broken]))
        .with("http_polling.backoff_step_seconds", 300)
        .with("http_polling.backoff_max_seconds", 300)
        .with("health.max_failed_percent", 34)
        .start();
    hsp.wait_for_state(&broken.url(), "failed");
    for device in &healthy {
        core.wait_for_messages(&device.url(), 2);
    }

    let health = hsp.health().0;

    for (key, expected) in [
        ("service_status", json!("running")),
        ("grpc_connection_status", json!("connected")),
        ("http_error_count", json!(4)),
        ("endpoints_succeeded_last_30s", json!(2)),
        ("endpoints_failed_last_30s", json!(1)),
        ("reasons", json!([])),
    ] {
        assert_eq!(health[key], expected, "{key}");
    }
    assert!(is_time(&health["last_successful_collection"]), "{health}");
    assert_eq!(health["buffer"]["capacity"], 300);
}

/// Verifies: NFR-8, US-3
#[test]
fn too_many_failing_endpoints_degrade_the_service_until_they_answer() {
    let (core, healthy, absent) = (Core::start(), Device::counting(), unused_address());
    let hsp = Site::new(&core, [&healthy]).with_endpoint(url_at(absent)).start();

    let health = hsp.wait_for_reason(&["1 of 2", "failing"]);
    assert_eq!((health.status(), health.is_connected()), ("degraded", true));

    let _device = Device::at(absent, |_| Reply::ok("back"));
    hsp.wait_for_state(&url_at(absent), "ok");
    hsp.wait_for_status("running");
}

/// Verifies: NFR-8, US-3
#[test]
fn an_endpoints_entry_tells_of_its_last_poll_and_its_next() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::always(Reply::ok("12345").delayed(50).behind(&gate));
    let hsp = Site::new(&core, [&device]).with("http_polling.interval_seconds", 1).start();

    let entry = hsp.endpoint(&device.url());
    assert_eq!(entry["state"], "pending");
    for key in ["last_success", "last_error", "last_size_bytes", "last_duration_ms"] {
        assert_eq!(entry.get(key), Some(&Value::Null), "{key}");
    }
    assert_eq!(hsp.health().0.get("last_successful_collection"), Some(&Value::Null));

    gate.open();
    let entry = wait_for("a poll that is over", || {
        let entry = hsp.wait_for_state(&device.url(), "ok");
        entry["next_poll_in_seconds"].is_number().then_some(entry)
    });
    assert!(is_time(&entry["last_success"]), "{entry}");
    assert_eq!(entry["consecutive_failures"], 0);
    assert_eq!(entry["last_size_bytes"], 5);
    assert!(entry["last_duration_ms"].as_f64() >= Some(50.0), "{entry}");
    assert!(entry["next_poll_in_seconds"].as_f64() <= Some(1.0), "{entry}");
}

/// Verifies: NFR-7, ADR-6
#[test]
fn only_the_two_health_paths_are_served() {
    let hsp = Site::deserted().launch();

    for (request, status) in [
        ("GET /health?from=monitor", " 503 "),
        ("HEAD /health", " 503 "),
        ("GET /health/endpoints", " 200 "),
        ("GET /metrics", " 404 "),
        ("GET /", " 404 "),
        ("POST /health", " 405 "),
    ] {
        let (head, _) = exchange(hsp.site.health_address(), request).unwrap();
        assert_says(&head, &[status, "Content-Type: application/json"]);
    }
}

/// Verifies: NFR-7, Arch-5
#[test]
fn stalled_and_broken_clients_delay_neither_another_client_nor_the_polling() {
    let (core, device) = (Core::start(), Device::counting());
    // Makes the list long, so that a client that never reads it fills its socket.
    let long_url = format!("{}/{}", device.url(), "x".repeat(1500));
    let idle =
        (0..200).map(|n| json!({ "url": format!("{long_url}{n}"), "interval_seconds": 3600 }));
    let hsp = idle.fold(Site::new(&core, [&device]), Site::with_endpoint).start();
    let greedy = "GET /health/endpoints HTTP/1.1\r\nHost: hsp\r\n\r\n".repeat(30);

    let _clients = [
        "",
        "GET /hea",
        "\x00\x7f nonsense\r\n\r\n",
        "GET /health HTTP/1.1\r\nHost: hsp\r\nContent-Length: 100000\r\n\r\nnever finished",
        &greedy,
    ]
    .map(|bytes| {
        let mut client = TcpStream::connect(hsp.site.health_address()).unwrap();
        client.write_all(bytes.as_bytes()).unwrap();
        assert_eq!(hsp.health().status(), "running");
        client
    });

    hsp.wait_for_growth("samples.delivered", 10);
    assert_eq!(hsp.endpoints().len(), 201);
}

/// Verifies: NFR-7, FR-12
#[test]
fn a_taken_port_ends_the_start_before_the_stream_is_opened() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let _squatter = TcpListener::bind(site.health_address()).unwrap();

    let printed = site.run(&[]).expect(1);

    let words = ["health.address", &site.health_address().to_string(), "in use"];
    assert_says(&printed, &words);
    assert_says(&site.log(), &words);
    assert_eq!((core.streams(), device.connections()), (0, 0));
}

/// Verifies: NFR-8, US-3
#[test]
fn devices_that_stop_answering_degrade_the_service_long_before_their_timeout() {
    let (core, hanging) = (Core::start(), Device::always(Reply::nothing()));
    let hsp = Site::new(&core, [&hanging]).start();

    let health = hsp.wait_for_reason(&["1 of 1", "have not finished"]);

    assert_eq!((health.status(), health.count("http_error_count")), ("degraded", 0));
}
