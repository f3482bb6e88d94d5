//! The sizes and the calls with which the store uses the disk. Tests make files small, and the
//! calls fail.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::READ_AHEAD_BYTES;

pub struct Disk {
    /// A crash resends at most the delivered part of one file.
    pub file_bytes: u64,
    pub read_bytes: usize,
    pub open: fn(&Path) -> io::Result<File>,
    pub write_record: fn(&File, &[u8], u64) -> io::Result<()>,
    pub sync: fn(&File) -> io::Result<()>,
}

pub const REAL: Disk = Disk {
    file_bytes: 4 << 20,
    read_bytes: READ_AHEAD_BYTES,
    open: |path| File::open(path),
    write_record: File::write_all_at,
    sync: File::sync_all,
};
