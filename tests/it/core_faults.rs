//! A Core that misbehaves: health and the log name the cause, and no sample is lost.

use std::time::{Duration, Instant};

use grpcio::RpcStatusCode;

use crate::support::*;

#[track_caller]
fn assert_reported(hsp: &Hsp, cause: &[&str]) {
    assert_ne!(hsp.wait_for_reason(cause).status(), "running");
    hsp.wait_for_log(&[&["WARN"], cause].concat());
}

#[track_caller]
fn assert_recovers(mut hsp: Hsp, device: &Device, core: &Core) {
    core.wait_for_fresh_sample(device);
    assert_eq!(hsp.wait_for_status("running").count("samples.dropped"), 0);
    hsp.stop();
    assert_nothing_lost(device, core);
}

/// Verifies: FR-26, FR-30, US-2, Arch-5, Norm-3, Test-2
#[test]
fn a_stream_that_fails_is_reported_and_replaced_and_nothing_is_lost() {
    let abort = Behaviour::End(RpcStatusCode::INTERNAL, "disk on fire");
    let cases: [(&str, (Behaviour, &[&str])); 5] = [
        ("aborts", (abort, &["disk on fire"])),
        ("ends the stream", (Behaviour::End(RpcStatusCode::OK, ""), &["ended"])),
        ("refuses", (Behaviour::Refuse(42), &["42", "grpc.accepted_codes"])),
        ("never acknowledges", (Behaviour::NeverAcknowledge, &["grpc.timeout_seconds"])),
        ("stops reading", (Behaviour::StopReading, &["grpc.timeout_seconds"])),
    ];
    for_each_case(cases, |(fault, cause)| {
        let (core, device) = (Core::start(), Device::counting());
        let hsp = Site::new(&core, [&device]).with("grpc.timeout_seconds", 1).start();
        core.wait_for_fresh_sample(&device);

        core.behave(fault);
        assert_reported(&hsp, cause);
        // A new stream that has delivered nothing is no recovery.
        let streams = core.streams();
        wait_until("another stream", || {
            assert_eq!(hsp.health().status(), "degraded");
            core.streams() > streams
        });

        core.behave(Behaviour::Accept);
        assert_recovers(hsp, &device, &core);
    });
}

/// Verifies: FR-26, FR-30, US-2
#[test]
fn a_core_that_restarts_gets_what_was_collected_meanwhile() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    core.wait_for_fresh_sample(&device);

    core.go_away();
    assert_reported(&hsp, &[&core.address.to_string()]);
    let health = hsp.wait_for_growth("samples.pending", 5);
    assert_eq!((health.status(), health.is_connected()), ("degraded", false));

    core.come_up();
    assert_recovers(hsp, &device, &core);
}

/// Verifies: FR-30, US-2
#[test]
fn unacknowledged_messages_are_resent_first_and_identical() {
    let (core, device) = (Core::start(), Device::counting());
    core.behave(Behaviour::End(RpcStatusCode::UNAVAILABLE, "busy"));
    let start = Instant::now();
    let hsp = Site::new(&core, [&device]).start();
    wait_until("five failures", || core.requests().len() >= 5);
    assert!(core.streams() as f64 <= start.elapsed().as_secs_f64() / 0.1 + 1.0);

    core.behave(Behaviour::Accept);
    assert_recovers(hsp, &device, &core);

    let accepted = core.messages_from(&device.url());
    for request in core.requests().iter().filter(|request| !request.accepted) {
        assert!(accepted.starts_with(request.messages()));
    }
}

/// Verifies: FR-30
#[test]
fn a_new_stream_carries_one_request_until_it_is_accepted_and_then_several() {
    // Each sample fills a request.
    let (core, device) = (Core::start(), Device::counting_padded(500));
    let hsp = Site::new(&core, [&device])
        .with("grpc.max_request_bytes", 1024)
        .with("http_polling.max_body_bytes", 500)
        .start();
    core.wait_for_fresh_sample(&device);
    let unanswered = |stream| {
        let requests = core.requests().into_iter();
        requests.filter(|request| request.stream == stream && !request.accepted).count()
    };

    core.behave(Behaviour::NeverAcknowledge);
    wait_until("several requests under way", || unanswered(1) >= 3);
    core.go_away();
    core.come_up();
    wait_until("the resend", || unanswered(2) > 0);
    device.wait_for_more_polls(6);
    assert_eq!(unanswered(2), 1);

    core.go_away();
    core.behave(Behaviour::Accept);
    core.come_up();
    assert_recovers(hsp, &device, &core);
}

/// Verifies: FR-29, US-2
#[test]
fn a_slow_core_keeps_its_stream() {
    let (core, device) = (Core::start(), Device::counting());
    core.behave(Behaviour::AcceptAfter(Duration::from_millis(300)));
    let hsp = Site::new(&core, [&device]).start();
    wait_until("four slow answers", || core.requests().len() > 4);

    core.behave(Behaviour::Accept);
    assert_recovers(hsp, &device, &core);

    assert_eq!(core.streams(), 1);
}

/// Verifies: FR-30, Norm-3
#[test]
fn a_response_to_no_request_fails_the_stream_and_counts_no_delivery() {
    let (core, gate) = (Core::start(), Gate::default());
    core.behave(Behaviour::AcknowledgeTwice);
    let device = Device::serving_only(1, &gate);
    let hsp = Site::new(&core, [&device]).start();
    gate.open();

    assert_reported(&hsp, &["response"]);
    wait_until("another stream", || core.streams() == 2);

    assert_eq!(hsp.count("samples.delivered"), 1);
    assert_eq!(core.numbers_from(&device), [0]);
}

/// Verifies: FR-30, US-2
#[test]
fn a_core_that_limits_the_age_of_connections_loses_nothing() {
    let aging = CoreOptions { max_connection_age_ms: 300, ..CoreOptions::default() };
    let (core, device) = (Core::start_with(aging), Device::counting());
    let hsp = Site::new(&core, [&device]).start();

    wait_until("three streams", || core.streams() >= 3);

    assert_recovers(hsp, &device, &core);
}

/// Verifies: FR-28, FR-30, US-2
#[test]
fn a_core_that_does_not_match_is_reported_with_the_setting_to_change() {
    let usual = CoreOptions::default();
    let cases = [
        ("grpc.method", CoreOptions { method: "/other.Service/Send", ..usual }),
        ("grpc.max_request_bytes", CoreOptions { max_request_bytes: 1000, ..usual }),
    ];
    for_each_case(cases.map(|case| (case.0, case)), |(setting, options)| {
        let (core, device) = (Core::start_with(options), Device::counting_padded(1000));
        let hsp = Site::new(&core, [&device]).launch();

        assert_reported(&hsp, &[setting]);
        assert_eq!(hsp.count("samples.delivered"), 0);

        core.go_away();
        core.come_up();
        assert_recovers(hsp, &device, &core);
    });
}

/// Verifies: FR-31, US-2
#[test]
fn a_core_with_a_lower_limit_gets_the_backlog_in_smaller_requests() {
    let (core, device) = (Core::start(), Device::counting_padded(10_000));
    let hsp = Site::new(&core, [&device]).start_then_lose(&core);
    hsp.wait_for_count("samples.pending", 40);

    core.come_up_with(CoreOptions { max_request_bytes: 60_000, ..CoreOptions::default() });

    hsp.wait_for_log(&["WARN", "Requests are now limited", "grpc.max_request_bytes"]);
    assert_recovers(hsp, &device, &core);
}

/// Verifies: FR-30, US-2, Norm-3
#[test]
fn a_path_that_goes_silent_is_given_up_after_the_timeout() {
    let (core, device) = (Core::start(), Device::counting());
    let relay = Relay::to(core.address);
    let hsp = Site::new(&core, [&device])
        .with_core_at(relay.address())
        .with("grpc.timeout_seconds", 1)
        .start();
    core.wait_for_fresh_sample(&device);

    let connections = relay.connections();
    relay.go_silent();
    assert_reported(&hsp, &["grpc.timeout_seconds"]);
    wait_until("a try that meets silence too", || relay.connections() > connections);

    relay.recover();
    assert_recovers(hsp, &device, &core);
}
