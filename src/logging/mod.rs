//! The log. Lines pass through a bounded queue to a thread of their own, so that a slow disk or
//! a blocked stderr holds up neither polling nor delivery.

mod file;
mod grpc;
mod throttle;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{fmt, panic, thread};

use crossbeam_channel::{Receiver, Sender};
use log::{Level, LevelFilter, Metadata, Record};

use crate::{text, threads};
use file::LogFile;
pub use grpc::take_goaway_reason;
pub use throttle::LogThrottle;

/// The target of the INFO lines that also go to stderr: start, reload and stop.
pub const ANNOUNCE: &str = "hsp::announce";

/// Room for a thread dump of the largest pool.
const MAX_QUEUED_LINES: usize = 16_384;
const FLUSH_WAIT: Duration = Duration::from_millis(400);
const THREAD_NAME: &str = "log";

static QUEUE: OnceLock<Sender<Entry>> = OnceLock::new();
static OVERFLOWED: AtomicU64 = AtomicU64::new(0);

enum Entry {
    Line { line: String, to_stderr: bool },
    Flush(Sender<()>),
}

pub fn path_in(directory: &Path) -> PathBuf {
    directory.join("hsp.log")
}

/// Starts the log in `directory`, and returns its path. If that cannot be used, stderr still gets
/// its lines.
pub fn start(directory: &Path, level: LevelFilter) -> Result<PathBuf, String> {
    let (file, usual) = (LogFile::open(directory), path_in(directory));
    let opened = file.as_ref().map(LogFile::path).map_err(|error| {
        format!("cannot log to {}: {}; set logging.directory", usual.display(), text::cause(error))
    });
    let file = file.ok();
    let (queue, entries) = crossbeam_channel::unbounded();
    threads::spawn(THREAD_NAME, move || write_entries(&entries, file))
        .map_err(|error| format!("cannot start a thread: {}", text::cause(&error)))?;
    QUEUE.get_or_init(|| queue);
    log::set_logger(&Logger).map_err(|error| error.to_string())?;
    grpc::redirect();
    log::set_max_level(level);
    panic::set_hook(Box::new(log_panic));
    opened.inspect(|path| {
        if *path != usual {
            let (usual, path) = (usual.display(), path.display());
            let warning = format!(
                "Another HSP is writing {usual}, so this one logs to {path}; see logging.directory"
            );
            always(Level::Warn, &warning);
        }
    })
}

/// Logs at any level, and to stderr: for what the operator has asked to see.
pub fn always(level: Level, message: &str) {
    if QUEUE.get().is_some() {
        enqueue(level, &message, true);
    } else {
        // The commands have no log, and the service none yet.
        let _ = writeln!(io::stderr(), "{}", format_line(level, &message));
    }
}

/// Waits a moment for the queued lines to be written.
pub fn flush() {
    let (done, written) = crossbeam_channel::bounded(1);
    if QUEUE.get().is_some_and(|queue| queue.send(Entry::Flush(done)).is_ok()) {
        let _ = written.recv_timeout(FLUSH_WAIT);
    }
}

struct Logger;

impl log::Log for Logger {
    /// Libraries stay out: their errors reach us as values, and their debug lines show headers.
    /// gRPC's core is logged at the debug level.
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target().starts_with("hsp::") || grpc::is_source_of(metadata)
    }

    fn log(&self, record: &Record) {
        if grpc::is_source_of(record.metadata()) {
            grpc::note(record);
            log::debug!("gRPC: {}", record.args());
        } else if self.enabled(record.metadata()) {
            let to_stderr = record.level() <= Level::Warn || record.target() == ANNOUNCE;
            enqueue(record.level(), record.args(), to_stderr);
        }
    }

    fn flush(&self) {
        flush();
    }
}

fn enqueue(level: Level, message: &dyn fmt::Display, to_stderr: bool) {
    let queued = QUEUE.get().is_some_and(|queue| {
        queue.len() < MAX_QUEUED_LINES
            && queue.send(Entry::Line { line: format_line(level, message), to_stderr }).is_ok()
    });
    if !queued {
        OVERFLOWED.fetch_add(1, Ordering::Relaxed);
    }
}

fn format_line(level: Level, message: &dyn fmt::Display) -> String {
    let time = text::timestamp(SystemTime::now());
    let thread = thread::current();
    let thread = thread.name().unwrap_or("unnamed");
    text::printable(&format!("{time} {level:<5} [{thread}] {message}"))
}

#[inline(never)]
fn write_entries(entries: &Receiver<Entry>, mut file: Option<LogFile>) {
    for entry in entries {
        match entry {
            Entry::Line { line, to_stderr } => {
                if let Some(file) = &mut file {
                    file.write(&line);
                }
                if to_stderr {
                    let _ = io::stderr().write_all((line + "\n").as_bytes());
                }
            }
            Entry::Flush(done) => drop(done),
        }
        if entries.is_empty() {
            let lost = OVERFLOWED.swap(0, Ordering::Relaxed);
            if lost > 0 {
                log::warn!("The log fell behind and left out {}", text::count(lost, "line"));
            }
        }
    }
}

fn log_panic(panic: &panic::PanicHookInfo) {
    // The log's own panic would queue a line that causes the next one.
    if thread::current().name() != Some(THREAD_NAME) {
        log::error!("Internal error: {panic}");
    }
}
