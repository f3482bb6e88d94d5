//! Records and file names, and the job that reads records.

use std::ops::Range;
use std::time::UNIX_EPOCH;

use super::name;
use crate::backlog::spool::format::{self, FileName};
use crate::backlog::spool::{Job, READ_BYTES, Run};
use crate::simulation::MemoryDisk;

fn read(file: &[u8], indexes: Range<u64>) -> Run {
    let disk = MemoryDisk::default();
    disk.put(&name(0), file);
    let job = Job::Read { name: name(0), start: FileName::new(0).start(), indexes };
    job.run(&disk, UNIX_EPOCH).unwrap().into_run()
}

#[test]
fn the_space_that_is_planned_for_a_record_is_enough_for_the_last_of_a_file() {
    let mut record = Vec::new();

    format::append_record(&mut record, 999_999, b"{message}");

    assert_eq!(format::record_len("{message}".len()), record.len() as u64);
}

#[test]
fn a_name_is_hsps_only_in_the_form_that_hsp_writes() {
    for (name, is_hsps) in [
        ("9999999999999999.spool", true),
        ("000000000007+12.spool", true),
        ("10000000000000000.spool", false),
        ("000000000007+0.spool", false),
        ("0000000000007.spool", false),
    ] {
        assert_eq!(FileName::parse(name).is_some(), is_hsps, "{name}");
    }
}

/// Verifies: Norm-3
#[test]
fn a_read_gives_the_first_unbroken_run_and_only_the_damage_that_is_new() {
    let mut file = format::HEADER.to_vec();
    for index in 0..6 {
        format::append_record(&mut file, index, b"{}");
        if [2, 5].contains(&index) {
            *file.iter_mut().nth_back(1).unwrap() = b'?';
        }
    }

    for (wanted, found, damaged_bytes) in
        [(0..6, 0..2, 0), (0..1, 0..1, 0), (2..6, 3..5, 14), (4..6, 4..5, 0), (5..6, 6..6, 14)]
    {
        let run = read(&file, wanted.clone());

        let indexes = run.first_index..run.first_index + run.messages.len() as u64;
        assert_eq!((indexes, run.damaged_bytes), (found, damaged_bytes), "{wanted:?}");
    }
}

/// Verifies: NFR-2
#[test]
fn a_read_ends_once_it_has_1_mib() {
    let quarter = vec![b'{'; READ_BYTES / 4];

    assert_eq!(read(&format::file_of(&[&quarter[..]; 6]), 0..6).messages.len(), 4);
}
