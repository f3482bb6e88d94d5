//! When undelivered samples are written, and to which file.

use std::io;
use std::time::{Duration, Instant};

use super::fault::Fault;
use super::files::Files;
use crate::backlog::queue::{MEMORY_BYTES, Queue};
use crate::backlog::spool::format::{self, FileName};
use crate::backlog::spool::{Job, Output, SpoolFile};
use crate::config::SpoolMode;

/// Leaves 50 ms for the write itself, within the 0.25 s that HSP promises.
pub const WRITE_AFTER: Duration = Duration::from_millis(200);
/// With `on_outage`, writing begins when the oldest sample is this much overdue.
const OUTAGE_AFTER: Duration = Duration::from_secs(1);
const FILE_BYTES: u64 = 16 << 20;
/// Few calls, and a small buffer.
const APPEND_BYTES: usize = 512 * 1024;

#[derive(Default)]
pub struct Writer {
    pub fault: Fault,
    /// The limit on the spool's size keeps a sample out.
    pub is_full: bool,
    /// The newest file is this run's, and its last append worked.
    can_append: bool,
    last_append_bytes: usize,
}

/// When the oldest unwritten sample has to be written, while HSP runs.
pub fn write_due(
    mode: SpoolMode,
    queue: &Queue,
    overdue_since: Option<Instant>,
) -> Option<Instant> {
    let unwritten = Some(queue.first_unwritten()).filter(|number| *number < queue.next)?;
    let fetched = queue.memory.block(unwritten)?.fetched(unwritten);
    match mode {
        SpoolMode::OnStop | SpoolMode::Never => None,
        _ if queue.memory.bytes() >= MEMORY_BYTES => Some(fetched),
        SpoolMode::Always => Some(fetched + WRITE_AFTER),
        SpoolMode::OnOutage => Some((fetched + WRITE_AFTER).max(overdue_since? + OUTAGE_AFTER)),
    }
}

impl Writer {
    /// Writes the oldest unwritten samples, within `room` bytes. Also returns the file as it will
    /// be afterwards.
    pub fn append(&mut self, queue: &Queue, files: &Files, room: u64) -> Option<(SpoolFile, Job)> {
        let first = queue.first_unwritten();
        // A file is not continued once delivery has reached it. It is then deleted within moments,
        // before the kernel writes it back, so a healthy stream does not wear the disk.
        let continues = |file: &&SpoolFile| {
            self.can_append
                && !file.is_kept
                && file.first >= queue.acknowledged
                && file.bytes < FILE_BYTES
        };
        let new =
            SpoolFile { name: FileName::new(first), first, end: first, bytes: 0, is_kept: false };
        let mut file = files.newest().filter(continues).cloned().unwrap_or(new);
        let mut bytes = Vec::with_capacity(APPEND_BYTES);
        if file.bytes == 0 {
            bytes.extend(format::HEADER);
        }
        while let Some(message) = queue.message(file.end) {
            let len = bytes.len() as u64 + format::record_len(message.len());
            if len > room || len > APPEND_BYTES as u64 && file.end > first {
                break;
            }
            format::append_record(&mut bytes, file.end - file.first, message);
            file.end += 1;
        }
        self.is_full = file.end == first;
        self.last_append_bytes = bytes.len();
        let (name, len) = (file.name.to_string(), file.bytes);
        file.bytes += bytes.len() as u64;
        (!self.is_full).then_some((file, Job::Append { name, len, bytes }))
    }

    /// With nothing to write, only a test can show that a fault has ended.
    pub fn test(&self) -> Option<Job> {
        self.fault.cause.as_ref().map(|_| Job::TestAppend(self.last_append_bytes))
    }

    /// Returns how many bytes were added.
    pub fn finish(
        &mut self,
        file: SpoolFile,
        result: io::Result<Output>,
        queue: &mut Queue,
        files: &mut Files,
        now: Instant,
    ) -> u64 {
        self.can_append = self.fault.record(result, now).is_some();
        if !self.can_append {
            return 0;
        }
        queue.written = file.end;
        files.put(file);
        self.last_append_bytes as u64
    }
}
