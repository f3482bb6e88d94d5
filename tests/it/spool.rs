//! The spool when all goes well with the disk: what is saved, when, where, and how it returns.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Verifies: FR-26, US-2, ADR-9
#[test]
fn by_default_an_outage_leaves_no_gap() {
    let (core, device) = (Core::start(), Device::counting());
    let mut hsp =
        Site::new(&core, [&device]).with("buffer.max_messages", 20).start_then_lose(&core);

    let health = hsp.wait_for_count("samples.pending", 60);
    assert_eq!(health.count("polls_skipped.backpressure"), 0);
    assert!(health.0["samples"]["oldest_pending_seconds"].as_f64() >= Some(59.0 * Site::INTERVAL));

    core.come_up();
    core.wait_for_fresh_sample(&device);
    hsp.stop();
    assert_nothing_lost(&device, &core);
    assert_eq!(hsp.site.spool_bytes(), 0);
}

/// Verifies: FR-7, US-2
#[test]
fn without_waiting_for_the_core_polling_starts_at_once_into_the_backlog() {
    let (core, device) = (Core::away(), Device::counting());
    let mut hsp = Site::new(&core, [&device]).with("http_polling.wait_for_core", false).start();
    assert_eq!(hsp.wait_for_count("samples.pending", 5).status(), "degraded");

    core.come_up();
    core.wait_for_fresh_sample(&device);

    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: US-3
#[test]
fn the_log_has_each_runs_totals_and_says_how_the_last_one_ended() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let mut hsp = site.start();
    core.wait_for_fresh_sample(&device);
    hsp.stop();
    let totals = format!("{0} collected, {0} delivered", device.polls());
    assert_says(
        &hsp.wait_for_log(&["Totals"]).replace(" samples", "").replace(" sample", ""),
        &[&totals],
    );

    let mut hsp = site.start();
    hsp.wait_for_log(&["HSP was down for", "stopped cleanly"]);
    hsp.wait_for_log(&["HSP waited", "for the Core"]);
    let ledger = || fs::read_to_string(site.path("hsp-spool/ledger")).unwrap();
    wait_until("this run's ledger", || ledger().contains(r#""stopped_cleanly":false"#));
    hsp.kill();

    site.start().wait_for_log(&["HSP was down for at most", "did not end cleanly"]);
}

/// Verifies: US-2
#[test]
fn a_spool_of_version_1_is_delivered_whole() {
    let (core, fixtures) = (Core::start(), project_path("tests/fixtures"));
    let site = Site::new(&core, []).with_absent_devices(1);
    fs::create_dir(site.path("hsp-spool")).unwrap();
    for file in spool_files_in(&fixtures.join("spool-v1")) {
        fs::copy(&file, site.path("hsp-spool").join(file.file_name().unwrap())).unwrap();
    }
    let expected = fs::read_to_string(fixtures.join("spool-v1.jsonl")).unwrap();

    site.start().wait_for_count("samples.delivered", expected.lines().count());

    let requests = core.requests();
    let messages = requests.iter().flat_map(|request| request.messages());
    assert!(messages.map(|message| &message.text).eq(expected.lines()));
    assert_eq!(site.spool_bytes(), 0);
}

/// Verifies: US-2, ADR-7
#[test]
fn what_a_stop_cannot_deliver_is_sent_first_after_the_next_start_and_then_deleted() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]).with("spool.mode", "on_stop");
    let mut hsp = site.start();
    core.wait_for_fresh_sample(&device);
    core.behave(Behaviour::NeverAcknowledge);
    hsp.wait_for_count("samples.pending", 8);
    assert_eq!(site.spool_bytes(), 0);

    hsp.stop();
    let undelivered = device.polls() - core.numbers_from(&device).len();
    let file = fs::read(&site.spool_files()[0]).unwrap();
    assert!(file.starts_with(b"HSPSPOOL\x02\x00\x00\x00"));

    core.behave(Behaviour::Accept);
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
        .with("spool.mode", "on_stop")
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

    core.behave(Behaviour::NeverAcknowledge);
    hsp.wait_for_count("samples.pending", 4);
    core.go_away();
    let health = hsp.wait_for_count("samples.pending", 40);
    assert_eq!(health.count("polls_skipped.backpressure"), 0);
    wait_until("the spool to be written", || site.spool_bytes() > 0);

    core.behave(Behaviour::Accept);
    core.come_up();
    core.wait_for_fresh_sample(&device);
    wait_until("the spool to be deleted", || site.spool_files().is_empty());
    assert_eq!(hsp.count("samples.restored"), 0);
    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: US-2
#[test]
fn a_core_that_keeps_failing_in_mid_replay_loses_nothing() {
    let (core, device) = (Core::start(), Device::counting());
    let mut hsp = Site::new(&core, [&device]).start();

    for _ in 0..3 {
        core.behave(Behaviour::Refuse(1));
        let streams = core.streams();
        wait_until("refused replays", || core.streams() >= streams + 3);
        core.behave(Behaviour::Accept);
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
    core.behave(Behaviour::StopReading);
    let mut hsp = site.start();

    wait_until("the spool to fill", || site.spool_bytes() > 1 << 20);
    assert_eq!(core.streams(), 1);

    core.behave(Behaviour::Accept);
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
        let site = Site::new(&core, [&device]).with("spool.directory", setting);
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

/// Verifies: US-2, NFR-8
#[test]
fn the_service_reports_the_samples_that_a_run_by_hand_has_left() {
    let (core, device) = (Core::start(), Device::counting());
    let (by_hand, _) = spool_left_by_a_crash(&core, &[padded(0, 10)]);
    let site = by_hand.with("http_polling.endpoints", vec![device.url()]);
    let mut service = site.command(&[]);
    service.env("STATE_DIRECTORY", site.path("state"));

    let hsp = site.start_by(service);
    hsp.wait_for_reason(&[site.path("hsp-spool").to_str().unwrap(), "holds undelivered samples"]);

    fs::remove_dir_all(site.path("hsp-spool")).unwrap();
    hsp.reload(|site| site);
    hsp.wait_for_status("running");
}
