//! `hsp.log`: flexi_logger's file writer, guarded against what a shared directory can hold.
//!
//! The rotation is ours. flexi_logger's own forgets the file's mode, and panics if the directory
//! has a file with a name such as `hsp–old.log`.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flexi_logger::writers::{FileLogWriter, LogWriter};
use flexi_logger::{DeferredNow, FileSpec};

use crate::text;

const MAX_FILE_BYTES: u64 = 100_000_000;
const ROTATED_FILES: usize = 4;
/// How many instances can have their logs in one directory.
const MAX_INSTANCES: usize = 100;

pub struct LogFile {
    directory: PathBuf,
    /// 1 for `hsp.log`, and 2 for `hsp-2.log` if another instance has that one.
    number: usize,
    open: Option<Open>,
}

struct Open {
    writer: FileLogWriter,
    /// Holds the lock, and keeps the inode's number from passing to another file.
    claimed: File,
    inode: u64,
}

impl LogFile {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let mut file = Self { directory: directory.to_owned(), number: 1, open: None };
        match file.reopen() {
            Err(error) if error.kind() != ErrorKind::StorageFull => Err(error),
            _ => Ok(file),
        }
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join(self.stem() + ".log")
    }

    /// A line that cannot be written is lost, and the next one opens the file again.
    pub fn write(&mut self, line: &str) {
        if self.try_write(line).is_err() {
            self.open = None;
        }
    }

    fn try_write(&mut self, line: &str) -> io::Result<()> {
        // Someone may have moved or deleted the file.
        let inode = fs::symlink_metadata(self.path()).ok().map(|found| found.ino());
        if self.open.as_ref().is_none_or(|open| Some(open.inode) != inode) {
            self.reopen()?;
        }
        let old = self.current().claimed.metadata()?;
        if old.len() + line.len() as u64 >= MAX_FILE_BYTES {
            self.rotate()?;
            let new = &self.current().claimed;
            new.set_permissions(old.permissions())?;
            // Only a member of the group may do this.
            let _ = fchown(new, None, Some(old.gid()));
        }
        let mut now = DeferredNow::new();
        self.current()
            .writer
            .write(&mut now, &log::Record::builder().args(format_args!("{line}")).build())
    }

    fn current(&self) -> &Open {
        self.open.as_ref().expect("the file was just opened")
    }

    fn stem(&self) -> String {
        if self.number == 1 { "hsp".to_owned() } else { format!("hsp-{}", self.number) }
    }

    /// Opens its own file, or the next one that no other instance has.
    fn reopen(&mut self) -> io::Result<()> {
        self.open = None;
        fs::create_dir_all(&self.directory)?;
        let claimed = loop {
            let file = claim(&self.path())?;
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if self.number < MAX_INSTANCES => self.number += 1,
                Err(TryLockError::WouldBlock) => {
                    return Err(io::Error::other("another HSP has it"));
                }
                // A file system without locks is no reason to go without a log.
                _ => break file,
            }
        };
        let name = FileSpec::default()
            .directory(&self.directory)
            .basename(self.stem())
            .suppress_timestamp();
        let writer = FileLogWriter::builder(name)
            .format(|out, _, record| write!(out, "{}", record.args()))
            .append()
            .try_build()
            .map_err(io::Error::other)?;
        self.open = Some(Open { writer, inode: claimed.metadata()?.ino(), claimed });
        Ok(())
    }

    /// Renames the file to `hsp_r2027-01-04_12-18-30.914.log`, and deletes the oldest of those.
    fn rotate(&mut self) -> io::Result<()> {
        let prefix = self.stem() + "_r";
        let time = text::timestamp(SystemTime::now()).to_string();
        let time = time.trim_end_matches('Z').replace('T', "_").replace(':', "-");
        let names = fs::read_dir(&self.directory)?
            .flatten()
            .flat_map(|entry| entry.file_name().into_string());
        let mut older = Vec::from_iter(names.filter(|name| is_rotated(name, &prefix)));
        older.sort_unstable();
        for name in older.iter().rev().skip(ROTATED_FILES - 1) {
            // In a shared directory it can be another user's.
            let _ = fs::remove_file(self.directory.join(name));
        }
        fs::rename(self.path(), self.directory.join(format!("{prefix}{time}.log")))?;
        self.reopen()
    }
}

fn is_rotated(name: &str, prefix: &str) -> bool {
    let time = name.strip_prefix(prefix).and_then(|rest| rest.strip_suffix(".log"));
    let shape = time.unwrap_or_default().replace(|c: char| c.is_ascii_digit(), "0");
    shape.strip_suffix(".000").unwrap_or(&shape) == "0000-00-00_00-00-00"
}

/// Creates the file, or makes sure that it is ours: flexi_logger would follow anyone's link.
fn claim(path: &Path) -> io::Result<File> {
    let not_ours = || io::Error::other("it is a link or belongs to another user");
    let file = OpenOptions::new()
        .append(true)
        .create(true)
        .mode(0o640)
        // Without O_NONBLOCK, a FIFO in its place would block the start.
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(path)
        .map_err(
            |error| if error.raw_os_error() == Some(libc::ELOOP) { not_ours() } else { error },
        )?;
    let found = file.metadata()?;
    let ours =
        found.is_file() && found.nlink() == 1 && found.uid() == rustix::process::geteuid().as_raw();
    if ours { Ok(file) } else { Err(not_ours()) }
}
