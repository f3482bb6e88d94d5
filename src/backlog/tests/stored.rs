//! The spools that releases have written open whole.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::contents;
use crate::backlog::spool::{Directory, Disk};
use crate::simulation::{Bench, MemoryDisk};

/// A copy of a fixture's files, and the messages that they hold.
fn fixture(name: &str) -> (Arc<MemoryDisk>, Vec<String>) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name);
    let disk = Arc::<MemoryDisk>::default();
    for prefix in ["", "set-aside/"] {
        for (name, _) in Directory::new(&path).list(prefix).unwrap_or_default() {
            let name = format!("{prefix}{name}");
            fs::read(path.join(&name)).iter().for_each(|bytes| disk.put(&name, bytes));
        }
    }
    let messages = fs::read_to_string(path.with_extension("jsonl")).unwrap();
    (disk, messages.lines().map(str::to_owned).collect())
}

/// Verifies: US-2
#[test]
fn each_stored_version_opens_whole_and_keeps_its_order_through_restarts() {
    for name in ["spool-v1", "spool-v2"] {
        let (disk, expected) = fixture(name);
        let (messages, found) = contents(&*disk);
        assert_eq!((&messages, found.damage), (&expected, vec![]), "{name}");

        let mut bench = Bench::on(disk, json!({}));
        bench.core.go_away(bench.now);
        assert_eq!(bench.samples().restored, expected.len() as u64);
        bench.wait(1.0);
        bench.restart();
        assert_eq!(bench.stop(), 0);

        assert_eq!(contents(&*bench.disk).0, expected, "{name}");
    }
}

/// Verifies: Norm-3
#[test]
fn damage_and_a_missing_file_in_version_1_are_reported() {
    let (disk, expected) = fixture("spool-v1");
    disk.rename("000000000002.spool", "000000000003.spool").unwrap();
    disk.edit("000000000001+186.spool", |file| file[200] ^= 1);

    let (messages, found) = contents(&*disk);

    assert_eq!((&messages[..], found.lost_samples), (&expected[1..], 1));
    assert_eq!(found.damage[0], "the file 000000000002.spool is missing");
}
