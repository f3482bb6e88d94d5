//! Messages, batches and the stream, with a Core that works.

use std::time::{Duration, SystemTime};

use serde_json::json;

use crate::support::*;

/// Verifies: FR-22, FR-23, FR-24, FR-25, FR-28, FR-33, Test-2
#[test]
fn a_sample_reaches_the_core_as_the_five_key_message_for_receiver_99() {
    let (core, device) = (Core::start(), Device::always(Reply::ok(b"\x00\xff\r\nA")));
    let before = SystemTime::now() - Duration::from_millis(1);
    let _hsp = Site::new(&core, [&device]).start();

    let message = core.wait_for_messages(&device.url(), 1).remove(0);

    let (timestamp, url) = (&message.timestamp, device.url());
    let expected = format!(
        r#"{{"plugin_name":"HTTP sender plugin","timestamp":"{timestamp}","source_endpoint":"{url}","data_size":5,"payload":"AP8NCkE="}}"#
    );
    assert_eq!(message.text, expected);
    let time = humantime::parse_rfc3339(timestamp).unwrap();
    assert_eq!(&humantime::format_rfc3339_millis(time).to_string(), timestamp);
    assert!((before..=SystemTime::now()).contains(&time), "{timestamp}");
    assert_eq!(core.requests()[0].receiver_id(), 99);
}

/// Verifies: FR-25, FR-29, Arch-7, Arch-8, US-1, Test-1, Test-2
#[test]
fn a_fleets_samples_arrive_once_each_and_in_order_over_one_stream() {
    let core = Core::start();
    let devices = Vec::from_iter((0..30).map(|_| Device::counting()));
    let mut hsp = Site::new(&core, &devices).start();
    hsp.wait_for_count("samples.delivered", 600);
    hsp.stop();

    for device in &devices {
        assert_eq!(core.numbers_from(device), Vec::from_iter(0..device.polls()));
    }
    assert_eq!(core.streams(), 1);
}

/// Verifies: FR-31
#[test]
fn a_request_leaves_when_the_next_message_would_not_fit() {
    const LIMIT: usize = 70_000;
    let core = Core::start();
    let devices = [(); 4].map(|()| Device::counting_padded(9000));
    let _hsp = Site::new(&core, &devices)
        .with("grpc.max_request_bytes", LIMIT)
        .with("grpc.max_batch_delay_seconds", 60)
        .with("http_polling.max_body_bytes", 9000)
        .start();

    wait_until("four requests", || core.requests().len() >= 4);

    for pair in core.requests().windows(2) {
        let (size, next) = (pair[0].encoded.len(), pair[1].messages()[0].text.len());
        assert!(size <= LIMIT && size + ",".len() + next > LIMIT, "{size} + {next}");
    }
}

/// Verifies: FR-31, ADR-3
#[test]
fn by_default_a_request_is_filled_to_nearly_4_mib() {
    let core = Core::start();
    let device = Device::counting_padded(780_000);
    let _hsp = Site::new(&core, [&device])
        .with("grpc.max_batch_delay_seconds", 60)
        .with("http_polling.interval_seconds", 0.2)
        .start();

    let size = wait_for("a request", || Some(core.requests().first()?.encoded.len()));

    assert!((4_160_000..=4_194_304).contains(&size), "{size}");
}

/// Verifies: FR-32
#[test]
fn a_lone_sample_leaves_once_it_is_old_enough_and_no_empty_request_follows() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::serving_only(1, &gate);
    let hsp = Site::new(&core, [&device]).start();
    gate.open();

    hsp.wait_for_count("samples.delivered", 1);
    device.wait_for_more_polls(4);

    assert_eq!(core.requests().len(), 1);
}

/// Verifies: FR-26, FR-31, ADR-2, ADR-3
#[test]
fn a_batch_holds_more_samples_than_the_ring() {
    let (core, device) = (Core::start(), Device::counting());
    let mut hsp = Site::new(&core, [&device])
        .with("buffer.max_messages", 5)
        .with("grpc.max_batch_delay_seconds", 60)
        .start();

    hsp.wait_for_count("samples.pending", 15);
    assert_eq!(core.requests().len(), 0);
    hsp.stop();

    assert_nothing_lost(&device, &core);
}

/// Verifies: FR-4, FR-6, FR-7, NFR-7
#[test]
fn started_before_the_core_hsp_polls_nothing_and_warns_once() {
    let (core, device) = (Core::away(), Device::counting());
    // Stands in the Core's place, so that the tries can be counted.
    let relay = Relay::to(core.address);
    let site = Site::new(&core, [&device]).with_core_at(relay.address());
    let hsp = site.launch();
    wait_until("several tries", || relay.connections() >= 4);

    let health = hsp.wait_for_reason(&[&relay.address().to_string()]);
    assert_eq!((health.status(), health.is_connected()), ("starting", false));
    assert_eq!(hsp.endpoint(&device.url())["state"], "pending");
    assert_eq!(device.connections(), 0);
    let log = site.log();
    assert_eq!(log.matches("WARN").count(), 1, "{log}");
    assert_lacks(&log, "started successfully");

    core.come_up();
    core.wait_for_fresh_sample(&device);
    assert!(hsp.wait_for_status("running").is_connected());
}

/// Verifies: FR-28, FR-33
#[test]
fn the_method_the_receiver_and_the_accepted_codes_can_match_another_core() {
    let method = "/plant.Uplink/Push";
    let core = Core::start_with(CoreOptions { method, ..CoreOptions::default() });
    core.behave(Behaviour::AcceptWith(202));
    let device = Device::counting();
    let site = Site::new(&core, [&device]);
    let built_in = include_str!("../../proto/collector.proto").replace("collector.v1", "plant");
    site.write(
        "core.proto",
        built_in.replace("TransferService", "Uplink").replace("Transfer(", "Push("),
    );
    let hsp = site
        .with("grpc.proto_file", "core.proto")
        .with("grpc.method", method)
        .with("grpc.receiver_id", 70_000)
        .with("grpc.accepted_codes", json!([200, 202]))
        .start();

    hsp.wait_for_count("samples.delivered", 5);
    assert_eq!(core.streams(), 1);
    assert_eq!(core.requests()[0].receiver_id(), 70_000);

    core.behave(Behaviour::Refuse(0));
    hsp.wait_for_reason(&["grpc.accepted_codes"]);
    core.behave(Behaviour::AcceptWith(200));
}

/// Verifies: FR-28
#[test]
fn without_acknowledgements_the_ok_after_a_stops_half_close_delivers() {
    let behaviours = [("silent", Behaviour::AcceptSilently), ("answering", Behaviour::Accept)];
    for_each_case(behaviours, |behaviour| {
        let (core, device) = (Core::start(), Device::counting());
        core.behave(behaviour);
        let mut hsp = Site::new(&core, [&device]).with("grpc.acknowledgements", false).start();

        core.wait_for_messages(&device.url(), 5);
        let health = hsp.health();
        assert_eq!((health.status(), health.count("samples.delivered")), ("running", 0));
        hsp.stop();

        assert!(core.saw_half_close());
        assert_eq!((core.streams(), hsp.site.spool_bytes()), (1, 0));
        assert_nothing_lost(&device, &core);
    });
}
