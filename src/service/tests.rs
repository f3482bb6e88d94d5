use std::time::UNIX_EPOCH;

use serde_json::json;

use super::monitor::{Monitor, Readings};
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

fn review(monitor: &mut Monitor, readings: Readings, time: f64) -> String {
    monitor
        .review(readings, at(time), UNIX_EPOCH + secs(time))
        .into_iter()
        .map(|(_, line)| line)
        .collect()
}

/// Verifies: ADR-9
#[test]
fn a_ring_at_70_percent_is_warned_of_once_per_minute() {
    let mut monitor = monitor(true);

    let warned = [(0.0, 209), (1.0, 210), (60.9, 300), (61.0, 210)]
        .map(|(time, high_water)| {
            review(&mut monitor, Readings { high_water, ..Readings::default() }, time)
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
            let warning = review(
                &mut monitor,
                Readings { dropped, dropped_in_ring: dropped, is_last, ..Readings::default() },
                time,
            );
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
        review(&mut monitor(true), Readings { gap, ..Readings::default() }, 73.0),
        "Backpressure left a gap in the data from 1970-01-01T00:00:10.000Z to 1970-01-01T00:01:10.500Z, \
         with 60000 polls skipped"
    );
}

#[test]
fn a_spool_error_is_logged_once_per_minute_and_so_is_its_end() {
    let mut monitor = monitor(true);

    let lines = [(0.0, true), (1.0, true), (2.0, false), (3.0, true), (4.0, false), (60.0, true)]
        .map(|(time, fails)| {
            let spool_error = fails.then(|| "no disk".to_owned());
            review(&mut monitor, Readings { spool_error, ..Readings::default() }, time)
        });

    let (risk, works) = ("Samples are at risk: no disk", "The spool works again");
    assert_eq!(lines, [risk, "", works, "", "", risk]);
}

#[test]
fn each_hour_has_its_own_totals() {
    let mut totals = Totals::new(at(0.0));
    let mut snapshot = Snapshot::from(crate::status::Observations::default());
    (snapshot.samples.collected, snapshot.samples.delivered, snapshot.samples.dropped) =
        (100, 90, 1);
    (snapshot.http_error_count, snapshot.polls_skipped.overrun) = (5, 2);
    assert_eq!([3599.9, 3600.0].map(|time| totals.is_due(at(time))), [false, true]);
    totals.end_period(&snapshot, at(3600.0));

    (snapshot.samples.collected, snapshot.samples.delivered, snapshot.samples.pending) =
        (150, 142, 7);
    (snapshot.http_error_count, snapshot.polls_skipped.backpressure) = (6, 3);

    assert!(!totals.is_due(at(3630.0)));
    assert_eq!(
        totals.end_period(&snapshot, at(3630.0)),
        "Totals for the last 30 s: 50 samples collected, 52 delivered, 0 dropped, 7 pending; 1 failed \
         attempt; 3 polls skipped because the buffer was full, 0 because the previous poll had not finished"
    );
}

#[test]
fn a_start_says_how_long_hsp_was_down_and_how_the_last_run_ended() {
    let describe = |stopped_cleanly| {
        let last_run = backlog::LastRun { last_seen: UNIX_EPOCH, stopped_cleanly };
        record::describe_last_run(Some(last_run), UNIX_EPOCH + secs(42.0))
    };

    assert!(describe(true).starts_with("HSP was down for 42 s: the last run stopped cleanly"));
    assert!(describe(false).starts_with("HSP was down for at most 42 s: the last run did not end"));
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
    let (notices, _reload) = Notices::without_signals();
    let sender = notices.sender.clone();
    let mut service = Service::start(config(settings), notices).unwrap();
    let vital = VitalThreads { components: service.components.clone(), notices: sender };

    // It dies with the service's state locked, which the stop still has to read.
    let thread = vital.spawn("scheduler", |components| {
        let _state = lock(&components.state);
        panic!("a bug")
    });

    thread.unwrap().join().unwrap();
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
