//! `hsp.log`: its form, its place, and what cannot harm it.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use rustix::process::{Resource, Signal};

use crate::support::*;

/// Verifies: Arch-3, Arch-4, FR-3
#[test]
fn each_line_has_a_utc_time_a_level_and_a_thread_and_warnings_reach_stderr() {
    let (core, broken) = (Core::start(), Device::always(Reply::status("500 Oops")));
    let site = Site::new(&core, [&broken]);
    let mut command = site.command(&[]);
    command.env("TZ", "XXX-9");
    let start = SystemTime::now() - Duration::from_millis(1);
    let mut hsp = site.start_by(command);
    hsp.wait_for_log(&["WARN", &broken.url()]);
    hsp.stop();

    for line in site.log().lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let time = humantime::parse_rfc3339(words[0]).expect(line);
        assert!((start..=SystemTime::now()).contains(&time), "{line}");
        assert!(["INFO", "WARN", "ERROR"].contains(&words[1]), "{line}");
        assert!(words[2].starts_with('[') && words[2].ends_with(']'), "{line}");
    }
    hsp.process.wait_for_line(&["WARN", &broken.url()]);
    hsp.process.wait_for_line(&["HSP started successfully"]);
}

/// Verifies: Arch-3, Arch-4
#[test]
fn the_log_is_appended_to_across_restarts_in_the_configured_directory() {
    let site = Site::deserted().with("logging.directory", "logs/hsp");
    site.launch().stop();
    let first_run = site.log();
    assert_says(&first_run, &["hsp.json"]);

    site.launch().stop();

    assert_says(site.log().strip_prefix(&first_run).unwrap(), &["hsp.json"]);
    assert_eq!(fs::read_dir(site.path("logs/hsp")).unwrap().count(), 1);
    assert!(!site.path("tmp/hsp.log").exists());
}

/// Verifies: Arch-4
#[test]
fn a_log_of_100_mb_is_rotated_and_five_files_are_kept() {
    let site = Site::deserted();
    let files = || fs::read_dir(site.path("tmp")).unwrap().count();
    for round in 1..=6 {
        // Sparse, so that it costs no disk.
        let log = fs::File::options().append(true).create(true).open(site.log_path());
        log.unwrap().set_len(105_000_000).unwrap();

        site.launch().stop();

        assert!(fs::metadata(site.log_path()).unwrap().len() < 100_000);
        assert_eq!(files(), (round + 1).min(5));
    }
}

/// Verifies: Arch-4
#[test]
fn a_rotation_keeps_the_mode_and_leaves_other_files_alone() {
    let site = Site::deserted();
    let neighbours =
        ["hsp–old.log", "hspé.log", "hsp_r.log", "hsp_report.log", "hsp_r2001-01-01.log"];
    neighbours.iter().for_each(|name| site.write(&format!("tmp/{name}"), "mine"));
    let mode = || fs::metadata(site.log_path()).unwrap().permissions().mode() & 0o777;
    site.launch().stop();
    assert_eq!(mode() & 0o137, 0);

    for kept in [0o600, 0o640, 0o660, 0o640, 0o600] {
        let log = fs::File::options().append(true).open(site.log_path()).unwrap();
        log.set_permissions(fs::Permissions::from_mode(kept)).unwrap();
        log.set_len(105_000_000).unwrap();

        site.launch().stop();

        assert_eq!(mode(), kept);
        assert_says(&site.log(), &["has read", "HSP stopped"]);
    }
    assert!(neighbours.iter().all(|name| site.path("tmp").join(name).exists()));
}

/// Verifies: Arch-3
#[test]
fn a_second_instance_takes_a_log_of_its_own_and_says_so() {
    let first = Site::deserted().launch();

    let mut second = first.site.second().with("spool.directory", "second").launch();
    second.stop();

    second.process.wait_for_line(&["WARN", "Another HSP", "hsp-2.log", "logging.directory"]);
    assert_says(&fs::read_to_string(first.site.path("tmp/hsp-2.log")).unwrap(), &["HSP stopped"]);
    assert_lacks(&first.site.log(), "HSP stopped");
}

/// Verifies: Arch-3
#[test]
fn the_log_is_never_written_through_a_link() {
    type Link = fn(&Site) -> io::Result<()>;
    let links: [(&str, Link); 2] = [
        ("symbolic", |site| symlink(site.path("victim"), site.log_path())),
        ("hard", |site| fs::hard_link(site.path("victim"), site.log_path())),
    ];
    for_each_case(links, |link| {
        let site = Site::deserted();
        site.write("victim", "precious");
        link(&site).unwrap();

        let printed = site.run(&[]).expect(1);

        assert_says(&printed, &["hsp.log", "logging.directory"]);
        assert_eq!(fs::read_to_string(site.path("victim")).unwrap(), "precious");
    });
}

/// Verifies: Norm-3
#[test]
fn text_from_outside_forges_no_line_and_carries_no_control_code() {
    let core = Core::start();
    let forgery = "sorry\n2027-01-01T00:00:00.000Z INFO [main] forged\x1b[2J";
    core.behave(Behaviour::End(grpcio::RpcStatusCode::ABORTED, forgery));
    let devices = [
        Reply::ok("gives the Core something to abort"),
        Reply::status("302 Found\r\nLocation: /login\u{9b}2J\tforged"),
        Reply::status("500 \x1b[2Jforged"),
        Reply::raw(forgery).close(),
    ]
    .map(Device::always);
    let hsp = Site::new(&core, &devices).start();
    hsp.wait_for_log(&["sorry", "forged", &core.address.to_string()]);
    for device in &devices[1..] {
        hsp.wait_for_log(&["WARN", &device.url()]);
    }

    let status = hsp.site.run(&["status"]).stdout;
    assert_says(&status, &["forged"]);
    for text in [hsp.site.log(), hsp.process.stderr(), status] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
        assert_lacks(&text, "\n2027-01-01T00:00:00.000Z");
    }
    core.behave(Behaviour::Accept);
}

/// Verifies: FR-20, Arch-4
#[test]
fn a_fleet_of_dead_devices_does_not_flood_the_log() {
    let core = Core::start();
    let mut hsp = Site::new(&core, []).with_absent_devices(200).start();
    let urls =
        Vec::from_iter(hsp.endpoints().iter().map(|e| e["url"].as_str().unwrap().to_owned()));
    let names_all = |change: &str| {
        let log = hsp.site.log();
        urls.iter().all(|url| line_with(&log, &[change, url]).is_some())
    };

    hsp.wait_for_count("http_error_count", 2000);
    wait_until("each failure in the log", || names_all("failed"));
    let address = |url: &String| url.split('/').nth(2).unwrap().parse().unwrap();
    let _devices =
        Vec::from_iter(urls.iter().map(|url| Device::at(address(url), |_| Reply::ok(""))));
    wait_until("each recovery in the log", || names_all("recovered"));
    hsp.stop();

    let log = hsp.site.log();
    assert_says(&log, &["connection refused"]);
    assert!(log.lines().count() < 100, "{} lines", log.lines().count());
}

/// Verifies: Arch-5, Norm-3
#[test]
fn a_log_or_a_stderr_that_cannot_be_written_stops_neither_polling_nor_health() {
    type Harm = fn(&Hsp);
    let harms: [(&str, Harm); 3] = [
        ("only stderr is closed", |_| {}),
        ("the directory is deleted", |hsp| fs::remove_dir_all(hsp.site.path("tmp")).unwrap()),
        ("the disk is full", |hsp| hsp.process.limit(Resource::Fsize, Some(0))),
    ];
    for_each_case(harms, |harm| {
        let (core, device) = (Core::start(), Device::counting());
        // Health would rightly report a spool on the full disk.
        let site = Site::new(&core, [&device]).with("spool.mode", "never");
        let process = Process::spawn_with(site.command_after("trap '' XFSZ"), |command| {
            command.stderr(closed_pipe());
        });
        let mut hsp = Hsp::watch(&site, process);
        hsp.wait_for_status("running");

        harm(&hsp);
        // A dump and an outage give it plenty to write.
        hsp.process.signal(Signal::QUIT);
        core.go_away();
        hsp.wait_for_status("degraded");
        core.come_up();

        core.wait_for_fresh_sample(&device);
        hsp.wait_for_status("running");
        hsp.process.limit(Resource::Fsize, None);
        hsp.stop();
    });
}
