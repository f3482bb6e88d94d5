//! What a stop saves, how long it takes, and what it counts as lost.

use serde_json::json;

use super::deliver_after_a_restart;
use crate::backlog::spool::Disk;
use crate::simulation::{Bench, Faults};

/// 100 MB of messages that are only in the ring.
fn loaded(faults: Faults) -> Bench {
    let mut bench = Bench::in_outage(json!({ "spool.mode": "on_stop", "spool.max_bytes": 1024 }));
    bench.wait(1.0);
    bench.fetch(75, 1_000_000);
    bench.disk.state().faults = faults;
    bench
}

/// Verifies: US-2, ADR-7
#[test]
fn a_stop_goes_on_for_as_long_as_the_disk_makes_progress_and_past_max_bytes() {
    let mut bench = loaded(Faults { file_delay: 0.2, sync_delay: 1.0, ..Faults::default() });

    assert_eq!(bench.stop(), 0);

    assert!(bench.seconds() > 20.0);
    bench.disk.state().faults = Faults::default();
    bench.disk.cut_power(&mut fastrand::Rng::with_seed(1));
    assert_eq!(deliver_after_a_restart(&mut bench), [0; 0]);
    assert!(bench.hsp.last_run.unwrap().stopped_cleanly);
}

/// Verifies: ADR-7
#[test]
fn a_stop_syncs_in_steps_of_16_mib() {
    let mut bench = loaded(Faults { sync_delay: 0.5, ..Faults::default() });
    bench.hsp.begin_stop(bench.now);

    for _ in 0..40 {
        bench.wait(0.1);
        let disk = bench.disk.state();
        assert!(disk.appended_bytes - disk.synced_bytes < 18 << 20);
    }

    assert!(bench.disk.state().synced_bytes > 32 << 20);
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_stop_gives_up_after_5_s_without_progress_and_counts_what_it_loses() {
    let sound = Faults::default();
    for faults in [
        Faults { is_full: true, ..sound },
        Faults { file_delay: 3600.0, ..sound },
        Faults { sync_delay: 3600.0, ..sound },
        Faults { fails_syncs: true, ..sound },
    ] {
        let mut bench = loaded(faults);

        assert_eq!(bench.stop(), 75, "{faults:?}");

        assert!((6.0..12.0).contains(&bench.seconds()), "{faults:?}: {}", bench.seconds());
    }
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_stop_counts_the_samples_whose_file_has_vanished() {
    let mut bench = Bench::in_outage(json!({}));
    bench.poll_for(1.0, 1, 100);
    bench.wait(5.0);

    bench.disk.remove(&bench.disk.spool_files()[0]).unwrap();

    assert_eq!(bench.stop(), 10);
}

/// Verifies: ADR-7
#[test]
fn never_loses_only_what_this_run_has_collected() {
    let mut bench = super::stopped_with(3, 100);
    bench.config = crate::testing::config(json!({ "spool.mode": "never" }));
    bench.restart();

    bench.fetch(2, 100);

    assert_eq!(bench.stop(), 2);
    assert_eq!(deliver_after_a_restart(&mut bench), [3, 4]);
}

/// Verifies: ADR-7
#[test]
fn time_in_which_the_disk_had_nothing_to_do_does_not_count_against_it() {
    let mut bench = Bench::in_outage(json!({}));
    bench.hsp.begin_stop(bench.now);
    bench.wait(6.0);

    bench.fetch(1, 100);
    bench.hsp.ring.close();

    assert_eq!(bench.hsp.save(bench.now), None);
    bench.wait(0.1);
    assert_eq!(bench.hsp.save(bench.now), Some(0));
}

#[test]
fn never_does_not_wait_for_the_disk() {
    let mut bench = Bench::in_outage(json!({ "spool.mode": "never" }));
    bench.fetch(30, 1_000_000);

    assert_eq!(bench.stop(), 30);

    assert!(bench.seconds() < 0.1, "{}", bench.seconds());
}
