//! Chooses the spool's next job, and takes its result. It touches no file itself.
//!
//! Two jobs can run at a time: one that reads, writes or deletes, and one that syncs. So a slow
//! sync holds up neither writing nor reading.

mod fault;
mod file_jobs;
mod files;
mod reader;
mod syncer;
mod writer;

use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::Backlog;
use super::spool::{Job, Ledger, Output, Survey};
use crate::config::{self, SpoolMode};
use crate::text;
use fault::{Fault, Slot};
use file_jobs::Task;
use files::Files;
pub use files::space_limit;
use reader::Reader;
use syncer::Syncer;
pub use writer::WRITE_AFTER;
use writer::Writer;

/// A sample that is this much overdue is synced.
const SYNC_AFTER: Duration = Duration::from_secs(2);
/// A stop syncs after this much, so that it can tell a slow disk from a dead one.
const STOP_STEP_BYTES: u64 = 16 << 20;
/// A disk that takes this long over a write does not keep up.
const SLOW_AFTER: Duration = Duration::from_millis(500);

/// A thread of the spool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lane {
    Files,
    Sync,
}

impl Lane {
    pub const ALL: [Self; 2] = [Self::Files, Self::Sync];
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Phase {
    Running,
    /// Everything is written at once, and past the spool's limit.
    Stopping,
    /// No sample comes or is delivered any more.
    Closing {
        is_clean: bool,
    },
}

pub struct Spooler {
    pub mode: SpoolMode,
    pub phase: Phase,
    /// When the disk last took or synced samples.
    pub last_progress: Instant,
    pub files: Files,
    slot: Slot<Task>,
    /// Which kind of job comes first next time, so that none can keep the others out.
    turn: usize,
    writer: Writer,
    reader: Reader,
    syncer: Syncer,
    /// False if the directory is not in use.
    keeps_ledger: bool,
    /// As last written in this run.
    ledger: Option<Ledger>,
    ledger_fault: Fault,
    heartbeat: Instant,
    lost_before: u64,
    set_aside_fault: Fault,
    /// The samples whose files were gone when the stop looked.
    vanished: Option<Vec<Range<u64>>>,
}

impl Spooler {
    pub fn new(
        config: &config::Spool,
        survey: &mut Survey,
        keeps_ledger: bool,
        now: Instant,
    ) -> Self {
        let files = std::mem::take(&mut survey.files);
        Self {
            mode: config.mode,
            phase: Phase::Running,
            last_progress: now,
            files: Files::new(files, survey.unreadable.len(), config.max_bytes),
            slot: Slot::new(SLOW_AFTER),
            turn: 0,
            writer: Writer::default(),
            reader: Reader::default(),
            syncer: Syncer::new(survey.ledger.synced),
            ledger: None,
            ledger_fault: Fault::default(),
            heartbeat: now,
            lost_before: survey.ledger.lost_before,
            set_aside_fault: Fault::default(),
            vanished: None,
            keeps_ledger,
        }
    }

    pub fn damaged_bytes(&self) -> u64 {
        self.reader.damaged_bytes
    }

    /// Whether what is only on disk is on its way into memory.
    pub fn can_read(&self, now: Instant) -> bool {
        self.reader.fault.cause.is_none() && !self.slot.is_stuck(now)
    }

    /// What is wrong with the disk, and the setting to look at.
    pub fn error(&self, now: Instant) -> Option<String> {
        let failed = |verb, fault: &Fault| {
            Some(format!("cannot {verb} the spool: {}; see spool.directory", fault.cause.as_ref()?))
        };
        let slow = |call, after| {
            let after = text::duration(after);
            format!("the spool's disk is slow: {call} took over {after}; see spool.directory")
        };
        let full = || "the spool is full; see spool.max_bytes".to_owned();
        failed("write", &self.writer.fault)
            .or_else(|| failed("write", &self.ledger_fault))
            .or_else(|| failed("use", &self.set_aside_fault))
            .or_else(|| failed("sync", &self.syncer.fault))
            .or_else(|| failed("read", &self.reader.fault))
            .or_else(|| self.writer.is_full.then(full))
            .or_else(|| {
                self.slot.is_slow(now).then(|| slow("a read or write", self.slot.slow_after))
            })
            .or_else(|| {
                self.syncer.slot.is_slow(now).then(|| slow("a sync", self.syncer.slot.slow_after))
            })
    }

    pub fn is_idle(&self) -> bool {
        self.slot.is_idle() && self.syncer.slot.is_idle()
    }

    /// The ledger gets one more try at once, since the stop does not wait for it.
    pub fn close(&mut self, is_clean: bool) {
        if !self.is_closing() {
            (self.phase, self.ledger_fault.retry) = (Phase::Closing { is_clean }, None);
        }
    }

    fn is_closing(&self) -> bool {
        matches!(self.phase, Phase::Closing { .. })
    }
}

impl Backlog {
    /// The next job for a thread of the spool, if that thread is idle and there is one.
    pub fn next_job(&mut self, lane: Lane, now: Instant) -> Option<Job> {
        match lane {
            Lane::Files => self.next_file_job(now),
            Lane::Sync => self.next_sync_job(now),
        }
    }

    pub fn finish_job(&mut self, lane: Lane, result: io::Result<Output>, now: Instant) {
        match lane {
            Lane::Files => self.finish_file_job(result, now),
            Lane::Sync if self.spooler.syncer.finish(result, now) => {
                self.spooler.last_progress = now
            }
            Lane::Sync => {}
        }
    }

    /// When to ask for jobs again. What is due already waits for a job to end.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let Spooler { writer, reader, syncer, ledger_fault, set_aside_fault, .. } = &self.spooler;
        let faults = [&writer.fault, &reader.fault, &syncer.fault, ledger_fault, set_aside_fault];
        let timers = [self.write_due(), self.sync_due(), self.heartbeat_due()];
        let timers = timers.into_iter().chain(faults.map(|fault| fault.retry));
        timers.chain(self.set_aside.timers()).flatten().filter(|time| now < *time).min()
    }

    /// Whether every undelivered sample is on disk, so that a stop need not wait for the Core.
    pub fn is_written(&self) -> bool {
        self.queue.first_unwritten() == self.queue.next
    }

    /// Whether the spool has done all that a stop needs of it.
    pub(super) fn is_closed(&self) -> bool {
        let is_safe = self.spooler.mode == SpoolMode::Never || self.unsynced() == 0;
        self.spooler.is_closing() && is_safe && self.spooler.is_idle()
    }

    /// The undelivered samples that the next start may not find.
    pub(super) fn unsaved(&self) -> u64 {
        let Spooler { syncer, vanished, .. } = &self.spooler;
        let mut doubtful = Vec::from_iter(syncer.failed.iter().chain(vanished.iter().flatten()));
        doubtful.sort_by_key(|numbers| numbers.start);
        let (mut count, mut counted_to) = (self.unsynced(), 0);
        for numbers in doubtful {
            count += self
                .queue
                .count(numbers.start.max(counted_to)..numbers.end.min(self.safe_before()));
            counted_to = numbers.end.max(counted_to);
        }
        count
    }

    fn unsynced(&self) -> u64 {
        self.queue.count(self.safe_before()..self.queue.next) + self.unsynced_set_aside() as u64
    }

    pub fn unsynced_set_aside(&self) -> usize {
        self.set_aside.unwritten().count() + self.spooler.syncer.unsynced_aside.len()
    }

    /// What an earlier run has written is not this run's to lose.
    fn safe_before(&self) -> u64 {
        self.spooler.syncer.synced.max(self.first_collected)
    }

    /// When the oldest sample that is written and not synced has to be synced.
    fn sync_due(&self) -> Option<Instant> {
        let oldest = self.queue.pending_from(self.spooler.syncer.synced.max(self.overdue_from));
        let fetched = self.queue.fetched(oldest).filter(|_| oldest < self.queue.written)?;
        Some(fetched + self.batch_delay + SYNC_AFTER)
    }

    fn next_sync_job(&mut self, now: Instant) -> Option<Job> {
        let Spooler { syncer, ledger, phase, files, .. } = &self.spooler;
        if !syncer.slot.is_idle() || !syncer.fault.allows(now) {
            return None;
        }
        if !syncer.is_in_a_round() {
            let is_closing = self.spooler.is_closing();
            let has_unsynced = self.queue.count(syncer.synced..self.queue.written) > 0;
            let is_step_done = syncer.unsynced_bytes >= STOP_STEP_BYTES
                || self.is_written()
                || self.spooler.writer.fault.cause.is_some();
            let with_samples = self.sync_due().is_some_and(|due| due <= now)
                || *phase != Phase::Running && has_unsynced && is_step_done;
            // Without this, a power cut would send again what was delivered from synced files.
            let acknowledged = |ledger: Option<Ledger>| ledger.map(|ledger| ledger.acknowledged);
            let has_synced_file = files.oldest().is_some_and(|file| file.first < syncer.synced);
            let is_ledger_due = (has_synced_file || syncer.ledger.is_none())
                && acknowledged(syncer.ledger) != acknowledged(*ledger)
                || is_closing && syncer.ledger != *ledger;
            let is_retry = syncer.fault.cause.is_some();
            if with_samples || is_ledger_due || is_retry || !syncer.unsynced_aside.is_empty() {
                self.spooler.syncer.begin_round(with_samples, &self.queue, &self.spooler.files);
            }
        }
        self.spooler.syncer.next_job(self.spooler.ledger, now)
    }
}
