//! What a spool directory holds, found without changing it. The start and `hsp spool` share this.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::time::SystemTime;

use super::disk::{Disk, unless_missing};
use super::format::{self, FileName, Position};
use super::{Ledger, aside};
use crate::text;

/// A file's last record is looked for in this much of its end.
const TAIL_BYTES: u64 = 256 * 1024;
const UNKNOWN_VERSION: &str = "its format version is unknown, and part of it fails its checksums";

/// One file of the backlog.
#[derive(Clone, Debug, PartialEq)]
pub struct SpoolFile {
    pub name: FileName,
    /// The samples that it should hold. Those that it does not hold are lost.
    pub first: u64,
    pub end: u64,
    pub bytes: u64,
    /// Part of it could not be read, so it is never deleted.
    pub is_kept: bool,
}

#[derive(Debug, Default)]
pub struct Survey {
    /// With the positions that the files have shown.
    pub ledger: Ledger,
    /// When the last run wrote the ledger.
    pub last_seen: Option<SystemTime>,
    /// Oldest first. One whose name does not have its `first` is new to the backlog.
    pub files: Vec<SpoolFile>,
    /// Files that hold nothing undelivered.
    pub delivered: Vec<FileName>,
    /// Files that are left as they are, each with the cause.
    pub unreadable: Vec<(FileName, String)>,
    /// Files from this number on are not in the ledger.
    pub unlisted_from: u64,
    /// Those that the names of version 1 show to be missing.
    missing: Vec<FileName>,
    is_ledger_damaged: bool,
    /// The length of each file, by its ID.
    pub set_aside: BTreeMap<u64, u64>,
}

impl Survey {
    pub fn of(disk: &dyn Disk) -> io::Result<Self> {
        let (ledger, is_ledger_damaged) = match Ledger::read(disk) {
            Ok(ledger) => (ledger, ledger.is_none()),
            Err(error) => (None, error.kind() != ErrorKind::NotFound),
        };
        let names = unless_missing(disk.list(""))?.into_iter();
        let mut names: Vec<_> =
            names.filter_map(|(name, len)| Some((FileName::parse(&name)?, len))).collect();
        names.sort_unstable();
        let mut survey = Self {
            ledger: ledger.map_or_else(|| first_ledger(disk, &names), |(ledger, _)| ledger),
            last_seen: ledger.map(|(_, time)| time),
            missing: missing_in_version_1(&names),
            set_aside: aside::list(disk)?,
            is_ledger_damaged,
            ..Self::default()
        };

        let written = survey.ledger.written;
        survey.unlisted_from = written;
        let (known, unknown): (Vec<_>, Vec<_>) =
            names.into_iter().partition(|(name, _)| !name.is_version_1 && name.number < written);
        let mut found_again = Vec::new();
        for (index, &(name, bytes)) in known.iter().enumerate() {
            let next = known.get(index + 1).map(|(next, _)| next.number);
            found_again.extend(survey.add_known(disk, name, bytes, next));
        }
        if let Some(last) = survey.files.last_mut() {
            survey.ledger.written = written.max(last.end);
            last.end = survey.ledger.written;
        }
        // Of version 1, written after the ledger was, copied in, or once missing or unreadable.
        for (name, bytes) in unknown {
            let file = survey.inspect(disk, name, bytes, None);
            survey.append(file);
        }
        found_again.into_iter().for_each(|file| survey.append(Some(file)));
        Ok(survey)
    }

    pub fn has_samples(&self) -> bool {
        !(self.files.is_empty() && self.set_aside.is_empty() && self.unreadable.is_empty())
    }

    /// What is wrong, as far as can be told without reading every record.
    pub fn warnings(&self) -> Vec<String> {
        let kept =
            self.files.iter().filter(|file| file.is_kept).map(|file| (file.name, UNKNOWN_VERSION));
        let unreadable = self.unreadable.iter().map(|(name, cause)| (*name, &**cause)).chain(kept);
        let ledger = "the ledger is damaged, so some samples may be sent twice";
        unreadable
            .map(|(name, cause)| {
                format!("the file {name} cannot be read in full, and is kept: {cause}")
            })
            .chain(self.missing.iter().map(|name| format!("the file {name} is missing")))
            .chain(self.is_ledger_damaged.then(|| ledger.to_owned()))
            .collect()
    }

    /// Adds a file that the ledger covers. Returns it if it holds samples that were given up.
    fn add_known(
        &mut self,
        disk: &dyn Disk,
        name: FileName,
        bytes: u64,
        next: Option<u64>,
    ) -> Option<SpoolFile> {
        let Ledger { acknowledged, lost_before, .. } = self.ledger;
        let known_end = next.filter(|_| name.number >= acknowledged);
        let file = self.inspect(disk, name, bytes, known_end)?;
        if name.number >= acknowledged || file.end > acknowledged {
            self.files.push(SpoolFile { end: next.unwrap_or(file.end), ..file });
        } else if file.is_kept {
            self.unreadable.push((name, UNKNOWN_VERSION.to_owned()));
        } else if name.number < lost_before {
            return Some(file);
        } else {
            self.delivered.push(name);
        }
        None
    }

    /// Gives a file the next numbers of the backlog.
    fn append(&mut self, file: Option<SpoolFile>) {
        let Some(file) = file else { return };
        let (first, count) = (self.ledger.written, file.end - file.first);
        if count == 0 {
            return self.delivered.push(file.name);
        }
        self.ledger.written += count;
        self.files.push(SpoolFile { first, end: first + count, ..file });
    }

    /// `None` if nothing in it can be read.
    fn inspect(
        &mut self,
        disk: &dyn Disk,
        name: FileName,
        bytes: u64,
        known_end: Option<u64>,
    ) -> Option<SpoolFile> {
        let cause = match inspect(disk, name, bytes, known_end) {
            Ok(Some(file)) => return Some(file),
            Ok(None) => UNKNOWN_VERSION.to_owned(),
            Err(error) if error.kind() == ErrorKind::NotFound => return None,
            Err(error) => text::cause(&error),
        };
        self.unreadable.push((name, cause));
        None
    }
}

/// Reads no more than it has to: a spool can hold many gigabytes.
fn inspect(
    disk: &dyn Disk,
    name: FileName,
    bytes: u64,
    known_end: Option<u64>,
) -> io::Result<Option<SpoolFile>> {
    let file = |end, is_kept| SpoolFile { name, first: name.number, end, bytes, is_kept };
    let header = disk.read_start(&name.to_string(), format::HEADER.len())?;
    // A power cut can leave a new file short, or full of zeros.
    let is_blank = header.len() < format::HEADER.len() || header.iter().all(|byte| *byte == 0);
    let is_known = is_blank || format::is_known_header(&header);
    if is_known && known_end.is_some() {
        return Ok(known_end.map(|end| file(end, false)));
    }
    let tail = Position { offset: bytes.saturating_sub(TAIL_BYTES), index: 0 };
    let has_indexes = header == format::HEADER && tail.offset > 0;
    for start in [tail].into_iter().filter(|_| has_indexes).chain([name.start()]) {
        let mut records = disk.records(&name.to_string(), start)?;
        while records.next()?.is_some() {}
        let is_kept = !is_known && records.damaged_bytes > 0;
        if records.position.index > 0 || start == name.start() && !is_kept {
            return Ok(Some(file(name.number + records.count(), is_kept)));
        }
    }
    Ok(None)
}

/// Each spool starts at a random number, so that a file from another is not taken for its own.
fn first_ledger(disk: &dyn Disk, names: &[(FileName, u64)]) -> Ledger {
    let is_ours = |name: FileName| {
        disk.read_start(&name.to_string(), format::HEADER.len())
            .is_ok_and(|header| header == format::HEADER)
    };
    let oldest = names.first().filter(|(name, _)| !name.is_version_1 && is_ours(*name));
    let first =
        oldest.map_or_else(|| RandomState::new().hash_one(()) >> 12, |(name, _)| name.number);
    Ledger {
        acknowledged: first,
        written: first,
        synced: first,
        lost_before: first,
        ..Ledger::default()
    }
}

fn missing_in_version_1(names: &[(FileName, u64)]) -> Vec<FileName> {
    let pairs = names.windows(2).map(|pair| (pair[0].0, pair[1].0));
    let gaps =
        pairs.filter(|(before, after)| before.is_version_1 && before.number + 1 < after.number);
    gaps.map(|(before, _)| FileName { number: before.number + 1, skip: 0, ..before }).collect()
}
