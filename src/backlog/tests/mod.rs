mod contents;
mod damage;
mod directory;
mod disk_faults;
mod format;
mod memory;
mod modes;
mod queue;
mod set_aside;
mod status;
mod stop;
mod stored;
mod survey;
mod syncs;

use std::time::UNIX_EPOCH;

use serde_json::json;

use super::spool::format::{FileName, file_of};
use super::spool::{Contents, Disk, Ledger};
use crate::simulation::{Bench, CoreState, MemoryDisk};

/// A run that has stopped in an outage, with `count` samples of `size` bytes in its spool.
fn stopped_with(count: usize, size: usize) -> Bench {
    let mut bench = Bench::in_outage(json!({}));
    bench.fetch(count, size);
    assert_eq!(bench.stop(), 0);
    bench
}

/// Starts again with a working Core. Returns the serial numbers that never arrive.
fn deliver_after_a_restart(bench: &mut Bench) -> Vec<u32> {
    bench.restart();
    bench.core.state = CoreState::Prompt;
    bench.wait(10.0);
    bench.core.missing()
}

/// What `hsp spool` finds: the messages, and the rest.
fn contents(disk: &dyn Disk) -> (Vec<String>, Contents) {
    let mut messages = Vec::new();
    let contents = Contents::read(disk, false, |message, _| {
        String::from_utf8(message.to_vec()).map(|message| messages.push(message))
    });
    (messages, contents.unwrap().unwrap())
}

fn name(number: u64) -> String {
    FileName::new(number).to_string()
}

/// A spool with these files, each given by its first number and its count of samples. A sample's
/// message is its number in braces.
fn spool_of(ledger: Option<Ledger>, files: &[(u64, u64)]) -> MemoryDisk {
    let disk = MemoryDisk::default();
    ledger.inspect(|ledger| ledger.write(&disk, UNIX_EPOCH).unwrap());
    for &(first, count) in files {
        let messages = Vec::from_iter((first..first + count).map(|number| format!("{{{number}}}")));
        disk.put(&name(first), &file_of(&Vec::from_iter(messages.iter().map(String::as_bytes))));
    }
    disk
}

fn ledger(acknowledged: u64, written: u64) -> Option<Ledger> {
    Some(Ledger { acknowledged, written, ..Ledger::default() })
}
