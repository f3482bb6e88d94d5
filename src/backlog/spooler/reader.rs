//! Brings back into memory what the sender needs next, and finds out what is lost.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::time::Instant;

use super::fault::Fault;
use super::files::Files;
use crate::backlog::queue::Queue;
use crate::backlog::spool::format::{FileName, Position};
use crate::backlog::spool::{Job, Run};

/// A file that gives an error this often in a row is passed over.
const MAX_TRIES: u32 = 4;

#[derive(Default)]
pub struct Reader {
    pub fault: Fault,
    pub damaged_bytes: u64,
    /// Where the last read ended.
    cursor: Option<(FileName, Position)>,
}

/// Samples of one file that are to be read.
pub struct Read {
    name: FileName,
    /// The number of the file's first sample.
    first: u64,
    numbers: Range<u64>,
}

/// What a read did not find. The range can be empty, where damage has hit no record.
pub struct Loss {
    pub numbers: Range<u64>,
    pub cause: String,
}

impl Reader {
    pub fn read(&self, wanted: Range<u64>, files: &Files) -> Result<(Read, Job), Loss> {
        let next_file = files.from(wanted.start).next();
        let Some(file) = next_file.filter(|file| file.first <= wanted.start) else {
            let end = next_file.map_or(wanted.end, |file| file.first.min(wanted.end));
            let cause = "a file is missing or cannot be read".to_owned();
            return Err(Loss { numbers: wanted.start..end, cause });
        };
        let numbers = wanted.start..wanted.end.min(file.end);
        let indexes = numbers.start - file.first..numbers.end - file.first;
        let resumed =
            self.cursor.filter(|(name, at)| *name == file.name && at.index <= indexes.start);
        let start = resumed.map_or(file.name.start(), |(_, at)| at);
        let job = Job::Read { name: file.name.to_string(), start, indexes };
        Ok((Read { name: file.name, first: file.first, numbers }, job))
    }

    pub fn finish(
        &mut self,
        Read { name, first, numbers }: Read,
        result: io::Result<Run>,
        queue: &mut Queue,
        files: &mut Files,
        now: Instant,
    ) -> Option<Loss> {
        let run = match result {
            Ok(run) => run,
            Err(error) if self.is_worth_retrying(&error) => {
                return self.fault.record(Err(error), now);
            }
            Err(error) => {
                self.fault = Fault::default();
                if error.kind() != ErrorKind::NotFound {
                    files.keep(numbers.start);
                }
                return Some(Loss { numbers, cause: name.describe_damage(Err(&error)) });
            }
        };
        self.fault = Fault::default();
        self.cursor = Some((name, run.end));
        self.damaged_bytes += run.damaged_bytes;
        let found = first + run.first_index;
        for (number, (message, age)) in (found..).zip(run.messages) {
            queue.restore(number, &message, now.checked_sub(age).unwrap_or(now));
        }
        (found > numbers.start || run.damaged_bytes > 0).then(|| Loss {
            numbers: numbers.start..found,
            cause: name.describe_damage(Ok(run.damaged_bytes)),
        })
    }

    fn is_worth_retrying(&self, error: &io::Error) -> bool {
        match error.raw_os_error() {
            // A shortage in the process or the host is no fault of the file.
            Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM) => true,
            _ => error.kind() != ErrorKind::NotFound && self.fault.in_a_row + 1 < MAX_TRIES,
        }
    }
}
