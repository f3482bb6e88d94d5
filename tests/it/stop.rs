//! SIGTERM and SIGINT: what is delivered, what is abandoned, and the exit code.

use rustix::process::Signal;

use crate::support::*;

/// Verifies: US-2, ADR-7
#[test]
fn a_stop_delivers_the_open_batch_and_exits_with_0() {
    for_each_case([("TERM", Signal::TERM), ("INT", Signal::INT)], |signal| {
        let (core, device) = (Core::start(), Device::counting());
        let mut hsp = Site::new(&core, [&device]).with("grpc.max_batch_delay_seconds", 60).start();
        device.wait_for_polls(3);

        hsp.process.end_with(signal).expect(0);

        assert_nothing_lost(&device, &core);
        assert_eq!(hsp.site.spool_bytes(), 0);
        hsp.wait_for_log(&["INFO", "stopped"]);
    });
}

/// Verifies: US-2, ADR-7
#[test]
fn a_stop_starts_no_poll_and_delivers_the_one_under_way() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::counting_behind(&gate);
    let mut hsp = Site::new(&core, [&device]).start();
    device.wait_for_polls(1);

    hsp.process.signal(Signal::TERM);
    hsp.wait_for_status("stopping");
    gate.open();

    hsp.process.outcome().expect(0);
    assert_eq!(core.numbers_from(&device), [0]);
    assert_eq!(device.polls(), 1);
}

/// Verifies: ADR-7
#[test]
fn a_stop_abandons_a_device_that_hangs_and_further_signals_change_nothing() {
    let core = Core::start();
    let (hanging, healthy) = (Device::always(Reply::nothing()), Device::counting());
    let mut hsp = Site::new(&core, [&hanging, &healthy]).start();
    hanging.wait_for_polls(1);
    healthy.wait_for_polls(2);

    hsp.process.signal(Signal::TERM);
    hsp.wait_for_status("stopping");
    hsp.process.signal(Signal::HUP);
    hsp.process.end_with(Signal::INT).expect(0);

    assert_nothing_lost(&healthy, &core);
}

/// Verifies: FR-7
#[test]
fn a_stop_before_the_core_ever_answered_is_clean() {
    let mut hsp = Site::deserted().launch();
    hsp.wait_for_log(&["WARN", "refused"]);

    hsp.stop();

    assert_lacks(&hsp.site.log(), "started successfully");
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_stop_that_loses_samples_logs_their_number_and_exits_with_2() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::serving_only(7, &gate);
    let mut hsp = Site::new(&core, [&device]).with("spool.mode", "never").start_then_lose(&core);
    gate.open();
    hsp.wait_for_count("samples.pending", 7);

    hsp.process.end_with(Signal::TERM).expect(2);

    hsp.wait_for_log(&["ERROR", " 7 ", "lost"]);
    assert!(!hsp.site.path("hsp-spool").exists());
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_reload_that_hangs_does_not_block_a_stop() {
    let (core, device) = (Core::start(), Device::counting());
    let mut hsp = Site::new(&core, [&device]).start();
    // A reload that opens a FIFO waits for a writer, as it would for a dead file server.
    let config = hsp.site.path("hsp.json");
    std::fs::remove_file(&config).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &config, 0o600.into()).unwrap();
    hsp.process.signal(Signal::HUP);
    let flags = rustix::fs::OFlags::WRONLY | rustix::fs::OFlags::NONBLOCK;
    let _writer =
        wait_for("the reload to block", || rustix::fs::open(&config, flags, 0.into()).ok());

    core.wait_for_fresh_sample(&device);
    hsp.stop();

    assert_nothing_lost(&device, &core);
}

/// Verifies: US-2, ADR-7
#[test]
fn a_stop_saves_large_samples_that_a_stalled_core_does_not_take() {
    let (core, gate) = (Core::start(), Gate::default());
    let devices = [(); 30].map(|()| {
        let gate = gate.clone();
        Device::scripted(move |visit| Reply::ok(padded(visit.number, 1 << 20)).behind(&gate))
    });
    let site = Site::new(&core, &devices).with("http_polling.interval_seconds", 600);
    core.behave(Behaviour::StopReading);
    let mut hsp = site.start();
    devices.iter().for_each(|device| device.wait_for_polls(1));
    gate.open();
    hsp.wait_for_count("samples.collected", devices.len());

    hsp.stop();

    assert_says(&site.run(&["spool", "list"]).expect(0), &["30 in", "none"]);
}
