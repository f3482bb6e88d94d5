//! The calls that the spool makes on its directory. The simulation has its own disk, which it can
//! slow down, fill and cut off.

use std::io::{self, Read};

use super::format::{Position, Records};

/// Names are relative to the spool's directory, which is `""`.
pub trait Disk: Send + Sync {
    /// Each file's name and length.
    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>>;
    fn open(&self, name: &str, offset: u64) -> io::Result<Box<dyn Read>>;
    /// Adds to a file of `len` bytes, or creates it if that is 0. A failure adds nothing.
    fn append(&self, name: &str, len: u64, bytes: &[u8]) -> io::Result<()>;
    /// Writes over the start of a file, and creates it if need be.
    fn overwrite(&self, name: &str, bytes: &[u8]) -> io::Result<()>;
    /// Never replaces another file.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// A file, or a directory.
    fn sync(&self, name: &str) -> io::Result<()>;
    fn free_bytes(&self) -> io::Result<u64>;

    fn records(&self, name: &str, position: Position) -> io::Result<Records> {
        Ok(Records::new(self.open(name, position.offset)?, position))
    }

    /// At most `len` bytes from the start.
    fn read_start(&self, name: &str, len: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(name, 0)?.take(len as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// For calls where a file that is not there is no fault.
pub fn unless_missing<T: Default>(result: io::Result<T>) -> io::Result<T> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(T::default()),
        other => other,
    }
}
