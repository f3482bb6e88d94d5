//! A disk that is slow, full or broken.

use serde_json::json;

use super::stopped_with;
use crate::backlog::spool::Disk;
use crate::simulation::{Bench, CoreState, Faults};

fn error(bench: &Bench) -> String {
    bench.spool().error.unwrap_or_default()
}

/// Verifies: US-2, Arch-5, NFR-8
#[test]
fn a_bad_disk_never_slows_a_healthy_stream_and_health_names_it() {
    let sound = Faults::default();
    for (faults, words) in [
        (Faults { is_full: true, ..sound }, "cannot write the spool: no space left on device"),
        (Faults { is_read_only: true, ..sound }, "cannot write the spool: read-only file system"),
        (
            Faults { file_delay: 30.0, ..sound },
            "the spool's disk is slow: a read or write took over",
        ),
    ] {
        let mut bench = Bench::new(json!({}));
        bench.poll_for(1.0, 1, 100_000);

        bench.disk.state().faults = faults;
        bench.poll_for(25.0, 1, 100_000);
        assert!(error(&bench).starts_with(words), "{}", error(&bench));
        bench.disk.state().faults = sound;
        bench.wait(12.0);

        assert!(bench.core.longest_delay() <= 1.0);
        assert_eq!(
            (bench.skipped, bench.core.missing(), error(&bench)),
            (0, vec![], String::new())
        );
    }
}

/// Verifies: US-2
#[test]
fn with_300_ms_per_sync_the_backlog_still_drains_and_no_poll_is_skipped() {
    for mode in ["always", "on_outage"] {
        let mut bench = Bench::in_outage(json!({ "spool.mode": mode }));
        bench.disk.state().faults.sync_delay = 0.3;
        bench.poll_for(10.0, 10, 40_000);

        bench.core.state = CoreState::Prompt;
        bench.poll_for(6.0, 10, 40_000);

        assert!(bench.samples().oldest_pending_seconds < 1.1, "{mode}");
        assert_eq!((bench.skipped, bench.spool().error), (0, None));
    }
}

/// Verifies: Norm-3, NFR-8
#[test]
fn after_a_failed_sync_the_spool_is_failing_until_a_sync_succeeds() {
    let mut bench = Bench::in_outage(json!({}));
    bench.wait(1.0);
    bench.disk.state().faults.fails_syncs = true;
    bench.poll_for(4.0, 1, 100);
    bench.core.state = CoreState::Prompt;

    bench.poll_for(20.0, 1, 100);
    assert!(error(&bench).starts_with("cannot sync the spool: input/output error"));
    bench.disk.state().faults.fails_syncs = false;
    bench.wait(1.0);

    assert_eq!(error(&bench), "");
}

/// Verifies: NFR-8
#[test]
fn a_sync_of_over_2_s_shows_in_health() {
    let mut bench = Bench::in_outage(json!({}));
    bench.disk.state().faults.sync_delay = 2.5;

    bench.poll_for(10.0, 1, 100);

    assert!(error(&bench).contains("a sync took over 2 s"));
}

/// Verifies: US-2, Arch-5
#[test]
fn a_shortage_of_open_files_costs_no_sample_and_a_file_that_cannot_be_read_is_kept() {
    for (read_error, dropped, kept) in [(libc::EMFILE, 0, 0), (libc::EIO, 3, 1)] {
        let mut bench = stopped_with(3, 100);
        bench.restart();
        (bench.core.state, bench.disk.state().faults.read_error) =
            (CoreState::Prompt, Some(read_error));

        bench.wait(1.0);
        assert!(error(&bench).starts_with("cannot read the spool"));
        bench.wait(20.0);
        bench.disk.state().faults.read_error = None;
        bench.wait(1.0);

        assert_eq!((bench.samples().dropped, bench.samples().pending), (dropped, 0));
        assert_eq!([bench.spool().unreadable_files, bench.disk.spool_files().len()], [kept; 2]);
        // The next start can read it.
        assert_eq!(super::deliver_after_a_restart(&mut bench), [0; 0]);
    }
}

#[test]
fn a_file_that_cannot_be_deleted_is_named_and_is_not_sent_again() {
    let mut bench = stopped_with(3, 100);
    bench.restart();
    bench.wait(1.0);
    (bench.core.state, bench.disk.state().faults.is_read_only) = (CoreState::Prompt, true);

    bench.wait(10.0);
    assert_eq!(bench.logged("Cannot delete the spool file"), 1);
    bench.disk.state().faults.is_read_only = false;
    bench.stop();

    assert_eq!(super::deliver_after_a_restart(&mut bench), [0; 0]);
    assert_eq!(bench.disk.list("").unwrap().len(), 1, "only the ledger");
}

/// Verifies: NFR-8
#[test]
fn a_slow_write_shows_in_health_from_500_ms_on_and_for_5_s_after_its_end() {
    let mut bench = Bench::in_outage(json!({ "spool.mode": "on_outage" }));
    bench.wait(1.0);
    bench.fetch(1, 100);
    bench.wait(1.9);
    // The write begins at 3 s.
    bench.disk.state().faults.file_delay = 0.999;
    bench.wait(0.2);
    bench.disk.state().faults.file_delay = 0.0;

    let is_slow = [3.499, 3.5, 8.999, 9.0].map(|time| {
        bench.wait(time - bench.seconds());
        error(&bench).contains("is slow")
    });

    assert_eq!(is_slow, [false, true, true, false]);
}

#[test]
fn a_file_that_gives_errors_is_passed_over_after_four_tries() {
    let mut bench = stopped_with(3, 100);
    bench.restart();
    bench.disk.state().faults.read_error = Some(libc::EIO);

    let dropped = [1.4, 0.2].map(|seconds| (bench.wait(seconds), bench.samples().dropped).1);

    assert_eq!(dropped, [0, 3]);
}
