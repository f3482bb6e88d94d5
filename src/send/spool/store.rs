//! The spool as one queue of records: its files, then what the disk has yet to take.
//!
//! A record is *unread*, then *handed* to the sender, then released. A file is deleted when all
//! its records are released.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::directory::{self, Directory};
use super::disk::{self, Disk};
use super::segment::{Reading, Segment, warn_unreadable};
use super::{Origin, Place, Record, format};
use crate::config::{self, SpoolMode};
use crate::status::SpoolStatus;
use crate::text;

const SYNC_AFTER: Duration = Duration::from_millis(500);
pub const RETRY_AFTER: Duration = Duration::from_millis(500);

pub struct Store {
    pub disk: Disk,
    directory: Directory,
    segments: VecDeque<Segment>,
    next_number: u64,
    /// The last segment's file, while it takes records.
    writer: Option<File>,
    unwritten: VecDeque<Vec<u8>>,
    /// How many of those, from the front, the sender has.
    unwritten_handed: usize,
    /// When the oldest record that is not synced was written.
    unsynced_since: Option<Instant>,
    retry_write: Option<Instant>,
    status: SpoolStatus,
}

impl Store {
    pub fn open(config: &config::Spool) -> io::Result<Self> {
        let mut directory = Directory::unclaimed(&config.directory);
        // `never` creates nothing, but still delivers what an earlier run has left.
        let is_needed = config.mode != SpoolMode::Never
            || directory.list().is_ok_and(|files| !files.is_empty());
        let files =
            if is_needed { directory.claim().and_then(|()| directory.list())? } else { Vec::new() };
        let segments = find_segments(&directory, &files);
        let bytes = segments.iter().map(|segment| segment.len).sum();
        let unreadable_files = files.len() - segments.len();
        let mut store = Self {
            disk: disk::REAL,
            directory,
            segments,
            next_number: files.last().map_or(1, |(number, _)| number + 1),
            writer: None,
            unwritten: VecDeque::new(),
            unwritten_handed: 0,
            unsynced_since: None,
            retry_write: None,
            status: SpoolStatus { bytes, unreadable_files, ..SpoolStatus::default() },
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

    pub fn unwritten(&self) -> &VecDeque<Vec<u8>> {
        &self.unwritten
    }

    /// When there is something to do, even if no order comes.
    pub fn deadline(&self) -> Option<Instant> {
        self.unsynced_since
            .map(|since| since + SYNC_AFTER)
            .into_iter()
            .chain(self.retry_write)
            .min()
    }

    /// A message that is in the outbox comes only when every earlier record has been handed out.
    pub fn append(&mut self, message: Vec<u8>, place: Place) {
        self.unwritten.push_back(message);
        self.unwritten_handed += usize::from(place == Place::Outbox);
    }

    /// Writes what has been appended. What the disk refuses stays, and is tried again later.
    pub fn write(&mut self, now: Instant) {
        self.retry_write.take_if(|retry| *retry <= now);
        if self.retry_write.is_some() || self.unwritten.is_empty() {
            return;
        }
        // Nobody could read what is appended to a file that has been deleted or moved.
        self.writer.take_if(|file| {
            !self.segments.back().is_some_and(|last| directory::is_at(file, &last.path))
        });
        while let Some(message) = self.unwritten.front() {
            if let Err(error) = self.write_record(&format::record(message), now) {
                self.retry_write = Some(now + RETRY_AFTER);
                return self.note_error(&error);
            }
            self.unwritten.pop_front();
        }
        if self.status.error.take().is_some() {
            log::info!("The spool can be written again");
        }
    }

    /// Hands out the next records.
    pub fn read(&mut self) -> Reading {
        let mut reading = Reading::default();
        for segment in self.segments.iter_mut().filter(|segment| !segment.is_read()) {
            self.status.damaged_bytes += segment.read_on(&mut reading, &self.disk);
            if !segment.is_read() {
                return reading;
            }
        }
        // Every file has been read, so what is in memory comes next.
        let unread = self.unwritten.range(self.unwritten_handed..);
        reading.records.extend(
            unread.map(|message| Record { message: message.clone(), origin: Origin::ThisRun }),
        );
        self.unwritten_handed = self.unwritten.len();
        self.delete_delivered();
        reading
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
        if self.unsynced_since.is_some_and(|since| since + SYNC_AFTER <= now) {
            self.sync();
        }
    }

    /// Notes how far delivery has come. Returns how many records are not safely on disk.
    pub fn close(mut self, now: Instant) -> u64 {
        self.retry_write = None;
        self.write(now);
        self.sync();
        let lost = self.segments.iter().map(Segment::records_at_risk).sum::<u64>();
        let is_begun = |first: &&Segment| first.delivered() > format::HEADER.len() as u64;
        if let Some(first) = self.segments.front().filter(is_begun) {
            // If this fails, the next run only sends some samples twice.
            let _ =
                fs::rename(&first.path, self.directory.file_path(first.number, first.delivered()));
        }
        lost + self.unwritten.len() as u64
    }

    fn write_record(&mut self, record: &[u8], now: Instant) -> io::Result<()> {
        let has_room = |last: &Segment| last.len < self.disk.file_bytes && !last.is_kept;
        if self.writer.is_none() || !self.segments.back().is_some_and(has_room) {
            self.start_segment()?;
        }
        let (writer, segment) =
            self.writer.as_ref().zip(self.segments.back_mut()).expect("just started");
        let start = segment.len;
        // A torn record that cannot be cut off is overwritten by the next try.
        (self.disk.write_record)(writer, record, start)
            .inspect_err(|_| drop(writer.set_len(start)))?;
        segment.len += record.len() as u64;
        self.status.bytes += record.len() as u64;
        self.unsynced_since.get_or_insert(now);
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
        self.sync();
        let (number, len) = (self.next_number, format::HEADER.len() as u64);
        let (file, path) = (self.directory.create(number)?, self.directory.file_path(number, 0));
        file.write_all_at(format::HEADER, 0).inspect_err(|_| drop(fs::remove_file(&path)))?;
        self.segments.push_back(Segment::new(number, path, Origin::ThisRun, len, len));
        self.status.bytes += len;
        self.next_number += 1;
        self.writer = Some(file);
        Ok(())
    }

    /// The directory too, so that a new file's name survives a power cut.
    fn sync(&mut self) {
        let mut files = self.writer.iter().chain(&self.directory.handle);
        if let Some(Err(error)) =
            self.unsynced_since.take().map(|_| files.try_for_each(self.disk.sync))
        {
            // A later sync would succeed without writing what this one has lost.
            self.segments.back_mut().into_iter().for_each(|last| last.sync_failed = true);
            self.note_error(&error);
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
