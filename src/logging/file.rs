//! `hsp.log`: flexi_logger's rotating file, guarded against what a shared directory can hold.

use std::fs::{self, File, Metadata, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use flexi_logger::writers::{FileLogWriter, LogWriter};
use flexi_logger::{Cleanup, Criterion, DeferredNow, FileSpec, Naming};

use super::{format_line, path_in};

/// 100 MB, less room for the line that ends a file.
const MAX_FILE_BYTES: u64 = 100_000_000 - 100;
const ROTATED_FILES: usize = 4;

pub struct LogFile {
    directory: PathBuf,
    open: Option<Open>,
}

struct Open {
    writer: FileLogWriter,
    inode: u64,
    /// Keeps the inode's number from passing to another file.
    _claimed: File,
}

impl LogFile {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let open = match Open::new(directory) {
            Err(error) if error.kind() == ErrorKind::StorageFull => None,
            other => Some(other?),
        };
        Ok(Self { directory: directory.to_owned(), open })
    }

    /// A line that cannot be written is lost, and the next one starts afresh.
    pub fn write(&mut self, line: &str) {
        // flexi_logger panics if the directory vanishes while it rotates.
        let written = catch_unwind(AssertUnwindSafe(|| self.try_write(line)));
        if !matches!(written, Ok(Ok(()))) {
            let broken = self.open.take();
            let _ = catch_unwind(AssertUnwindSafe(|| drop(broken)));
        }
    }

    fn try_write(&mut self, line: &str) -> io::Result<()> {
        let (writer, len) = self.current()?;
        // Rotating here, and not by flexi_logger's size rule, lets us check the new file first.
        if len + line.len() as u64 >= MAX_FILE_BYTES {
            // flexi_logger rotates only a file that it has written to.
            write_line(writer, &format_line(log::Level::Info, &"The log goes on in a new file"))?;
            writer.rotate().map_err(io::Error::other)?;
        }
        write_line(self.current()?.0, line)
    }

    /// The writer and its file's length. Opens anew if the path no longer names that file.
    fn current(&mut self) -> io::Result<(&FileLogWriter, u64)> {
        let found = fs::symlink_metadata(path_in(&self.directory)).ok();
        let inode = found.as_ref().map(Metadata::ino);
        let open = match self.open.take().filter(|open| Some(open.inode) == inode) {
            Some(open) => open,
            None => Open::new(&self.directory)?,
        };
        Ok((&self.open.insert(open).writer, found.map_or(0, |file| file.len())))
    }
}

impl Open {
    fn new(directory: &Path) -> io::Result<Self> {
        fs::create_dir_all(directory)?;
        let claimed = claim(&path_in(directory))?;
        // An empty infix is the one naming that calls the live file plain `hsp.log`.
        let naming = Naming::TimestampsCustomFormat {
            current_infix: Some(""),
            format: "r%Y-%m-%d_%H-%M-%S",
        };
        let name = FileSpec::default().directory(directory).basename("hsp").suppress_timestamp();
        let writer = FileLogWriter::builder(name)
            .format(|out, _, record| write!(out, "{}", record.args()))
            .rotate(Criterion::Size(u64::MAX), naming, Cleanup::KeepLogFiles(ROTATED_FILES))
            .cleanup_in_background_thread(false)
            .use_utc()
            .append()
            .try_build()
            .map_err(io::Error::other)?;
        Ok(Self { writer, inode: claimed.metadata()?.ino(), _claimed: claimed })
    }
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

fn write_line(writer: &FileLogWriter, line: &str) -> io::Result<()> {
    let mut now = DeferredNow::new();
    writer.write(&mut now, &log::Record::builder().args(format_args!("{line}")).build())
}
