//! What `hsp spool` finds.

use std::time::UNIX_EPOCH;

use super::{contents, ledger, name, spool_of};
use crate::backlog::spool::{Contents, Disk, aside};

#[test]
fn it_lists_what_is_undelivered_and_then_what_is_set_aside() {
    let disk = spool_of(ledger(1, 4), &[(0, 2), (2, 2)]);
    disk.put(&aside::name(0), &aside::encode(b"{refused}", "code 7"));

    let (messages, found) = contents(&disk);

    assert_eq!((messages.concat().as_str(), found.damage), ("{1}{2}{3}{refused}", vec![]));
    let lens = disk.spool_files().into_iter().map(|name| disk.content(&name).len() as u64);
    assert_eq!(found.bytes, lens.sum::<u64>());
}

/// Verifies: Norm-3
#[test]
fn each_loss_has_a_line_with_its_cause() {
    let disk = spool_of(ledger(0, 9), &[(2, 3), (5, 2)]);
    // The second record, of 15 bytes with its last line feed.
    disk.edit(&name(2), |file| file[30] ^= 1);
    disk.put(&aside::name(0), b"HSPSPOOL and nothing");

    let (messages, found) = contents(&disk);

    assert_eq!(messages.concat(), "{2}{4}{5}{6}");
    assert_eq!((found.lost_samples, found.damaged_bytes), (6, 15 + 20));
    assert_eq!(
        found.damage,
        [
            "2 samples lost: a file is missing".to_owned(),
            format!("1 sample lost: the file {} has 15 damaged bytes", name(2)),
            format!(
                "2 samples lost: the file {} is cut short, or the file after it is missing",
                name(5)
            ),
            format!("1 sample lost: the file {} is damaged", aside::name(0)),
        ]
    );
}

#[test]
fn what_a_running_hsp_does_meanwhile_is_no_loss() {
    let disk = spool_of(ledger(0, 3), &[(0, 1), (1, 1), (2, 1)]);
    disk.put(&aside::name(0), &aside::encode(b"{}", ""));

    let found = Contents::read(&disk, false, |message, _| {
        if message == b"{0}" {
            ledger(2, 3).unwrap().write(&disk, UNIX_EPOCH)?;
            disk.edit(&name(2), |file| file.extend(b"\nhalf a rec"));
            [name(1), aside::name(0)].iter().try_for_each(|name| disk.remove(name))?;
        }
        std::io::Result::Ok(())
    });

    assert_eq!(found.unwrap().unwrap().damage, [""; 0]);
}

#[test]
fn a_set_aside_sample_comes_with_its_answer_or_counts_as_lost() {
    let disk = spool_of(ledger(0, 1), &[(0, 1)]);
    (0..2).for_each(|id| disk.put(&aside::name(id), &aside::encode(b"{}", "code 7")));

    let found = Contents::read(&disk, true, |_, answer| {
        disk.state().faults.read_error = Some(libc::EIO);
        (answer == Some("code 7")).then_some(()).ok_or(())
    });

    let line =
        format!("1 sample lost: cannot read the file {}: input/output error", aside::name(1));
    assert_eq!(found.unwrap().unwrap().damage, [line]);
}
