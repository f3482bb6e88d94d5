//! When each spool mode writes and syncs, on a disk that works.

use serde_json::json;

use super::deliver_after_a_restart;
use crate::simulation::{Bench, CoreState};
use crate::testing::secs;

fn is_written(bench: &Bench) -> bool {
    bench.disk.state().appended_bytes > 0
}

/// Verifies: FR-26, US-2, ADR-10
#[test]
fn mcdc_an_undelivered_sample_is_written_when_its_mode_says() {
    for (mode, written) in [
        ("always", [false, true, true, true, true]),
        ("on_outage", [false, false, false, true, true]),
        ("on_stop", [false, false, false, false, true]),
        ("never", [false; 5]),
    ] {
        let mut bench = Bench::new(json!({ "spool.mode": mode }));
        bench.core.state = CoreState::Forgetful;
        bench.fetch(1, 100);

        let mut seen = Vec::from([0.19, 0.25, 1.99, 2.05].map(|time| {
            bench.wait(time - bench.seconds());
            is_written(&bench)
        }));
        bench.wait(20.0);
        assert_eq!(is_written(&bench), written[3], "{mode}");
        bench.stop();
        seen.push(is_written(&bench));

        assert_eq!(seen, written, "{mode}");
    }
}

#[test]
fn a_sample_that_is_delivered_at_once_is_never_written() {
    let mut bench = Bench::new(json!({ "grpc.max_batch_delay_seconds": 0.1 }));

    bench.poll_for(10.0, 10, 100);

    assert!(bench.samples().delivered >= 990 && !is_written(&bench));
}

#[test]
fn on_outage_also_writes_when_memory_is_full() {
    let mut bench = Bench::in_outage(json!({ "spool.mode": "on_outage" }));

    bench.poll_for(0.6, 2, 1 << 20);
    assert!(is_written(&bench));
}

/// Verifies: US-2
#[test]
fn a_healthy_stream_syncs_no_sample_and_keeps_no_file_for_long() {
    let mut bench = Bench::new(json!({}));

    for _ in 0..60 {
        bench.poll_for(1.0, 10, 100);
        assert!(bench.disk.spool_files().len() <= 2 && bench.spool().bytes < 50_000);
    }

    assert!(is_written(&bench));
    assert_eq!(bench.disk.state().synced_bytes, 0);
}

/// Verifies: US-2
#[test]
fn what_is_2_s_overdue_is_synced() {
    let mut bench = Bench::in_outage(json!({}));
    bench.fetch(1, 100);

    let synced = [2.99, 0.02].map(|seconds| {
        bench.wait(seconds);
        bench.disk.state().synced_bytes > 0
    });

    assert_eq!(synced, [false, true]);
}

/// Verifies: FR-26, US-2, NFR-2
#[test]
fn an_outage_of_more_than_memory_holds_leaves_no_gap() {
    for (mode, skips) in [("always", false), ("on_outage", false), ("on_stop", true)] {
        let mut bench = Bench::in_outage(json!({ "spool.mode": mode }));

        bench.poll_for(40.0, 6, 16_000);
        assert!(bench.samples().oldest_pending_seconds >= 39.9);
        bench.core.state = CoreState::Prompt;
        bench.poll_for(6.0, 6, 16_000);
        bench.wait(1.1);

        assert_eq!((bench.skipped > 0, bench.core.missing()), (skips, vec![]), "{mode}");
        assert_eq!((bench.disk.spool_files(), bench.spool().bytes), (vec![], 0));
    }
}

/// Verifies: US-2
#[test]
fn a_kill_loses_at_most_the_last_quarter_second_and_repeats_nothing_that_is_2_s_old() {
    for state in [CoreState::Prompt, CoreState::Silent, CoreState::Away] {
        let mut bench = Bench::new(json!({}));
        bench.poll_for(3.0, 1, 100);
        bench.core.state = state;
        bench.poll_for(4.4, 1, 100);

        let killed = bench.now;
        bench.core.allow_duplicates(killed - secs(2.0));
        let lost = deliver_after_a_restart(&mut bench);

        assert!(
            lost.iter()
                .all(|serial| bench.core.samples[*serial as usize].fetched >= killed - secs(0.25))
        );
        let last_run = bench.hsp.last_run.unwrap();
        assert!(
            !last_run.stopped_cleanly
                && last_run.last_seen >= crate::testing::clock_at(killed - secs(1.0))
        );
    }
}

/// Verifies: ADR-9
#[test]
fn the_spool_takes_max_bytes_or_else_half_of_the_free_space() {
    for (max_bytes, limit) in [(Some(300_000), 300_000), (None, 500_000)] {
        let mut bench = Bench::in_outage(json!({ "spool.max_bytes": max_bytes }));
        bench.disk.state().capacity = Some(1_000_000);

        bench.poll_for(10.0, 1, 10_000);

        let spool = bench.spool();
        assert!((limit - 15_000..=limit).contains(&spool.bytes), "{}", spool.bytes);
        assert_eq!(spool.error.as_deref(), Some("the spool is full; see spool.max_bytes"));
        bench.core.state = CoreState::Prompt;
        bench.wait(6.0);
        assert_eq!((bench.core.missing(), bench.spool().error), (vec![], None));
    }
}

#[test]
fn never_still_delivers_what_an_earlier_run_has_left() {
    let mut bench = super::stopped_with(3, 100);
    bench.config = crate::testing::config(json!({ "spool.mode": "never" }));

    assert_eq!(deliver_after_a_restart(&mut bench), [0; 0]);
    assert!(bench.disk.spool_files().is_empty());
}

/// Verifies: US-2
#[test]
fn space_that_an_operator_frees_is_used_within_seconds() {
    for mode in ["always", "on_outage"] {
        let mut bench = Bench::in_outage(json!({ "spool.mode": mode }));
        bench.disk.state().capacity = Some(100_000);
        bench.poll_for(10.0, 1, 10_000);
        assert!(bench.spool().error.is_some());

        bench.disk.state().capacity = None;
        bench.wait(2.0);

        assert!(bench.spool().error.is_none() && bench.hsp.backlog.is_written(), "{mode}");
    }
}

#[test]
fn an_idle_run_writes_its_ledger_once_per_second_with_always_and_otherwise_not_at_all() {
    for (mode, writes) in [("always", 10), ("on_outage", 0), ("on_stop", 0)] {
        let mut bench = Bench::new(json!({ "spool.mode": mode }));
        bench.wait(1.5);
        bench.disk.state().overwrites = 0;

        bench.wait(10.0);

        assert_eq!(bench.disk.state().overwrites, writes, "{mode}");
    }
}

#[test]
fn a_file_ends_once_it_has_16_mib() {
    let mut bench = Bench::in_outage(json!({}));

    bench.poll_for(2.0, 3, 300_000);

    let lens = bench.disk.spool_files().into_iter().map(|name| bench.disk.content(&name).len());
    assert!(Vec::from_iter(lens.map(|len| len >> 20)) == [16, 6]);
}

#[test]
fn in_an_outage_on_outage_also_gathers_samples_for_200_ms() {
    let mut bench = Bench::in_outage(json!({ "spool.mode": "on_outage" }));
    bench.fetch(1, 100);
    bench.wait(4.0);

    bench.fetch(1, 100);
    bench.hsp.backlog.take_from(&bench.hsp.ring, false, bench.now);

    assert_eq!(bench.hsp.backlog.deadline(bench.now), Some(bench.now + secs(0.2)));
}
