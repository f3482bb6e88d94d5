use std::time::UNIX_EPOCH;

use serde_json::json;

use super::monitor::{Look, Monitor};
use super::*;
use crate::ring::Marks;
use crate::schedule::Gap;
use crate::testing::{at, config, secs};

fn monitor(backpressure: bool) -> Monitor {
    Monitor::new(Marks::new(
        300,
        config(json!({ "backpressure.enabled": backpressure })).backpressure,
    ))
}

fn review(monitor: &mut Monitor, look: Look, time: f64) -> String {
    monitor.review(look, at(time), UNIX_EPOCH + secs(time)).concat()
}

/// Verifies: ADR-9
#[test]
fn a_ring_at_70_percent_is_warned_of_once_a_minute() {
    let mut monitor = monitor(true);

    let warned = [(0.0, 209), (1.0, 210), (60.9, 300), (61.0, 210)]
        .map(|(time, high_water)| {
            review(&mut monitor, Look { high_water, ..Look::default() }, time)
        })
        .map(|warning| warning.contains("210 of 300 samples; from 240 on, polls are held"));

    assert_eq!(warned, [false, true, false, true]);
}

/// Verifies: FR-27
#[test]
fn every_discarded_sample_is_told_of_once_and_shows_in_health_for_5_s() {
    let mut monitor = monitor(false);

    let told = [(0.0, 5, false), (1.0, 9, false), (60.0, 9, false), (61.0, 10, true)].map(
        |(time, dropped, is_last)| {
            let warning = review(&mut monitor, Look { dropped, is_last, ..Look::default() }, time);
            warning.split(" (").next().unwrap().to_owned()
        },
    );

    assert_eq!(told, ["Discarded 5 samples", "", "Discarded 4 samples", "Discarded 1 sample"]);
    assert_eq!([65.9, 66.0].map(|time| monitor.is_dropping(at(time))), [true, false]);
}

/// Verifies: ADR-9
#[test]
fn a_gap_is_told_in_clock_time() {
    let gap = Some(Gap { start: at(10.0), end: at(70.5), skipped: 60_000 });

    assert_eq!(
        review(&mut monitor(true), Look { gap, ..Look::default() }, 73.0),
        "Backpressure left a gap in the data from 1970-01-01T00:00:10.000Z to 1970-01-01T00:01:10.500Z, \
         with 60000 polls skipped"
    );
}

/// Verifies: NFR-1
#[test]
fn without_kept_connections_only_the_workers_need_files() {
    let needed = [true, false].map(|keep_alive| {
        let urls = ["http://a", "http://b", "http://c"];
        let settings = json!({ "http_polling.endpoints": urls, "http_polling.workers": 1, "http_polling.keep_alive": keep_alive });
        files_needed(&config(settings).polling)
    });

    assert_eq!(needed, [128 + 3, 128 + 1]);
}

/// Verifies: Arch-5, Norm-3
#[test]
fn the_death_of_a_vital_thread_stops_the_service_as_a_failure() {
    let absent_core = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let settings = json!({
        "grpc.server_port": absent_core.local_addr().unwrap().port(),
        "spool.mode": "never",
        "health.address": "127.0.0.1:0",
    });
    let notices = Notices::without_signals();
    let sender = notices.sender.clone();
    let mut service = Service::start(config(settings), notices).unwrap();
    let scheduler = Vital { name: "scheduler", parts: service.parts.clone(), notices: sender };

    assert_eq!(scheduler.run(|_| panic!("a bug")), None::<()>);

    assert!(!service.run_until(None));
    assert!(!service.stop().1);
}

/// Verifies: NFR-2
#[test]
fn the_cgroups_memory_limit_is_the_lowest_on_the_way_to_the_root() {
    let mount = crate::testing::scratch_directory();
    for (file, limit) in [
        ("a/b/memory.max", "max\n"),
        ("a/memory.max", "3000\n"),
        ("memory.max", "4000\n"),
        ("memory/c/memory.limit_in_bytes", "2000\n"),
    ] {
        std::fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
        std::fs::write(mount.path().join(file), limit).unwrap();
    }

    let limits = ["0::/a/b\n", "0::/\n", "5:pids:/a\n4:memory:/c\n0::/a\n", "5:pids:/a\n", ""]
        .map(|membership| memory::cgroup_limit(mount.path(), membership));

    assert_eq!(limits, [Some(3000), Some(4000), Some(2000), None, None]);
}

/// Verifies: Arch-5
#[test]
fn a_stuck_thread_starves_the_watchdog_and_is_logged_once_at_half_time() {
    use systemd::Verdict::{Feed, Report, Wait};
    let mut watchdog = systemd::Watchdog::new(secs(120.0), at(0.0));
    let stuck = Some("sender");

    let verdicts =
        [(10.0, None), (69.0, stuck), (70.0, stuck), (71.0, stuck), (72.0, None), (132.0, stuck)]
            .map(|(time, stuck)| watchdog.review(stuck, at(time)));

    assert_eq!(verdicts, [Feed, Wait, Report("sender"), Wait, Feed, Report("sender")]);
}
