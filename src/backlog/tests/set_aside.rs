//! The list of the samples that are set aside: its limits, its jobs and its timers.

use crate::backlog::set_aside::{Done, SetAside, Task};
use crate::backlog::spool::{Disk, Job, aside};
use crate::simulation::MemoryDisk;
use crate::testing::{at, clock_at};

/// Runs the jobs that are due.
fn work(list: &mut SetAside, disk: &MemoryDisk, time: f64) -> Vec<Done> {
    let done = std::iter::from_fn(|| {
        let (task, job) = list.next_job(at(time))?;
        Some(list.finish(task, job.run(disk, clock_at(at(time))).unwrap(), at(time)))
    });
    done.take(100).filter(|done| *done != Done::Nothing).collect()
}

/// Two samples that were set aside at 0 s.
fn two_on(disk: &MemoryDisk) -> SetAside {
    let mut list = SetAside::new([].into(), 0, at(0.0));
    [b"{0}", b"{1}"].iter().for_each(|message| list.add(*message, "code 7", at(0.0)));
    assert_eq!(work(&mut list, disk, 0.0), [Done::Written(0), Done::Written(1)]);
    list
}

fn due(list: &mut SetAside, disk: &MemoryDisk, time: f64) -> Option<u64> {
    work(list, disk, time);
    list.due(at(time)).map(|(id, _)| id)
}

#[test]
fn a_new_sample_gets_an_id_that_no_file_has_and_that_is_still_to_be_tried() {
    for (retry_from, id) in [(0, 8), (20, 20)] {
        let mut list = SetAside::new([(3, 100), (7, 50)].into(), retry_from, at(0.0));

        list.add(b"{}", "", at(0.0));

        let Some((_, Job::Append { name, .. })) = list.next_job(at(0.0)) else {
            panic!("no write")
        };
        assert_eq!(name, aside::name(id));
    }
}

/// Verifies: NFR-2
#[test]
fn nothing_more_is_set_aside_while_4_mib_wait_for_the_disk() {
    for (bytes, has_room) in [((4 << 20) - 1, true), (4 << 20, false)] {
        let mut list = SetAside::new([].into(), 0, at(0.0));

        list.add(&vec![b'x'; bytes - aside::encode(b"", "").len()], "", at(0.0));

        assert_eq!((list.has_room(), list.bytes), (has_room, bytes as u64));
    }
}

#[test]
fn the_limit_is_a_tenth_of_the_spool_or_100000_files() {
    for (files, spool_limit, is_over) in
        [(10, 100, false), (10, 99, true), (100_000, u64::MAX, false), (100_001, u64::MAX, true)]
    {
        let list = SetAside::new((0..files).map(|id| (id, 1)).collect(), 0, at(0.0));

        assert_eq!(list.is_over_limit(spool_limit), is_over, "{files} {spool_limit}");
    }
}

#[test]
fn orders_are_looked_for_twice_per_second_and_only_while_a_sample_is_set_aside() {
    let mut empty = SetAside::new([].into(), 0, at(0.0));
    assert!(empty.next_job(at(9.0)).is_none() && empty.timers() == [None; 3]);

    let mut list = two_on(&MemoryDisk::default());

    assert_eq!(list.timers(), [Some(at(0.5)), Some(at(60.0)), None]);
    assert!(list.next_job(at(0.499)).is_none());
    assert!(matches!(list.next_job(at(0.5)), Some((Task::Orders, _))));
}

/// Verifies: US-2
#[test]
fn retries_go_in_order_after_a_minute_and_can_be_put_off_by_another() {
    let disk = MemoryDisk::default();
    let mut list = two_on(&disk);
    assert_eq!([59.999, 60.0].map(|time| due(&mut list, &disk, time)), [None, Some(0)]);

    list.keep(0);
    list.postpone(at(60.0));

    assert_eq!([119.999, 120.0].map(|time| due(&mut list, &disk, time)), [None, Some(1)]);
}

#[test]
fn a_sample_that_is_accepted_frees_its_file_and_its_space_once() {
    let disk = MemoryDisk::default();
    let mut list = two_on(&disk);
    due(&mut list, &disk, 60.0);

    assert_eq!([list.remove(0), list.remove(0)], [true, false]);

    assert_eq!(due(&mut list, &disk, 60.0), Some(1));
    assert_eq!(disk.spool_files(), [aside::name(1)]);
    assert_eq!(list.bytes, disk.content(&aside::name(1)).len() as u64);
}

#[test]
fn a_drop_counts_only_the_files_that_were_written_and_are_gone() {
    let disk = MemoryDisk::default();
    let mut list = two_on(&disk);
    disk.remove(&aside::name(0)).unwrap();
    disk.put("set-aside/orders", b"5\n");
    let (task, job) = list.next_job(at(1.0)).unwrap();
    let output = job.run(&disk, clock_at(at(1.0))).unwrap();
    list.add(b"{2}", "code 7", at(1.0));

    let done = list.finish(task, output, at(1.0));

    assert_eq!((done, list.len()), (Done::Orders(aside::Orders { retry: false, dropped: 1 }), 2));
}
