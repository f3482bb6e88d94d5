//! The spool's directory: private to the user, and locked against a second HSP.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Access;

use super::format;

pub struct Directory {
    pub path: PathBuf,
    /// Holds the lock. `None` until the directory is claimed.
    pub handle: Option<File>,
}

impl Directory {
    pub fn unclaimed(path: &Path) -> Self {
        Self { path: path.to_owned(), handle: None }
    }

    /// Creates and locks the directory, again if someone has deleted or moved it.
    pub fn claim(&mut self) -> io::Result<()> {
        self.handle.take_if(|handle| !is_at(handle, &self.path));
        if self.handle.is_none() {
            self.handle = Some(create_and_lock(&self.path)?);
        }
        Ok(())
    }

    /// The number of each file, and how much of it was delivered. Oldest first.
    pub fn list(&self) -> io::Result<Vec<(u64, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            files.extend(entry?.file_name().to_str().and_then(format::parse_file_name));
        }
        files.sort_unstable();
        Ok(files)
    }

    pub fn file_path(&self, number: u64, delivered: u64) -> PathBuf {
        self.path.join(format::file_name(number, delivered))
    }

    pub fn create(&mut self, number: u64) -> io::Result<File> {
        self.claim()?;
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(self.file_path(number, 0))
    }
}

/// Whether `path` still names this open file.
pub fn is_at(file: &File, path: &Path) -> bool {
    let identity =
        |found: io::Result<fs::Metadata>| found.ok().map(|found| (found.dev(), found.ino()));
    identity(fs::metadata(path)) == identity(file.metadata())
}

fn create_and_lock(path: &Path) -> io::Result<File> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    let handle = File::open(path)?;
    let found = handle.metadata()?;
    if found.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::other("it belongs to another user"));
    }
    // The sticky bit marks a directory that is meant to be shared, such as /tmp.
    if found.mode() & 0o1000 != 0 {
        return Err(io::Error::other("it is shared with other users"));
    }
    if found.mode() & 0o077 != 0 {
        handle.set_permissions(Permissions::from_mode(found.mode() & 0o700))?;
    }
    rustix::fs::access(path, Access::WRITE_OK)?;
    match handle.try_lock() {
        Ok(()) => Ok(handle),
        Err(TryLockError::WouldBlock) => Err(io::Error::other("another HSP is using it")),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
