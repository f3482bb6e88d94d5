//! The spool on a sound disk, and on one that takes no more.

use std::fs;

use super::{Bench, file, names, settings};
use crate::config;
use crate::send::spool::store::Store;
use crate::send::spool::{Origin, Place};
use crate::testing::{Wakes, at, scratch_directory};

fn large(letter: &str) -> String {
    letter.repeat((2 << 20) - 17)
}

/// Verifies: US-2
#[test]
fn a_file_is_its_header_and_a_checksummed_line_a_record() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    assert!(bench.spool.is_drained() && names(directory.path()).is_empty());

    bench.append(["123456789", "b"]);

    let expected = b"HSPSPOOL\x01\0\0\0\ncbf43926 123456789\n\n71beeff9 b\n";
    assert_eq!(fs::read(file(directory.path(), 1)).unwrap(), expected);
    assert_eq!((bench.spool.status().bytes, bench.spool.take_count()), (44, (2, 0)));
}

/// Verifies: US-2
#[test]
fn the_spool_that_version_1_wrote_opens_whole() {
    let (fixture, directory) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/spool-v1"), scratch_directory());
    for name in names(fixture.as_ref()) {
        fs::copy(format!("{fixture}/{name}"), directory.path().join(name)).unwrap();
    }
    let mut bench = Bench::open(directory.path());

    let messages = bench.take_all();

    assert!(messages.iter().eq(fs::read_to_string(format!("{fixture}.jsonl")).unwrap().lines()));
    assert_eq!((messages.len(), bench.spool.status().damaged_bytes), (5, 0));
}

/// Verifies: US-2
#[test]
fn a_file_ends_at_4_mib_and_is_deleted_once_all_its_records_are_released() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    bench.append([large("a"), large("b"), "c".to_owned()]);
    assert_eq!(fs::metadata(file(directory.path(), 1)).unwrap().len(), 4 << 20);
    assert_eq!(bench.take_all(), [large("a"), large("b"), "c".to_owned()]);

    let left = [1, 1, 1].map(|records| {
        bench.release(records);
        (names(directory.path()).len(), bench.spool.status().bytes)
    });

    assert_eq!(left, [(2, (4 << 20) + 24), (1, 24), (0, 0)]);
    bench.append(["d"]);
    assert_eq!(
        (names(directory.path()), bench.take_all()),
        (vec!["000000000003.spool".into()], vec!["d".into()])
    );
}

/// Verifies: US-2
#[test]
fn after_a_stop_only_the_unacknowledged_return_and_after_a_crash_all_do() {
    for (stops, released, expected) in
        [(true, 1, &["b", "c"][..]), (true, 0, &["a", "b", "c"]), (false, 1, &["a", "b", "c"])]
    {
        let directory = scratch_directory();
        let mut bench = Bench::open(directory.path());
        bench.spool.append("a".into(), Place::Outbox);
        bench.append(["b", "c"]);
        assert_eq!(bench.take(), Some(("b".to_owned(), Origin::ThisRun)));
        bench.release(released);
        if stops {
            assert_eq!(bench.close(), 0);
        } else {
            drop(bench);
        }
        assert_eq!(names(directory.path())[0].contains('+'), expected.len() < 3);

        let mut bench = Bench::open(directory.path());
        bench.append(["new"]);

        for message in expected {
            assert_eq!(bench.take(), Some((message.to_string(), Origin::EarlierRun)));
            assert_eq!(bench.spool.take_count(), (1, 0));
        }
        assert_eq!(bench.take_all(), ["new"]);
    }
}

/// Verifies: NFR-2
#[test]
fn the_keeper_reads_only_on_demand_and_about_1_mib_ahead() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    let keeper = Wakes::of(&bench.spool.0.keeper);
    bench.append(["x"; 6].map(|letter| letter.repeat(1 << 19)));
    let ready = |bench: &Bench| bench.spool.0.mailbox.lock().unwrap().ready.len();
    assert_eq!((keeper.take(), ready(&bench)), (true, 0));

    let rounds = [false, false, true, false, true, true].map(|wanted| {
        bench.spool.pop_if(|_| wanted);
        (keeper.take(), bench.keeper.turn(at(0.0)), ready(&bench))
    });

    assert_eq!(
        rounds,
        [
            (true, true, 2),
            (false, false, 2),
            (true, true, 3),
            (false, false, 3),
            (false, false, 2),
            (true, true, 3)
        ]
    );
}

#[test]
fn the_keeper_is_woken_for_a_release_and_the_end_and_not_for_nothing() {
    let directory = scratch_directory();
    let bench = Bench::open(directory.path());
    bench.spool.append("a".into(), Place::Outbox);
    let keeper = Wakes::of(&bench.spool.0.keeper);

    bench.spool.release(0);
    assert_eq!((bench.spool.pop_if(|_| true), keeper.take()), (None, false));
    bench.spool.release(1);
    assert!(keeper.take());
    bench.spool.close();
    assert!(keeper.take());

    assert_eq!(bench.keeper.run(&Default::default()), 0);
    assert_eq!(names(directory.path()).len(), 0);
}

/// Verifies: US-2
#[test]
fn records_are_synced_half_a_second_after_the_first_was_written() {
    let directory = scratch_directory();
    let mut store = Store::open(&settings(directory.path())).unwrap();
    let deadlines = [1.0, 1.499, 1.5, 1.6].map(|time| {
        store.append("a".into(), Place::Backlog);
        store.write(at(time));
        store.sync_if_due(at(time));
        store.deadline()
    });
    assert_eq!(deadlines, [Some(at(1.5)), Some(at(1.5)), None, Some(at(2.1))]);
}

/// Verifies: US-2
#[test]
fn max_bytes_counts_what_is_on_disk_and_on_its_way_there() {
    let directory = scratch_directory();
    let mut bench =
        Bench::open_with(&config::Spool { max_bytes: 1000, ..settings(directory.path()) });
    bench.append(["a".repeat(277)]);
    bench.spool.append(vec![b'b'; 289], Place::Backlog);

    // 600 bytes are taken, and a record may need a header and its own 11.
    let answers =
        [377, 378].map(|len| (bench.spool.has_room_for(len), bench.spool.take_was_full()));
    assert_eq!((answers, bench.spool.take_was_full()), ([(true, false), (false, true)], false));

    bench.take_all();
    bench.release(2);
    assert!(bench.spool.has_room_for(977));
}

/// Verifies: US-2, NFR-2, Norm-3
#[test]
fn what_the_disk_refuses_waits_in_memory_up_to_4_mib_and_is_tried_again() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    fs::create_dir(file(directory.path(), 1)).unwrap();
    bench.append([large("a"), large("b")]);
    assert_eq!(bench.spool.status().error.as_deref(), Some("file exists"));
    assert!(bench.spool.has_room_for(1));
    bench.append(["c"]);
    assert!(!bench.spool.has_room_for(1));
    assert!(
        bench.spool.0.mailbox.lock().unwrap().unwritten_bytes
            < crate::send::SPOOL_MEMORY_BYTES as u64 / 2
    );

    fs::remove_dir(file(directory.path(), 1)).unwrap();
    assert_eq!([0.499, 0.5].map(|time| bench.keeper.turn(at(time))), [false, true]);

    assert!(bench.spool.has_room_for(1) && bench.spool.status().error.is_none());
    assert_eq!(bench.take_all(), [large("a"), large("b"), "c".to_owned()]);
}

/// Verifies: US-2, Norm-3
#[test]
fn what_never_reaches_the_disk_is_still_delivered_or_else_counted_at_the_stop() {
    for disk_recovers in [false, true] {
        let directory = scratch_directory();
        let mut bench = Bench::open(directory.path());
        fs::create_dir(file(directory.path(), 1)).unwrap();
        bench.spool.append("a".into(), Place::Outbox);
        bench.append(["b", "c", "d"]);

        assert_eq!(bench.take_all(), ["b", "c", "d"]);
        bench.release(2);
        bench.append(["e"]);

        if disk_recovers {
            fs::remove_dir(file(directory.path(), 1)).unwrap();
            assert_eq!(bench.close(), 0);
            assert_eq!(Bench::open(directory.path()).take_all(), ["c", "d", "e"]);
        } else {
            assert_eq!(bench.close(), 3);
        }
    }
}
