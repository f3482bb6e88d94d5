//! What the backlog tells health and the sender.

use serde_json::json;

use super::{deliver_after_a_restart, stopped_with};
use crate::backlog::Limit;
use crate::backlog::spool::Disk;
use crate::simulation::{Bench, Faults};
use crate::testing::secs;

/// Verifies: NFR-8
#[test]
fn a_sample_is_overdue_from_the_end_of_its_batch_delay_in_the_ring_and_in_the_backlog() {
    for (mode, in_ring) in [("on_stop", 1), ("always", 0)] {
        let mut bench = Bench::in_outage(json!({ "spool.mode": mode }));
        bench.wait(2.0);
        bench.fetch(1, 10);

        bench.wait(3.5);

        let status = bench.hsp.status(bench.now);
        assert_eq!((status.samples.oldest_pending_seconds, status.overdue), (3.5, secs(2.5)));
        assert_eq!(
            (bench.hsp.ring.counts().pending, bench.hsp.backlog.has_unsent()),
            (in_ring, in_ring == 0)
        );
    }
}

/// Verifies: NFR-8, Norm-3
#[test]
fn damaged_bytes_add_up_over_the_files_that_are_read() {
    let mut bench = stopped_with(3, 10);
    bench.restart();
    bench.fetch(3, 10);
    bench.stop();
    for name in bench.disk.spool_files() {
        bench.disk.edit(&name, |file| _ = file.splice(12..12, *b"noise"));
    }

    assert_eq!(deliver_after_a_restart(&mut bench), [0; 0]);

    assert_eq!(bench.spool().damaged_bytes, 2 * "noise\n".len() as u64);
    assert_eq!(bench.logged("has lost nothing, but the file"), 2);
}

/// Verifies: NFR-8
#[test]
fn the_spools_size_is_that_of_its_files_with_those_that_are_set_aside() {
    let mut bench = Bench::new(json!({}));
    bench.core.refused.insert(0);
    bench.poll_for(2.0, 1, 100);
    bench.core.go_away(bench.now);
    bench.poll_for(1.0, 1, 100);
    bench.wait(1.0);

    let files = [bench.disk.list("").unwrap(), bench.disk.list("set-aside").unwrap()].concat();
    let lens = files.iter().filter(|(name, _)| name != "ledger").map(|(_, len)| len);

    assert_eq!((bench.spool().set_aside, bench.spool().bytes), (1, lens.sum()));
}

/// Verifies: NFR-2
#[test]
fn a_backlog_that_the_disk_does_not_relieve_is_full_and_no_new_sample_wakes_the_sender() {
    let mut bench = Bench::in_outage(json!({}));
    bench.disk.state().faults.is_full = true;

    let states = [10, 10].map(|samples| {
        bench.fetch(samples, 1_000_000);
        bench.wait(1.0);
        (bench.hsp.backlog.is_full(), bench.hsp.backlog.write_delay())
    });

    assert_eq!(states, [(false, Some(secs(0.2))), (true, None)]);
}

/// Verifies: FR-31
#[test]
fn a_batch_waits_for_the_read_that_would_fill_it_unless_the_disk_fails_or_hangs() {
    let sound = Faults::default();
    for (faults, messages, waits) in [
        (Faults { file_delay: 0.4, ..sound }, 12, true),
        (Faults { file_delay: 0.4, ..sound }, 4, false),
        (Faults { file_delay: 9.0, ..sound }, 12, false),
        (Faults { read_error: Some(libc::EMFILE), ..sound }, 12, false),
    ] {
        // A read brings four of them.
        let mut bench = stopped_with(12, 200_000);
        bench.restart();
        while bench.hsp.backlog.memory_bytes() == 0 {
            bench.wait(0.001);
        }
        bench.disk.state().faults = faults;
        bench.wait(0.51);
        let read = (bench.hsp.backlog.memory_bytes() / 266_666) as u64;
        assert!(read < 12, "{faults:?}");

        let batch = bench.hsp.backlog.batch(Limit { messages, bytes: usize::MAX }, bench.now);

        assert_eq!(batch.is_none(), waits, "{faults:?} {messages}");
    }
}

/// Verifies: FR-26, NFR-8
#[test]
fn what_the_ring_discards_counts_as_dropped_and_not_as_an_operators_drop() {
    let mut bench =
        Bench::in_outage(json!({ "spool.mode": "never", "backpressure.enabled": false }));

    bench.fetch(302, 10);
    bench.wait(1.0);

    assert_eq!((bench.samples().dropped, bench.logged("`hsp spool drop`")), (2, 0));
}
