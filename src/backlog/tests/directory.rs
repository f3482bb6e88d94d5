//! Which directories the spool accepts.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::backlog::SharedBacklog;
use crate::backlog::spool::aside::{self, Orders};
use crate::backlog::spool::{Directory, Disk, format};
use crate::send::backlog_settings;
use crate::testing::{config, scratch_directory};

const FILE: &str = "0000000000000001.spool";

fn open(directory: &Path, mode: &str) -> Result<SharedBacklog, String> {
    let config = config(json!({ "spool.directory": directory, "spool.mode": mode }));
    SharedBacklog::open(&backlog_settings(&config)).map(|(backlog, _)| backlog)
}

fn refusal(directory: &Path, mode: &str) -> String {
    open(directory, mode).err().unwrap_or_default()
}

#[test]
fn the_directory_and_its_files_are_made_private() {
    for mode_before in [0o750, 0o705, 0o700] {
        let directory = scratch_directory();
        fs::set_permissions(&directory, Permissions::from_mode(mode_before)).unwrap();

        Directory::new(directory.path()).append("below/file", 0, b"a").unwrap();

        let modes = ["", "below", "below/file"].map(|name| {
            fs::metadata(directory.path().join(name)).unwrap().permissions().mode() & 0o7777
        });
        assert_eq!(modes, [0o700, 0o700, 0o600]);
    }
}

/// Verifies: Norm-3
#[test]
fn a_directory_that_is_shared_or_in_use_is_refused() {
    let directory = scratch_directory();
    let first = open(directory.path(), "always").unwrap();
    assert!(
        refusal(directory.path(), "always")
            .contains("another HSP is using it; set spool.directory")
    );
    drop(first);
    assert_eq!(refusal(directory.path(), "always"), "");

    fs::set_permissions(&directory, Permissions::from_mode(0o1777)).unwrap();
    assert!(refusal(directory.path(), "always").contains("shared with other users"));
}

#[test]
fn never_takes_the_directory_only_if_there_is_something_to_deliver() {
    let directory = scratch_directory();
    let other = Directory::new(directory.path());
    other.claim().unwrap();
    assert_eq!(refusal(directory.path(), "never"), "");

    other.append(FILE, 0, &format::file_of(&[b"{}"])).unwrap();

    assert_ne!(refusal(directory.path(), "never"), "");
}

#[test]
fn the_other_modes_take_the_directory_at_the_start() {
    let directory = scratch_directory();

    open(&directory.path().join("deep/down"), "on_stop").unwrap();

    assert!(directory.path().join("deep/down").is_dir());
}

/// Verifies: Arch-5
#[test]
fn a_directory_that_is_moved_is_made_again_and_its_files_are_not_continued() {
    let parent = scratch_directory();
    let disk = Directory::new(&parent.path().join("spool"));
    disk.append(FILE, 0, b"a").unwrap();

    fs::rename(parent.path().join("spool"), parent.path().join("moved")).unwrap();

    assert!(disk.append(FILE, 1, b"b").is_err());
    disk.append("next", 0, b"b").unwrap();
    assert_eq!(disk.list("").unwrap(), [("next".to_owned(), 1)]);
}

#[test]
fn no_file_is_ever_replaced() {
    let directory = scratch_directory();
    let disk = Directory::new(directory.path());
    ["a", "b"].iter().for_each(|name| disk.append(name, 0, name.as_bytes()).unwrap());

    assert!(disk.rename("a", "b").is_err() && disk.append("b", 0, b"new").is_err());
    assert_eq!(disk.read_start("b", 10).unwrap(), b"b");
}

#[test]
fn a_file_is_added_to_written_over_synced_and_deleted() {
    let directory = scratch_directory();
    let disk = Directory::new(directory.path());
    disk.append("a", 0, b"one ").unwrap();
    disk.append("a", 4, b"two").unwrap();
    disk.overwrite("a", b"ONE").unwrap();
    disk.rename("a", "b").unwrap();
    disk.sync("b").unwrap();
    assert_eq!(io::read_to_string(disk.open("b", 1).unwrap()).unwrap(), "NE two");

    disk.remove("b").unwrap();

    assert_eq!(disk.sync("b").unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn free_space_is_known_before_the_directory_exists() {
    let parent = scratch_directory();
    let found = rustix::fs::statvfs(parent.path()).unwrap();
    let expected = found.f_bavail * found.f_frsize;

    let free = Directory::new(&parent.path().join("not/yet")).free_bytes().unwrap();

    // Other programs use the same file system.
    assert!((expected / 2..expected * 2).contains(&free), "{free} of {expected}");
}

#[test]
fn orders_add_up_and_are_taken_once() {
    let directory = scratch_directory();
    let disk = Directory::new(directory.path());
    disk.append(&aside::name(0), 0, b"a").unwrap();

    for (retry, dropped) in [(false, 200), (true, 0), (false, 3)] {
        Orders { retry, dropped }.leave_in(directory.path()).unwrap();
    }

    assert_eq!(Orders::take(&disk).unwrap(), Some(Orders { retry: true, dropped: 203 }));
    assert_eq!(Orders::take(&disk).unwrap(), None);
}

#[test]
fn orders_are_not_written_through_a_link() {
    let directory = scratch_directory();
    let target = directory.path().join("another file");
    fs::create_dir(directory.path().join(aside::DIRECTORY)).unwrap();
    std::os::unix::fs::symlink(&target, directory.path().join("set-aside/orders")).unwrap();

    assert!(Orders::default().leave_in(directory.path()).is_err() && !target.exists());
}
