//! Which directories the spool accepts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{Bench, file, settings};
use crate::config::{self, SpoolMode};
use crate::send::Spool;
use crate::testing::scratch_directory;

fn refusal(settings: &config::Spool) -> String {
    Spool::open(settings).err().unwrap_or_default()
}

#[test]
fn the_directory_and_its_files_are_made_private() {
    for mode_before in [0o750, 0o705, 0o700] {
        let directory = scratch_directory();
        fs::set_permissions(&directory, Permissions::from_mode(mode_before)).unwrap();

        Bench::open(directory.path()).append(["a"]);

        let modes = [directory.path(), &file(directory.path(), 1)]
            .map(|path| fs::metadata(path).unwrap().permissions().mode() & 0o7777);
        assert_eq!(modes, [0o700, 0o600]);
    }
}

/// Verifies: Norm-3
#[test]
fn a_directory_that_is_shared_or_in_use_is_refused() {
    let directory = scratch_directory();
    let mut first = Bench::open(directory.path());
    first.append(["a"]);
    assert!(
        refusal(&settings(directory.path()))
            .contains("another HSP is using it; set spool.directory")
    );
    drop(first);
    assert_eq!(refusal(&settings(directory.path())), "");

    fs::set_permissions(&directory, Permissions::from_mode(0o1777)).unwrap();
    assert!(refusal(&settings(directory.path())).contains("shared with other users"));
}

#[test]
fn never_takes_the_directory_only_if_there_is_something_to_deliver() {
    let directory = scratch_directory();
    let never = config::Spool { mode: SpoolMode::Never, ..settings(directory.path()) };
    let mut other = Bench::open(directory.path());
    assert_eq!(refusal(&never), "");

    other.append(["a"]);
    assert_ne!(refusal(&never), "");

    drop(other);
    assert_eq!(Bench::open_with(&never).take_all(), ["a"]);
}

#[test]
fn the_other_modes_take_the_directory_at_the_start() {
    let directory = scratch_directory();

    Bench::open(&directory.path().join("deep/down"));

    assert!(directory.path().join("deep/down").is_dir());
}
