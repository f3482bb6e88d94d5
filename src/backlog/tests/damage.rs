//! Spool files that are damaged, missing or foreign.

use std::sync::Arc;

use serde_json::json;

use super::{contents, deliver_after_a_restart, stopped_with};
use crate::backlog::MEMORY_BYTES;
use crate::backlog::spool::Disk;
use crate::backlog::spool::format::{self, FileName};
use crate::simulation::{Bench, MemoryDisk};
use crate::testing::{for_each_seed, random_bytes};

/// Three files of three samples each.
fn three_files() -> Bench {
    let mut bench = stopped_with(3, 10);
    for _ in 0..2 {
        bench.restart();
        bench.fetch(3, 10);
        bench.stop();
    }
    assert_eq!(bench.disk.spool_files().len(), 3);
    bench
}

/// Verifies: US-2, Norm-3
#[test]
fn any_flipped_bit_costs_no_more_than_the_record_that_it_hit() {
    let disk = stopped_with(3, 1).disk;
    let (name, (sound, _)) = (disk.spool_files().remove(0), contents(&*disk));

    for bit in 0..disk.content(&name).len() * 8 {
        let flip = |file: &mut Vec<u8>| file[bit / 8] ^= 1 << (bit % 8);
        disk.edit(&name, flip);
        let (messages, found) = contents(&*disk);
        disk.edit(&name, flip);

        let most = u64::from(bit / 8 >= format::HEADER.len());
        assert!(
            found.lost_samples <= most && messages.iter().all(|message| sound.contains(message)),
            "bit {bit}"
        );
        assert_eq!(messages.len() as u64 + found.lost_samples, 3, "bit {bit}");
    }
}

/// Verifies: US-2, Norm-3
#[test]
fn a_file_of_an_unknown_version_is_delivered_and_kept_only_if_part_of_it_fails() {
    for (damage, lost, kept) in [(&[8][..], vec![], 0), (&[8, 30], vec![0], 1)] {
        let mut bench = stopped_with(3, 10);
        bench.disk.edit(&bench.disk.spool_files()[0], |file| {
            damage.iter().for_each(|at| file[*at] ^= 64)
        });

        assert_eq!(deliver_after_a_restart(&mut bench), lost);

        // A second start sends nothing again.
        for _ in 0..2 {
            assert_eq!([bench.spool().unreadable_files, bench.disk.spool_files().len()], [kept; 2]);
            bench.stop();
            deliver_after_a_restart(&mut bench);
        }
    }
}

/// Verifies: US-2, Norm-3
#[test]
fn a_file_that_is_missing_or_cut_short_is_counted_in_samples_wherever_it_stood() {
    for (file, is_missing) in (0..3).flat_map(|file| [(file, true), (file, false)]) {
        let mut bench = three_files();
        let name = bench.disk.spool_files().remove(file as usize);
        if is_missing {
            bench.disk.remove(&name).unwrap();
        } else {
            // At the end of a record, so that nothing looks damaged.
            bench
                .disk
                .edit(&name, |file| file.truncate(format::HEADER.len() + (file.len() - 12) / 3));
        }
        let lost = Vec::from_iter(file * 3 + u32::from(!is_missing)..file * 3 + 3);
        assert_eq!(contents(&*bench.disk).1.lost_samples, lost.len() as u64);

        assert_eq!(deliver_after_a_restart(&mut bench), lost);

        assert_eq!((bench.samples().restored, bench.samples().dropped), (9, lost.len() as u64));
        assert_eq!(bench.logged(&format!("has lost {} samples", lost.len())), 1);
    }
}

/// Verifies: US-2
#[test]
fn a_file_that_turns_up_again_or_comes_from_another_spool_is_delivered() {
    let mut bench = three_files();
    let name = bench.disk.spool_files().remove(1);
    let file = bench.disk.content(&name);
    bench.disk.remove(&name).unwrap();
    assert_eq!(deliver_after_a_restart(&mut bench), [3, 4, 5]);
    bench.stop();

    bench.disk.put(&name, &file);
    bench.core.allows_any_order = true;
    assert_eq!(deliver_after_a_restart(&mut bench), [0; 0]);

    for other_name in [FileName::new(1), FileName::new(9_000_000_000_000_000)] {
        bench.stop();
        bench.disk.put(&other_name.to_string(), &file);
        bench.core.allow_duplicates(crate::testing::at(0.0));
        deliver_after_a_restart(&mut bench);
        assert_eq!((bench.samples().delivered, bench.disk.spool_files()), (3, vec![]));
    }
}

/// Verifies: US-2, Norm-3
#[test]
fn without_its_ledger_a_spool_is_delivered_whole() {
    for is_missing in [true, false] {
        let mut bench = three_files();
        if is_missing {
            bench.disk.remove("ledger").unwrap();
        } else {
            bench.disk.edit("ledger", |file| file[30] ^= 1);
        }
        assert_eq!(contents(&*bench.disk).1.damage.len(), usize::from(!is_missing));

        assert_eq!(deliver_after_a_restart(&mut bench), [0; 0]);
        assert_eq!((bench.samples().delivered, bench.hsp.last_run), (9, None));
    }
}

#[test]
fn files_that_are_not_hsps_are_left_alone() {
    let disk = Arc::<MemoryDisk>::default();
    for name in ["notes.txt", "7.spool", "0000000000000007.spool.bak"] {
        disk.put(name, b"HSPSPOOL");
    }
    disk.put("0000000000000007.spool", b"a later format that has no checksums");
    let mut bench = Bench::on(disk, json!({}));

    bench.poll_for(1.0, 1, 10);

    assert_eq!(
        (bench.stop(), bench.core.missing(), bench.spool().unreadable_files),
        (0, vec![], 1)
    );
    assert_eq!(bench.disk.list("").unwrap().len(), 5);
}

/// Verifies: Norm-3
#[test]
fn no_damage_yields_a_wrong_sample_or_an_uncounted_loss() {
    for_each_seed(300, |random| {
        let mut bench = three_files();
        let files = bench.disk.spool_files();
        for _ in 0..random.usize(1..4) {
            bench.disk.edit(random.choice(&files).unwrap(), |file| {
                let start = random.usize(..=file.len());
                let end = random.usize(start..=file.len().min(start + 300));
                let replacement =
                    if random.bool() { random_bytes(random, 50) } else { vec![0; end - start] };
                file.splice(start..end, replacement);
            });
        }
        let listed = contents(&*bench.disk).0.len();

        // The Core checks each sample that arrives.
        let lost = deliver_after_a_restart(&mut bench).len();

        assert_eq!((listed + lost, bench.samples().pending), (9, 0));
        assert!(bench.samples().dropped >= lost as u64);
    });
}

/// Verifies: NFR-2
#[test]
fn a_line_is_read_up_to_the_largest_record_and_no_further() {
    for (len, records) in [(MEMORY_BYTES, 2), (MEMORY_BYTES + 100, 1)] {
        let (disk, mut message) = (MemoryDisk::default(), vec![b'x'; len]);
        message[0] = b'{';
        disk.put(&super::name(1), &format::file_of(&[&message, b"{}"]));

        assert_eq!(contents(&disk).0.len(), records);
    }
}

/// Verifies: US-2, Norm-3
#[test]
fn an_unreadable_file_that_the_ledger_does_not_list_is_delivered_once_it_can_be_read() {
    for file in 0..3 {
        let mut bench = three_files();
        let name = bench.disk.spool_files().remove(file as usize);
        let invert = |file: &mut Vec<u8>| file.iter_mut().for_each(|byte| *byte ^= 255);
        bench.disk.edit(&name, invert);
        bench.disk.remove("ledger").unwrap();
        bench.restart();
        bench.poll_for(1.0, 1, 10);
        assert_eq!((bench.spool().error, bench.stop()), (None, 0));
        assert!(deliver_after_a_restart(&mut bench).into_iter().eq(file * 3..file * 3 + 3));
        bench.stop();

        bench.disk.edit(&bench.disk.spool_files()[0], invert);
        bench.core.allows_any_order = true;

        assert_eq!(deliver_after_a_restart(&mut bench), [0; 0]);
    }
}
