//! What a start makes of the files that it finds.

use std::ops::Range;

use super::{ledger, name, spool_of};
use crate::backlog::spool::format::{FileName, file_of};
use crate::backlog::spool::{Ledger, Survey, aside};

/// The number in each file's name, and the samples that it is to hold.
fn places(survey: &Survey) -> Vec<(u64, Range<u64>)> {
    survey.files.iter().map(|file| (file.name.number, file.first..file.end)).collect()
}

/// Verifies: US-2
#[test]
fn each_file_is_delivered_or_listed_or_gets_the_next_numbers() {
    let ledger = ledger(10, 20).map(|ledger| Ledger { lost_before: 4, ..ledger });
    let files = [(1, 2), (4, 3), (7, 3), (10, 0), (15, 4), (20, 0), (30, 3)];

    let survey = Survey::of(&spool_of(ledger, &files)).unwrap();

    assert_eq!(places(&survey), [(10, 10..15), (15, 15..20), (30, 20..23), (1, 23..25)]);
    assert_eq!(survey.delivered, [4, 7, 20].map(FileName::new));
    assert_eq!((survey.ledger.written, survey.warnings()), (25, vec![]));
}

/// Verifies: US-2
#[test]
fn a_file_that_is_partly_delivered_or_has_outgrown_the_ledger_is_listed_whole() {
    let survey = Survey::of(&spool_of(ledger(10, 13), &[(8, 4), (12, 5)])).unwrap();

    assert_eq!((places(&survey), survey.ledger.written), (vec![(8, 8..12), (12, 12..17)], 17));
}

#[test]
fn a_start_reads_only_the_headers_and_the_end_of_the_newest_file() {
    let disk = spool_of(ledger(0, 30_001), &[(0, 30_000), (30_000, 30_000)]);
    assert!(disk.content(&name(0)).len() > 600_000);

    let survey = Survey::of(&disk).unwrap();

    assert_eq!(survey.ledger.written, 60_000);
    assert!(disk.take_read_bytes() < 257 * 1024);
}

#[test]
fn a_last_record_that_is_longer_than_that_end_is_still_found() {
    let disk = spool_of(ledger(0, 1), &[]);
    disk.put(&name(0), &file_of(&[b"{}", &vec![b'{'; 300_000]]));

    assert_eq!(places(&Survey::of(&disk).unwrap()), [(0, 0..2)]);
}

/// Verifies: Norm-3
#[test]
fn a_file_that_a_power_cut_has_left_short_or_blank_is_not_taken_for_a_later_format() {
    for (content, unreadable) in [(&b"HSPSP"[..], 0), (&[0; 100], 0), (&[1; 100], 1)] {
        let disk = spool_of(ledger(0, 0), &[]);
        disk.put(&name(0), content);

        let survey = Survey::of(&disk).unwrap();

        assert_eq!([survey.unreadable.len(), survey.warnings().len()], [unreadable; 2]);
        assert_eq!(
            (survey.has_samples(), survey.delivered.len()),
            (unreadable > 0, 1 - unreadable)
        );
    }
}

#[test]
fn a_file_that_is_deleted_while_it_is_looked_at_is_no_fault() {
    for (read_error, warnings) in [(libc::ENOENT, 0), (libc::EIO, 2)] {
        let disk = spool_of(ledger(0, 3), &[(0, 3)]);
        disk.state().faults.read_error = Some(read_error);

        assert_eq!(Survey::of(&disk).unwrap().warnings().len(), warnings);
    }
}

#[test]
fn a_set_aside_sample_alone_is_something_to_deliver() {
    let disk = spool_of(None, &[]);
    assert!(!Survey::of(&disk).unwrap().has_samples());

    disk.put(&aside::name(0), &aside::encode(b"{}", ""));

    assert!(Survey::of(&disk).unwrap().has_samples());
}

#[test]
fn without_a_ledger_the_numbers_go_on_from_the_oldest_file_if_it_is_of_this_version() {
    for (version, goes_on) in [(2, true), (3, false)] {
        let disk = spool_of(None, &[(5, 3)]);
        disk.edit(&name(5), |file| file[8] = version);

        let Ledger { acknowledged, written, synced, lost_before, .. } =
            Survey::of(&disk).unwrap().ledger;

        assert_eq!([written - 3, synced, lost_before], [acknowledged; 3]);
        assert_eq!(acknowledged == 5, goes_on);
        assert!(FileName::parse(&name(2 * acknowledged)).is_some(), "{acknowledged} is too high");
    }
}

#[test]
fn only_version_1_shows_a_missing_file_by_its_names() {
    let disk = spool_of(None, &[(1, 1), (9, 1)]);
    for name in ["000000000001.spool", "000000000002+12.spool", "000000000004.spool"] {
        disk.put(name, &file_of(&[b"{}"]));
    }

    assert_eq!(Survey::of(&disk).unwrap().warnings(), ["the file 000000000003.spool is missing"]);
}
