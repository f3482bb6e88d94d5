//! The spool's directory: private to the user, and locked against a second HSP.

use std::fs::{self, DirBuilder, File, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::Access;

use super::disk::Disk;
use crate::threads::lock;

pub struct Directory {
    path: PathBuf,
    /// Holds the lock. `None` until the directory is claimed.
    claimed: Mutex<Option<File>>,
}

impl Directory {
    /// Nothing is created or locked before the first write.
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), claimed: Mutex::default() }
    }

    /// Creates and locks the directory, again if someone has deleted or moved it.
    pub fn claim(&self) -> io::Result<()> {
        let identity = |found: fs::Metadata| (found.dev(), found.ino());
        let at_path = fs::metadata(&self.path).ok().map(identity);
        let mut claimed = lock(&self.claimed);
        claimed.take_if(|handle| handle.metadata().ok().map(identity) != at_path);
        if claimed.is_none() {
            *claimed = Some(create_and_lock(&self.path)?);
        }
        Ok(())
    }

    fn open_to_write(&self, name: &str, options: &mut OpenOptions) -> io::Result<File> {
        self.claim()?;
        if let Some((subdirectory, _)) = name.split_once('/') {
            create_private(&self.path.join(subdirectory))?;
        }
        options.write(true).mode(0o600).open(self.path.join(name))
    }
}

impl Disk for Directory {
    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let mut files = Vec::new();
        for entry in fs::read_dir(self.path.join(directory))? {
            let entry = entry?;
            // A running HSP deletes files while a command lists them.
            if let (Ok(name), Ok(found)) = (entry.file_name().into_string(), entry.metadata()) {
                files.push((name, found.len()));
            }
        }
        Ok(files)
    }

    fn open(&self, name: &str, offset: u64) -> io::Result<Box<dyn Read>> {
        // Without O_NONBLOCK, a FIFO in a file's place would block for ever.
        let mut options = OpenOptions::new();
        let mut file =
            options.read(true).custom_flags(libc::O_NONBLOCK).open(self.path.join(name))?;
        file.seek(SeekFrom::Start(offset))?;
        Ok(Box::new(file))
    }

    fn append(&self, name: &str, len: u64, bytes: &[u8]) -> io::Result<()> {
        let file = self.open_to_write(name, OpenOptions::new().create_new(len == 0))?;
        file.write_all_at(bytes, len).inspect_err(|_| {
            // If this fails too, readers skip the torn record.
            let _ = if len == 0 { self.remove(name) } else { file.set_len(len) };
        })
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        self.open_to_write(name, OpenOptions::new().create(true))?.write_all_at(bytes, 0)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        // Not every file system has RENAME_NOREPLACE, and the lock keeps other writers out.
        if self.path.join(to).symlink_metadata().is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self, name: &str) -> io::Result<()> {
        File::open(self.path.join(name))?.sync_all()
    }

    fn free_bytes(&self) -> io::Result<u64> {
        // `hsp check` asks before the directory exists.
        let existing = self.path.ancestors().find_map(|path| rustix::fs::statvfs(path).ok());
        existing.map(|found| found.f_bavail * found.f_frsize).ok_or(ErrorKind::NotFound.into())
    }
}

fn create_private(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn create_and_lock(path: &Path) -> io::Result<File> {
    create_private(path)?;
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
