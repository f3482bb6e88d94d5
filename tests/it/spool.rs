//! The spool when all goes well with the disk: what is saved, when, where, and how it returns.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Verifies: US-2, ADR-7
#[test]
fn what_a_stop_cannot_deliver_is_sent_first_after_the_next_start_and_then_deleted() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let mut hsp = site.start();
    core.wait_for_fresh_sample(&device);
    core.behave(Conduct::NeverAcknowledge);
    hsp.wait_for_count("samples.pending", 8);
    assert_eq!(site.spool_bytes(), 0);

    hsp.stop();
    let undelivered = device.polls() - core.numbers_from(&device).len();
    let file = fs::read(&site.spool_files()[0]).unwrap();
    assert!(file.starts_with(b"HSPSPOOL\x01\x00\x00\x00"));

    core.behave(Conduct::Accept);
    let mut hsp = site.start();
    core.wait_for_fresh_sample(&device);
    assert_eq!(hsp.count("samples.restored"), undelivered);
    wait_until("the spool to be deleted", || site.spool_files().is_empty());
    hsp.stop();

    assert_eq!(core.numbers_from(&device), Vec::from_iter(0..device.polls()));
    let accepted = core.messages_from(&device.url());
    for request in core.requests() {
        assert!(request.messages().iter().all(|message| accepted.contains(message)));
    }
}

/// Verifies: US-2, ADR-7
#[test]
fn a_stop_saves_the_samples_that_wait_for_room_even_past_max_bytes() {
    let (core, gate) = (Core::start(), Gate::default());
    let devices = [(); 6].map(|()| {
        let gate = gate.clone();
        Device::scripted(move |visit| Reply::ok(padded(visit.number, 200_000)).behind(&gate))
    });
    let site = Site::new(&core, &devices)
        .with("http_polling.interval_seconds", 0.5)
        .with("buffer.max_messages", 2)
        .with("spool.max_bytes", 1 << 20);
    let mut hsp = site.start_then_lose(&core);
    for device in &devices {
        device.wait_for_polls(1);
    }
    gate.open();
    hsp.wait_for_count("polls_skipped.backpressure", 6);

    hsp.stop();
    assert!(site.spool_bytes() > 1 << 20);

    core.come_up();
    let mut hsp = site.start();
    hsp.wait_for_count("samples.restored", 6);
    hsp.stop();
    for device in &devices {
        assert_nothing_lost(device, &core);
    }
}

/// Verifies: US-2
#[test]
fn on_outage_polling_goes_on_with_no_gap_and_a_healthy_stream_leaves_the_disk_alone() {
    let (core, device) = (Core::start(), Device::counting());
    let site =
        Site::new(&core, [&device]).with("spool.mode", "on_outage").with("buffer.max_messages", 20);
    let mut hsp = site.start();
    hsp.wait_for_count("samples.delivered", 5);
    assert_eq!(site.spool_bytes(), 0);

    core.behave(Conduct::NeverAcknowledge);
    hsp.wait_for_count("samples.pending", 4);
    core.go_away();
    let health = hsp.wait_for_count("samples.pending", 40);
    assert_eq!(health.count("polls_skipped.backpressure"), 0);
    assert!(site.spool_bytes() > 0);

    core.behave(Conduct::Accept);
    core.come_up();
    core.wait_for_fresh_sample(&device);
    wait_until("the spool to be deleted", || site.spool_files().is_empty());
    assert_eq!(hsp.count("samples.restored"), 0);
    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: US-2
#[test]
fn on_outage_a_core_that_keeps_failing_in_mid_replay_loses_nothing() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]).with("spool.mode", "on_outage");
    let mut hsp = site.start();

    for _ in 0..3 {
        core.behave(Conduct::Refuse(1));
        let streams = core.streams();
        wait_until("refused replays", || core.streams() >= streams + 3);
        core.behave(Conduct::Accept);
        hsp.wait_for_growth("samples.delivered", 1);
    }

    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: US-2
#[test]
fn on_outage_a_stream_that_is_up_and_takes_nothing_is_spooled_too() {
    let (core, device) = (Core::start(), Device::counting_padded(500_000));
    let site =
        Site::new(&core, [&device]).with("spool.mode", "on_outage").with("buffer.max_messages", 5);
    core.behave(Conduct::StopReading);
    let mut hsp = site.start();

    wait_until("the spool to fill", || site.spool_bytes() > 1 << 20);
    assert_eq!(core.streams(), 1);

    core.behave(Conduct::Accept);
    hsp.wait_for_count("samples.delivered", device.polls());
    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: US-2, FR-31
#[test]
fn spooled_samples_survive_a_kill_and_return_under_the_request_limit_then_in_force() {
    let core = Core::start();
    let bodies = [1000, 30_000, 30_000, 90_000, 1000].map(|size| padded(size, size));
    let (site, url) = spool_left_by_a_crash(&core, &bodies);

    let _hsp = site
        .with("grpc.max_request_bytes", 70_000)
        .with("http_polling.max_body_bytes", 1000)
        .start();

    let messages = core.wait_for_messages(&url, bodies.len());
    assert!(messages.iter().map(|message| &message.payload).eq(&bodies));
    for request in core.requests() {
        assert!(request.encoded.len() <= 70_000 || request.messages().len() == 1);
    }
}

/// Verifies: FR-9
#[test]
fn the_spool_is_private_and_lies_where_the_setting_or_else_the_environment_says() {
    let cases = [
        ("hsp-spool", (None, None)),
        ("state/hsp-spool", (None, Some("state"))),
        ("deep/down", (Some("deep/down"), Some("state"))),
    ];
    for_each_case(cases.map(|case| (case.0, case)), |(expected, (setting, state))| {
        let (core, device) = (Core::start(), Device::counting());
        let site = Site::new(&core, [&device])
            .with("spool.mode", "on_outage")
            .with("spool.directory", setting);
        let mut command = site.command(&[]);
        command.envs(state.map(|state| ("STATE_DIRECTORY", site.path(state))));
        let _hsp = site.start_by(command);
        core.go_away();

        let directory = site.path(expected);
        let file = wait_for("a spool file", || spool_files_in(&directory).pop());

        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!((mode(&directory), mode(&file)), (0o700, 0o600));
        core.come_up();
    });
}
