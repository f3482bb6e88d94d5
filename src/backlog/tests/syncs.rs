//! What is synced in which order, and what a failed sync costs.

use std::mem::take;

use serde_json::json;

use super::stopped_with;
use crate::backlog::spool::aside;
use crate::simulation::{Bench, CoreState, Faults};

/// Verifies: ADR-7
#[test]
fn a_new_file_is_synced_before_its_directory_and_that_before_the_ledger() {
    let mut bench = Bench::new(json!({}));
    bench.wait(1.0);
    assert_eq!(take(&mut bench.disk.state().syncs), ["", "ledger"]);

    bench.core.refused.insert(0);
    bench.fetch(2, 100);
    bench.wait(2.0);
    assert_eq!(take(&mut bench.disk.state().syncs), [&aside::name(0), "set-aside", "", "ledger"]);

    bench.core.go_away(bench.now);
    bench.fetch(1, 100);
    bench.wait(4.0);
    let file = bench.disk.spool_files().remove(0);
    assert_eq!(bench.disk.state().syncs, [&file, "", "ledger"]);
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_stop_counts_the_samples_of_each_failed_sync_and_no_others() {
    let mut bench = Bench::in_outage(json!({}));
    bench.wait(1.0);

    for (samples, fails) in [(1, true), (2, false), (4, true), (8, false)] {
        bench.disk.state().faults.fails_syncs = fails;
        bench.fetch(samples, 100);
        bench.wait(4.0);
    }

    assert_eq!(bench.stop(), 1 + 4);
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_stop_counts_a_set_aside_sample_that_is_not_synced() {
    let mut bench = Bench::new(json!({}));
    (bench.core.refused, bench.disk.state().faults.fails_syncs) = ([0].into(), true);
    bench.fetch(2, 100);
    bench.wait(2.0);

    assert_eq!((bench.spool().set_aside, bench.stop()), (1, 1));
}

/// Verifies: ADR-7
#[test]
fn each_sync_that_makes_samples_safer_gives_a_stop_another_5_s() {
    let mut bench = Bench::in_outage(json!({}));
    bench.wait(1.0);
    bench.disk.state().faults.sync_delay = 3.0;
    bench.fetch(1, 100);

    assert_eq!(bench.stop(), 0);
}

#[test]
fn a_delivered_file_is_deleted_although_the_ledger_cannot_be_synced() {
    let sound = Faults::default();
    for faults in [Faults { fails_syncs: true, ..sound }, Faults { sync_delay: 3600.0, ..sound }] {
        let mut bench = stopped_with(3, 100);
        bench.disk.state().faults = faults;
        bench.restart();
        bench.core.state = CoreState::Prompt;

        bench.wait(10.0);

        assert_eq!(bench.disk.spool_files(), [""; 0], "{faults:?}");
    }
}
