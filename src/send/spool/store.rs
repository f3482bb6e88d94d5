//! The spool as one queue of records: its files, then what the disk has yet to take.
//!
//! A record is *unread*, then *handed* to the sender, then released. A file is deleted when all
//! its records are released.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::directory::Directory;
use super::segment::{Reading, Segment};
use super::{Origin, Place, Record, format};
use crate::config::{self, SpoolMode};
use crate::status::SpoolStatus;
use crate::text;

/// A crash resends at most the delivered part of one file.
const SEGMENT_BYTES: u64 = 4 << 20;
const SYNC_AFTER: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub struct Store {
    directory: Directory,
    segments: VecDeque<Segment>,
    next_number: u64,
    /// The last segment's file, while it takes records.
    writer: Option<File>,
    unwritten: VecDeque<Vec<u8>>,
    /// How many of those, from the front, the sender has.
    unwritten_handed: usize,
    /// When the oldest record that is not synced was written, and how many there are.
    unsynced: Option<(Instant, u64)>,
    retry_write: Option<Instant>,
    retry_read: Option<Instant>,
    status: SpoolStatus,
}

impl Store {
    pub fn open(config: &config::Spool) -> io::Result<Self> {
        let mut directory = Directory::unclaimed(&config.directory);
        // `never` creates nothing, but still delivers what an earlier run has left.
        let is_needed = config.mode != SpoolMode::Never
            || directory.list().is_ok_and(|files| !files.is_empty());
        let files = if is_needed {
            directory.claim().map(drop).and_then(|()| directory.list())?
        } else {
            Vec::new()
        };
        let segments = find_segments(&directory, &files);
        let bytes = segments.iter().map(|segment| segment.len).sum();
        let mut store = Self {
            directory,
            segments,
            next_number: files.last().map_or(1, |(number, _)| number + 1),
            writer: None,
            unwritten: VecDeque::new(),
            unwritten_handed: 0,
            unsynced: None,
            retry_write: None,
            retry_read: None,
            status: SpoolStatus { bytes, ..SpoolStatus::default() },
        };
        store.delete_delivered();
        Ok(store)
    }

    pub fn path(&self) -> &Path {
        &self.directory.path
    }

    pub fn status(&self) -> SpoolStatus {
        self.status.clone()
    }

    pub fn has_earlier_records(&self) -> bool {
        let unread = self.segments.iter().find(|segment| !segment.is_read());
        unread.is_some_and(|segment| segment.origin == Origin::EarlierRun)
    }

    pub fn unwritten_bytes(&self) -> u64 {
        self.unwritten.iter().map(|message| format::record_len(message.len())).sum()
    }

    pub fn read_is_put_off(&self) -> bool {
        self.retry_read.is_some()
    }

    /// When there is something to do, even if no order comes.
    pub fn deadline(&self) -> Option<Instant> {
        let sync = self.unsynced.map(|(since, _)| since + SYNC_AFTER);
        [sync, self.retry_write, self.retry_read].into_iter().flatten().min()
    }

    /// A message that is in the outbox comes only when every earlier record has been handed out.
    pub fn append(&mut self, message: Vec<u8>, place: Place) {
        self.unwritten.push_back(message);
        self.unwritten_handed += usize::from(place == Place::Outbox);
    }

    /// Writes what has been appended. What the disk refuses stays, and is tried again later.
    pub fn write(&mut self, now: Instant) {
        if self.retry_write.is_some_and(|retry| now < retry) {
            return;
        }
        self.retry_write = None;
        while let Some(message) = self.unwritten.front() {
            if let Err(error) = self.write_record(&format::record(message), now) {
                self.retry_write = Some(now + RETRY_AFTER);
                return self.note_error(&error);
            }
            self.unwritten.pop_front();
        }
        if self.status.error.take().is_some() {
            log::info!("The spool has caught up");
        }
    }

    /// Hands out about `wanted_bytes` of records. Also returns how many of this run's are lost.
    pub fn read(&mut self, wanted_bytes: usize, now: Instant) -> (Vec<Record>, u64) {
        let (mut reading, mut lost) = (Reading::default(), 0);
        self.retry_read = None;
        for segment in self.segments.iter_mut().filter(|segment| !segment.is_read()) {
            match segment.read_into(&mut reading, wanted_bytes) {
                Ok(()) => {}
                Err(error) if will_pass(&error) => self.retry_read = Some(now + RETRY_AFTER),
                Err(error) => {
                    warn_unreadable(&segment.path, &error);
                    segment.is_kept = true;
                    reading.damaged_bytes +=
                        segment.len - std::mem::replace(&mut segment.read, segment.len);
                    // Nobody could read what would be appended to it.
                    self.writer.take_if(|_| segment.number + 1 == self.next_number);
                }
            }
            if reading.damaged_bytes > 0 {
                let (path, bytes) =
                    (segment.path.display(), std::mem::take(&mut reading.damaged_bytes));
                log::warn!("Skipped {bytes} damaged bytes of the spool file {path}");
                self.status.damaged_bytes += bytes;
            }
            if !segment.is_read() {
                break;
            }
            lost += std::mem::take(&mut segment.unread);
        }
        if self.segments.back().is_none_or(Segment::is_read) {
            let unread = self.unwritten.range(self.unwritten_handed..);
            reading.records.extend(
                unread.map(|message| Record { message: message.clone(), origin: Origin::ThisRun }),
            );
            self.unwritten_handed = self.unwritten.len();
        }
        self.delete_delivered();
        (reading.records, lost)
    }

    /// The oldest records that were handed out have been delivered.
    pub fn release(&mut self, mut records: usize) {
        for segment in &mut self.segments {
            if records == 0 {
                break;
            }
            records -= segment.handed.drain(..records.min(segment.handed.len())).count();
        }
        self.unwritten.drain(..records);
        self.unwritten_handed -= records;
        self.delete_delivered();
    }

    pub fn sync_if_due(&mut self, now: Instant) {
        if self.unsynced.is_some_and(|(since, _)| since + SYNC_AFTER <= now) {
            self.sync().unwrap_or_else(|error| self.note_error(&error));
        }
    }

    /// Notes how far delivery has come. Returns how many records are not safely on disk.
    pub fn close(mut self, now: Instant) -> u64 {
        self.retry_write = None;
        self.write(now);
        if let Some(first) =
            self.segments.front().filter(|first| first.delivered() > format::HEADER.len() as u64)
        {
            // If this fails, the next run only sends some samples twice.
            let _ =
                fs::rename(&first.path, self.directory.file_path(first.number, first.delivered()));
        }
        let unsynced = self.unsynced.map_or(0, |(_, records)| records);
        let failed = self.sync().inspect_err(|error| self.note_error(error)).is_err();
        self.unwritten.len() as u64 + if failed { unsynced } else { 0 }
    }

    fn write_record(&mut self, record: &[u8], now: Instant) -> io::Result<()> {
        let has_room = |segment: &Segment| segment.len < SEGMENT_BYTES;
        if self.writer.is_none() || !self.segments.back().is_some_and(has_room) {
            self.start_segment()?;
        }
        let (writer, segment) =
            self.writer.as_ref().zip(self.segments.back_mut()).expect("just started");
        let start = segment.len;
        // A torn record that cannot be cut off is overwritten by the next try.
        writer.write_all_at(record, start).inspect_err(|_| drop(writer.set_len(start)))?;
        segment.len += record.len() as u64;
        self.status.bytes += record.len() as u64;
        self.unsynced.get_or_insert((now, 0)).1 += 1;
        if self.unwritten_handed > 0 {
            self.unwritten_handed -= 1;
            segment.handed.push_back(start);
            segment.read = segment.len;
        } else {
            segment.unread += 1;
        }
        Ok(())
    }

    fn start_segment(&mut self) -> io::Result<()> {
        self.sync()?;
        let (number, len) = (self.next_number, format::HEADER.len() as u64);
        let (file, path) = (self.directory.create(number)?, self.directory.file_path(number, 0));
        file.write_all_at(format::HEADER, 0).inspect_err(|_| drop(fs::remove_file(&path)))?;
        self.segments.push_back(Segment::new(number, path, Origin::ThisRun, len, len));
        self.status.bytes += len;
        self.next_number += 1;
        self.writer = Some(file);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        match (self.unsynced.take(), &self.writer) {
            (Some(_), Some(writer)) => writer.sync_data().and_then(|()| self.directory.sync()),
            _ => Ok(()),
        }
    }

    fn delete_delivered(&mut self) {
        while let Some(done) =
            self.segments.pop_front_if(|first| first.is_read() && first.handed.is_empty())
        {
            self.status.bytes -= done.len;
            if !done.is_kept
                && let Err(error) = fs::remove_file(&done.path)
            {
                log::warn!(
                    "Cannot delete the spool file {}: {}",
                    done.path.display(),
                    text::cause(&error)
                );
            }
        }
        if self.segments.is_empty() {
            self.writer = None;
        }
    }

    fn note_error(&mut self, error: &io::Error) {
        let cause = text::cause(error);
        if self.status.error.as_ref() != Some(&cause) {
            log::warn!(
                "Cannot write the spool {}: {cause}; see spool.directory",
                self.path().display()
            );
            self.status.error = Some(cause);
        }
    }
}

fn find_segments(directory: &Directory, files: &[(u64, u64)]) -> VecDeque<Segment> {
    let mut segments = VecDeque::new();
    let mut expected = None;
    for &(number, delivered) in files {
        if let Some(missing) = expected.filter(|expected| *expected < number) {
            log::warn!("The spool file {} is missing", directory.file_path(missing, 0).display());
        }
        let path = directory.file_path(number, delivered);
        let found = Segment::find(number, path.clone(), delivered)
            .inspect_err(|error| warn_unreadable(&path, error));
        // A file that stays from run to run says nothing about those after it.
        expected = found.is_ok().then_some(number + 1);
        segments.extend(found);
    }
    segments
}

fn warn_unreadable(path: &Path, error: &io::Error) {
    log::warn!(
        "Cannot read the spool file {}, and leaving it as it is: {}",
        path.display(),
        text::cause(error)
    );
}

/// A shortage in the process or the host, and no fault of the file.
fn will_pass(error: &io::Error) -> bool {
    error.kind() == ErrorKind::OutOfMemory
        || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
}
