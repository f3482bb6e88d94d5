//! The ring in an outage, where nothing is written while HSP runs: backpressure, or discarding the oldest.

use crate::support::*;

fn on_stop<'a>(core: &Core, devices: impl IntoIterator<Item = &'a Device>) -> Site {
    Site::new(core, devices).with("spool.mode", "on_stop")
}

/// Verifies: FR-26, US-2, ADR-9
#[test]
fn backpressure_holds_polls_at_the_threshold_and_the_gap_is_logged() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::counting_behind(&gate);
    let mut hsp = on_stop(&core, [&device]).with("buffer.max_messages", 10).start_then_lose(&core);
    gate.open();

    hsp.wait_for_count("buffer.messages", 8);
    let health = hsp.wait_for_growth("polls_skipped.backpressure", 5);

    assert_eq!(device.polls(), 8);
    assert_eq!(health.count("buffer.capacity"), 10);
    assert_eq!(health.0["buffer"]["backpressure"], true);
    hsp.wait_for_reason(&["backpressure"]);
    hsp.wait_for_log(&["WARN", "buffer.max_messages"]);

    core.come_up();
    let health = hsp.wait_for_status("running");
    assert_eq!(health.0["buffer"]["backpressure"], false);
    let skipped = health.count("polls_skipped.backpressure");
    let gap = hsp.wait_for_log(&["gap", "skipped"]);
    assert_says(&gap, &[&format!(" {skipped} ")]);
    assert_eq!(times_in(&gap).len(), 3, "the line's time, the start and the end: {gap}");
    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: FR-26, US-2, ADR-9
#[test]
fn polls_under_way_wait_for_room_in_a_full_ring() {
    let (core, gate) = (Core::start(), Gate::default());
    let devices = [(); 12].map(|()| Device::counting_behind(&gate));
    let mut hsp = on_stop(&core, &devices).with("buffer.max_messages", 5).start_then_lose(&core);
    for device in &devices {
        device.wait_for_polls(1);
    }
    gate.open();

    let health = hsp.wait_for_count("polls_skipped.backpressure", 36);
    assert_eq!(health.count("buffer.messages"), 5);
    assert_eq!(health.count("samples.collected"), 5);

    core.come_up();
    for device in &devices {
        core.wait_for_fresh_sample(device);
    }
    hsp.stop();
    for device in &devices {
        assert_nothing_lost(device, &core);
    }
}

/// Verifies: FR-26, FR-27, ADR-2
#[test]
fn without_backpressure_the_ring_keeps_the_newest_300_and_counts_the_rest() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::serving_only(320, &gate);
    let urls = Vec::from_iter((0..16).map(|n| format!("{}/{n}", device.url())));
    let hsp = on_stop(&core, [])
        .with("http_polling.endpoints", urls)
        .with("backpressure.enabled", false)
        .start_then_lose(&core);
    gate.open();

    let health = hsp.wait_for_count("samples.collected", 320);
    assert_eq!(health.count("buffer.messages"), 300);
    assert_eq!(health.count("samples.dropped"), 20);
    assert_eq!(health.count("polls_skipped.backpressure"), 0);
    hsp.wait_for_reason(&["discard"]);
    hsp.wait_for_log(&["WARN", "discard"]);

    core.come_up();
    hsp.wait_for_count("samples.delivered", 300);
    let requests = core.requests();
    let messages = requests.iter().flat_map(|request| request.messages());
    assert!(messages.map(wire::Message::number).eq(20..320));
}

/// Verifies: NFR-2, ADR-9
#[test]
fn a_core_that_acknowledges_nothing_is_sent_no_more_than_16_mib() {
    let (core, device) = (Core::start(), Device::counting_padded(500_000));
    let hsp = on_stop(&core, [&device]).with("buffer.max_messages", 5).start();
    core.wait_for_fresh_sample(&device);

    core.behave(Behaviour::NeverAcknowledge);
    hsp.wait_for_count("samples.pending", 25);
    hsp.wait_for_growth("polls_skipped.backpressure", 10);

    let requests = core.requests();
    let unanswered = requests.iter().filter(|request| !request.accepted);
    let bytes: usize = unanswered.map(|request| request.encoded.len()).sum();
    assert!(bytes <= 16 << 20, "{bytes} bytes under way");
    assert_eq!(hsp.count("samples.dropped"), 0);
    // Spares the stop its wait for the Core.
    core.go_away();
    core.behave(Behaviour::Accept);
    core.come_up();
}
