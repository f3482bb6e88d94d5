//! A disk whose calls fail.

use std::io::Error;

use super::{Bench, names};
use crate::send::spool::{Place, disk};
use crate::testing::{at, scratch_directory};

/// Verifies: US-2, Norm-3
#[test]
fn a_shortage_of_open_files_puts_a_read_off_and_costs_nothing() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    bench.append(["a"]);
    bench.keeper.turn(at(1.0));
    bench.keeper.disk().open = |_| Err(Error::from_raw_os_error(libc::EMFILE));

    bench.spool.pop_if(|_| true);
    assert_eq!((bench.keeper.turn(at(2.0)), bench.keeper.deadline()), (false, Some(at(2.5))));

    *bench.keeper.disk() = disk::REAL;
    assert_eq!((bench.keeper.turn(at(2.5)), bench.keeper.deadline()), (true, None));
    assert_eq!(bench.take_all(), ["a"]);
}

/// Verifies: US-2, Norm-3
#[test]
fn a_file_that_cannot_be_read_is_passed_over_and_kept_for_the_next_start() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    bench.append(["a"]);
    bench.keeper.disk().open = |_| Err(Error::from_raw_os_error(libc::EIO));

    assert_eq!((bench.take_all().len(), bench.spool.take_count()), (0, (0, 1)));

    assert_eq!((bench.close(), names(directory.path()).len()), (0, 1));
    assert_eq!(Bench::open(directory.path()).take_all(), ["a"]);
}

/// Verifies: US-2, Norm-3
#[test]
fn a_failed_sync_is_shown_and_its_undelivered_records_count_as_lost_at_the_stop() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    bench.spool.append("a".into(), Place::Outbox);
    bench.append(["b", "c"]);
    bench.keeper.disk().sync = |_| Err(Error::from_raw_os_error(libc::EIO));
    bench.keeper.turn(at(0.5));
    *bench.keeper.disk() = disk::REAL;

    bench.release(1);

    assert_eq!(bench.spool.status().error.as_deref(), Some("input/output error"));
    bench.spool.close();
    assert_eq!(bench.keeper.run(&Default::default()), 2);
}
