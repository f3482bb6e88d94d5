//! What is synced, in which order, and what a power cut would therefore leave.
//!
//! A round syncs files, then their directory, then the ledger, one call per job.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::fault::{Fault, Slot};
use super::files::Files;
use crate::backlog::queue::Queue;
use crate::backlog::spool::{Job, Ledger, Output, aside, ledger};

/// A sync that takes longer cannot keep a power cut's loss within 5 s.
const SLOW_AFTER: Duration = Duration::from_secs(2);

pub struct Syncer {
    pub slot: Slot<Step>,
    pub fault: Fault,
    round: VecDeque<Step>,
    /// The undelivered samples before this survive a power cut, unless they are in `failed`.
    pub synced: u64,
    /// The same for the files' content alone, without their names.
    content_synced: u64,
    /// A later sync would succeed without writing what a failed one has lost.
    pub failed: Vec<Range<u64>>,
    pub unsynced_bytes: u64,
    /// Set-aside files that are written and not synced.
    pub unsynced_aside: Vec<u64>,
    /// What a power cut would leave of the ledger.
    pub ledger: Option<Ledger>,
    ledger_in_sync: Option<Ledger>,
}

pub enum Step {
    File { name: String, end: u64 },
    SetAsideFile(u64),
    SetAsideDirectory { files: usize },
    Directory { synced: u64, bytes: u64 },
    Ledger,
}

impl Syncer {
    pub fn new(synced: u64) -> Self {
        Self {
            slot: Slot::new(SLOW_AFTER),
            fault: Fault::default(),
            round: VecDeque::new(),
            synced,
            content_synced: synced,
            failed: Vec::new(),
            unsynced_bytes: 0,
            unsynced_aside: Vec::new(),
            ledger: None,
            ledger_in_sync: None,
        }
    }

    pub fn is_in_a_round(&self) -> bool {
        !self.round.is_empty()
    }

    pub fn is_failing(&self, now: Instant) -> bool {
        self.fault.cause.is_some() || self.slot.is_stuck(now)
    }

    /// A round that also covers all written samples if `with_samples` is set.
    pub fn begin_round(&mut self, with_samples: bool, queue: &Queue, files: &Files) {
        let mut directory = Step::Directory { synced: self.synced, bytes: 0 };
        if with_samples {
            let unsynced = files.from(self.content_synced.max(queue.acknowledged));
            self.round.extend(
                unsynced.map(|file| Step::File { name: file.name.to_string(), end: file.end }),
            );
            directory = Step::Directory { synced: queue.written, bytes: self.unsynced_bytes };
        }
        if let files @ 1.. = self.unsynced_aside.len() {
            self.round.extend(self.unsynced_aside.iter().copied().map(Step::SetAsideFile));
            self.round.push_back(Step::SetAsideDirectory { files });
        }
        if with_samples || self.is_in_a_round() || self.ledger.is_none() {
            self.round.push_back(directory);
        }
        self.round.push_back(Step::Ledger);
        self.failed.retain(|numbers| numbers.end > queue.acknowledged);
    }

    /// `ledger` is what was last written to it.
    pub fn next_job(&mut self, ledger: Option<Ledger>, now: Instant) -> Option<Job> {
        let step = self.round.pop_front()?;
        let name = match &step {
            Step::File { name, .. } => name.clone(),
            Step::SetAsideFile(id) => aside::name(*id),
            Step::SetAsideDirectory { .. } => aside::DIRECTORY.to_owned(),
            Step::Directory { .. } => String::new(),
            Step::Ledger => ledger::NAME.to_owned(),
        };
        self.ledger_in_sync = ledger;
        self.slot.start(step, now);
        Some(Job::Sync(name))
    }

    /// Returns whether more samples are safer than before.
    pub fn finish(&mut self, result: io::Result<Output>, now: Instant) -> bool {
        let step = self.slot.finish(now);
        if result.is_err() {
            if let Step::File { end, .. } = step {
                let before = self.failed.pop_if(|last| last.end == self.content_synced);
                self.failed.push(before.map_or(self.content_synced, |before| before.start)..end);
                self.content_synced = end;
            }
            self.round.clear();
            self.fault.record(result, now);
            return false;
        }
        let before = (self.content_synced, self.synced, self.unsynced_aside.len());
        match step {
            Step::File { end, .. } => self.content_synced = end,
            Step::SetAsideFile(_) => {}
            Step::SetAsideDirectory { files } => drop(self.unsynced_aside.drain(..files)),
            Step::Directory { synced, bytes } => {
                self.synced = synced;
                self.unsynced_bytes = self.unsynced_bytes.saturating_sub(bytes);
            }
            Step::Ledger => (self.ledger, self.fault) = (self.ledger_in_sync, Fault::default()),
        }
        before != (self.content_synced, self.synced, self.unsynced_aside.len())
    }
}
