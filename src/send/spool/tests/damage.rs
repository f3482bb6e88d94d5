//! Files that are not as they were written.

use std::fs;

use super::{Bench, file, names};
use crate::send::spool::format::{self, Line};
use crate::testing::{for_each_seed, logged, random_bytes, scratch_directory};

const MESSAGES: [&str; 3] = ["first", "second", "third"];

fn sound_file() -> Vec<u8> {
    [format::HEADER.to_vec(), MESSAGES.map(|message| format::record(message.as_bytes())).concat()]
        .concat()
}

/// The messages, the damaged bytes, and whether the file is gone once those are released.
fn read_back(bytes: &[u8]) -> (Vec<String>, u64, bool) {
    let directory = scratch_directory();
    fs::write(file(directory.path(), 1), bytes).unwrap();
    let mut bench = Bench::open(directory.path());
    let messages = bench.take_all();
    bench.release(messages.len());
    (messages, bench.spool.status().damaged_bytes, names(directory.path()).is_empty())
}

/// Verifies: US-2, Norm-3
#[test]
fn any_flipped_bit_costs_no_more_than_the_record_that_it_hit() {
    let sound = sound_file();
    for (place, bit) in (0..sound.len()).flat_map(|place| (0..8).map(move |bit| (place, bit))) {
        let mut bytes = sound.clone();
        bytes[place] ^= 1 << bit;

        let (messages, damaged, is_deleted) = read_back(&bytes);

        let (expected, is_unknown_version) = match place {
            0..8 => (MESSAGES.to_vec(), false),
            8..12 => (vec![], true),
            12..28 => (vec!["second", "third"], false),
            28..45 => (vec!["first", "third"], false),
            _ => (vec!["first", "second"], false),
        };
        assert_eq!(messages, expected, "byte {place}, bit {bit}");
        assert_eq!(
            (damaged == 0, !is_deleted),
            (is_unknown_version, is_unknown_version),
            "byte {place}"
        );
    }
}

/// Verifies: US-2, Norm-3
#[test]
fn a_file_cut_anywhere_keeps_its_whole_records_and_counts_the_rest() {
    let sound = sound_file();
    for len in 0..sound.len() {
        // A record that lacks only its last line break is whole.
        let (whole, damaged) = match len {
            0..12 => (0, len),
            12..27 => (0, len.saturating_sub(13)),
            27..44 => (1, len.saturating_sub(29)),
            44..60 => (2, len.saturating_sub(46)),
            _ => (3, 0),
        };
        let expected = Vec::from_iter(MESSAGES[..whole].iter().map(|message| message.to_string()));
        assert_eq!(read_back(&sound[..len]), (expected, damaged as u64, true), "{len}");
    }
}

/// The reader's fuzzer. `HSP_SEEDS` makes it run for as long as one likes.
///
/// Verifies: US-2, Norm-3
#[test]
fn no_damage_yields_a_wrong_record_or_costs_one_that_it_did_not_hit() {
    for_each_seed(300, |random| {
        let (mut bytes, mut untouched, mut written) =
            (format::HEADER.to_vec(), Vec::new(), Vec::new());
        for number in 0..random.usize(1..12) {
            let message = format!("{number}{}", "m".repeat(random.usize(..40)));
            let mut record = format::record(message.as_bytes());
            let (start, end) = (random.usize(..=record.len()), random.usize(..=record.len()));
            let junk = match random.u8(..8) {
                0 => random_bytes(random, 60),
                1 => vec![[0, b'\n', b' ', b'0'][random.usize(..4)]; random.usize(..30)],
                2 => Vec::new(),
                3 => format::HEADER.to_vec(),
                _ => {
                    untouched.push(message.clone());
                    record[start.min(end)..start.max(end)].to_vec()
                }
            };
            record.splice(start.min(end)..start.max(end), junk);
            bytes.extend(record);
            written.push(message);
        }

        let (messages, damaged, is_deleted) = read_back(&bytes);

        written.retain(|message| messages.contains(message));
        assert_eq!(messages, written, "only what was written, in order, once");
        assert!(untouched.iter().all(|message| messages.contains(message)));
        assert!(is_deleted && damaged <= bytes.len() as u64);
    });
}

/// Verifies: NFR-2, Norm-3
#[test]
fn a_line_is_read_up_to_the_largest_record_and_no_further() {
    let largest = format::record(&vec![b'x'; 16 << 20]);
    let (line, len) = format::read_line(&mut &largest[1..]).unwrap().unwrap();
    assert!(matches!(line, Line::Message(_)) && len == (16 << 20) + 10);

    let endless = &mut std::io::BufReader::new(std::io::repeat(0));
    assert_eq!(format::read_line(endless).unwrap(), Some((Line::Damaged, len)));
    // The checksum of nothing is 0, and a run of zeros must not pass for a record.
    assert_eq!(format::read_line(&mut &b"00000000 \n"[..]).unwrap(), Some((Line::Damaged, 10)));
}

/// Verifies: US-2, Norm-3
#[test]
fn this_runs_records_that_are_damaged_or_gone_are_counted_and_later_ones_arrive() {
    type Harm = fn(&std::path::Path);
    let cases: [(Harm, &[&str], u64); 3] = [
        (|path| fs::write(path, &sound_file()[..30]).unwrap(), &["first"], 32),
        (|path| fs::remove_file(path).unwrap(), &[], 49),
        (|path| fs::remove_dir_all(path.parent().unwrap()).unwrap(), &[], 49),
    ];
    for (harm, survivors, damaged) in cases {
        let directory = scratch_directory();
        let mut bench = Bench::open(directory.path());
        bench.append(MESSAGES);
        harm(&file(directory.path(), 1));

        assert_eq!(bench.take_all(), survivors);
        assert_eq!(bench.spool.take_count(), (0, 3 - survivors.len() as u64));
        assert_eq!(bench.spool.status().damaged_bytes, damaged);

        bench.release(survivors.len());
        bench.append(["later"]);
        assert_eq!(bench.take_all(), ["later"]);
    }
}

/// Verifies: US-2, Norm-3
#[test]
fn nothing_more_is_appended_to_a_file_that_has_vanished() {
    let directory = scratch_directory();
    let mut bench = Bench::open(directory.path());
    bench.spool.append("unacknowledged".into(), crate::send::spool::Place::Outbox);
    bench.append(["doomed"]);
    fs::remove_file(file(directory.path(), 1)).unwrap();
    assert_eq!(bench.take_all().len(), 0);

    bench.append(["later"]);

    assert_eq!(bench.take_all(), ["later"]);
}

/// Verifies: US-2, Norm-3
#[test]
fn a_missing_file_an_unknown_version_and_other_peoples_files_do_not_hold_up_the_rest() {
    let directory = scratch_directory();
    for number in [2, 4] {
        fs::write(file(directory.path(), number), sound_file()).unwrap();
    }
    let strangers = ["000000000005.spool", "7.spool", "9223372036854775807.spool", "notes.txt"];
    for name in strangers {
        fs::write(directory.path().join(name), b"HSPSPOOL\x02\0\0\0 of tomorrow").unwrap();
    }
    let mut bench = Bench::open(directory.path());
    assert_eq!((bench.spool.status().bytes, bench.spool.status().unreadable_files), (2 * 61, 1));
    bench.append(["new"]);

    assert_eq!(bench.take_all(), [&MESSAGES[..], &MESSAGES, &["new"]].concat());

    assert!(file(directory.path(), 6).exists());
    bench.release(7);
    assert_eq!(names(directory.path()), strangers);
}

/// Verifies: US-2, Norm-3
#[test]
fn a_directory_that_is_deleted_or_moved_is_made_anew_and_the_stop_counts_what_it_held() {
    for is_moved in [false, true] {
        let parent = scratch_directory();
        let directory = parent.path().join("spool");
        let mut bench = Bench::open(&directory);
        bench.spool.append("unacknowledged".into(), crate::send::spool::Place::Outbox);
        bench.append(MESSAGES);
        if is_moved {
            fs::rename(&directory, parent.path().join("aside")).unwrap();
        } else {
            fs::remove_dir_all(&directory).unwrap();
        }

        bench.append(["later"]);

        assert!(
            crate::send::Spool::open(&super::settings(&directory)).is_err(),
            "it is locked again"
        );
        assert_eq!(bench.close(), 4);
        assert_eq!(Bench::open(&directory).take_all(), ["later"]);
    }
}

/// Verifies: Norm-3
#[test]
fn the_log_names_each_file_that_is_missing_unknown_or_damaged_and_no_other() {
    let directory = scratch_directory();
    let torn = sound_file()[..20].to_vec();
    let files =
        [(1, b"HSPSPOOL\x07\0\0\0".to_vec()), (3, sound_file()), (4, torn), (7, sound_file())];
    for (number, bytes) in files {
        fs::write(file(directory.path(), number), bytes).unwrap();
    }
    logged();

    Bench::open(directory.path()).take_all();

    let [unknown, missing, damaged] = logged().try_into().unwrap();
    assert!(
        unknown.contains("01.spool, and leaving it as it is: it has the unknown format version 7")
    );
    assert!(missing.ends_with("05.spool is missing"));
    assert!(damaged.starts_with("Skipped 7 damaged bytes") && damaged.ends_with("04.spool"));
}
