//! The jobs that read, write and delete.

use std::io;
use std::time::{Duration, Instant};

use super::reader::{Loss, Read};
use super::{Phase, STOP_STEP_BYTES, Spooler, writer};
use crate::backlog::spool::format::FileName;
use crate::backlog::spool::{Job, Ledger, Output, READ_BYTES, SpoolFile, aside};
use crate::backlog::{Backlog, Notice, set_aside};
use crate::config::SpoolMode;
use crate::text;

/// With `always`, the ledger shows to the second when a run has crashed.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub enum Task {
    SetAside(set_aside::Task),
    Ledger(Ledger),
    Delete(FileName),
    Read(Read),
    Append(SpoolFile),
    TestAppend,
    FindVanished,
}

type Choice = Option<(Task, Job)>;

impl Backlog {
    pub(super) fn next_file_job(&mut self, now: Instant) -> Option<Job> {
        if !self.spooler.slot.is_idle() {
            return None;
        }
        let kinds = [Self::ledger_job, Self::delete_job, Self::read_job, Self::append_job];
        // First, since the ledger must not pass a sample that is set aside and not yet written.
        let (task, job) = self.set_aside_job(now).or_else(|| {
            (0..kinds.len()).find_map(|_| {
                self.spooler.turn = (self.spooler.turn + 1) % kinds.len();
                kinds[self.spooler.turn](self, now)
            })
        })?;
        self.spooler.slot.start(task, now);
        Some(job)
    }

    pub(super) fn finish_file_job(&mut self, result: io::Result<Output>, now: Instant) {
        let Self { spooler, queue, .. } = self;
        if let Ok(Output::Written(Some(free_bytes))) = result {
            spooler.files.free_bytes = free_bytes;
        }
        match (spooler.slot.finish(now), result) {
            (Task::SetAside(set_aside::Task::Load(id)), Err(error)) => {
                // The later ones still get their turn.
                self.set_aside.retry_from = id + 1;
                let cause = FileName::new(id).describe_damage(Err(&error));
                self.notices.push(Notice::Lost(0, format!("in {}, {cause}", aside::DIRECTORY)));
            }
            (Task::SetAside(task), result) => {
                if let Some(output) = spooler.set_aside_fault.record(result, now) {
                    self.finish_set_aside_job(task, output, now);
                }
            }
            (Task::Ledger(ledger), result) => {
                spooler.ledger =
                    spooler.ledger_fault.record(result, now).map(|_| ledger).or(spooler.ledger);
            }
            (Task::Delete(name), Err(error)) => {
                self.notices.push(Notice::CannotDelete(name, text::cause(&error)));
            }
            (Task::Read(read), result) => {
                let run = result.map(Output::into_run);
                if let Some(loss) = spooler.reader.finish(read, run, queue, &mut spooler.files, now)
                {
                    self.lose(loss, now);
                }
            }
            (Task::Append(file), result) => {
                if let bytes @ 1.. =
                    spooler.writer.finish(file, result, queue, &mut spooler.files, now)
                {
                    spooler.syncer.unsynced_bytes += bytes;
                    spooler.last_progress = now;
                }
            }
            (Task::TestAppend, result) => drop(spooler.writer.fault.record(result, now)),
            (Task::FindVanished, result) => {
                let listing = result.map(Output::into_listing).unwrap_or_default();
                spooler.vanished = Some(spooler.files.missing_from(listing));
            }
            (Task::Delete(_), Ok(_)) => {}
        }
        if self.queue.count(self.spooler.syncer.synced..self.queue.written) == 0 {
            self.spooler.syncer.unsynced_bytes = 0;
        }
    }

    pub(super) fn write_due(&self) -> Option<Instant> {
        writer::write_due(self.spooler.mode, &self.queue, self.overdue_since())
    }

    pub(super) fn heartbeat_due(&self) -> Option<Instant> {
        let Spooler { mode, phase, heartbeat, .. } = self.spooler;
        // Writing the ledger also finds out how much space is free.
        let beats = mode == SpoolMode::Always || self.spooler.writer.is_full;
        (beats && phase == Phase::Running).then_some(heartbeat)
    }

    fn set_aside_job(&mut self, now: Instant) -> Choice {
        let allowed = self.spooler.set_aside_fault.allows(now);
        let (task, job) = allowed.then(|| self.set_aside.next_job(now))??;
        Some((Task::SetAside(task), job))
    }

    fn finish_set_aside_job(&mut self, task: set_aside::Task, output: Output, now: Instant) {
        match self.set_aside.finish(task, output, now) {
            set_aside::Done::Nothing => {}
            set_aside::Done::Written(id) => self.spooler.syncer.unsynced_aside.push(id),
            set_aside::Done::Lost => {
                self.counts.dropped += 1;
                let cause = "the file of a set-aside sample is missing or damaged".to_owned();
                self.notices.push(Notice::Lost(1, cause));
            }
            set_aside::Done::Orders(orders) => self.note_orders(orders),
        }
    }

    fn ledger_job(&mut self, now: Instant) -> Choice {
        let Spooler { files, syncer, phase, lost_before, .. } = &self.spooler;
        let mut ledger = Ledger {
            acknowledged: self.queue.acknowledged,
            written: self.queue.first_unwritten(),
            synced: syncer.synced,
            lost_before: *lost_before,
            retry_from: self.set_aside.retry_from,
            stopped_cleanly: *phase == Phase::Closing { is_clean: true } && self.is_written(),
        };
        // Samples that come and go in memory are none of the ledger's business.
        let is_empty =
            |last: &Ledger| last.acknowledged == last.written && files.oldest().is_none();
        if let Some(last) = self.spooler.ledger.filter(is_empty) {
            (ledger.acknowledged, ledger.written) = (last.acknowledged, last.written);
        }
        let is_due = self.spooler.ledger != Some(ledger)
            || self.spooler.ledger_fault.cause.is_some()
            || self.heartbeat_due().is_some_and(|due| due <= now);
        (is_due && self.spooler.keeps_ledger && self.spooler.ledger_fault.allows(now)).then(|| {
            self.spooler.heartbeat = now + HEARTBEAT;
            (Task::Ledger(ledger), Job::WriteLedger(ledger))
        })
    }

    /// A file goes only after the ledger has passed it, or the next start would count it as lost.
    /// Where the ledger cannot keep up, space comes first.
    fn delete_job(&mut self, now: Instant) -> Choice {
        let Spooler { files, syncer, ledger, ledger_fault, .. } = &mut self.spooler;
        let is_done = |file: &SpoolFile| {
            let ledger = if file.first < syncer.synced && !syncer.is_failing(now) {
                syncer.ledger
            } else {
                *ledger
            };
            file.end <= self.queue.acknowledged
                && (ledger_fault.cause.is_some()
                    || ledger.is_some_and(|ledger| file.end <= ledger.acknowledged))
        };
        let file =
            std::iter::from_fn(|| files.take_oldest_if(is_done)).find(|file| !file.is_kept)?;
        Some((Task::Delete(file.name), Job::Remove(file.name.to_string())))
    }

    fn read_job(&mut self, now: Instant) -> Choice {
        if self.spooler.is_closing() {
            let is_due = self.spooler.vanished.is_none() && self.spooler.files.oldest().is_some();
            return (is_due && self.is_written()).then_some((Task::FindVanished, Job::List));
        }
        while let Some(wanted) =
            self.queue.to_read().filter(|_| self.spooler.reader.fault.allows(now))
        {
            match self.spooler.reader.read(wanted, &self.spooler.files) {
                Ok((read, job)) => {
                    self.queue.make_room(READ_BYTES, now);
                    return Some((Task::Read(read), job));
                }
                Err(loss) => self.lose(loss, now),
            }
        }
        None
    }

    fn append_job(&mut self, now: Instant) -> Choice {
        let Spooler { mode, phase, files, syncer, .. } = &self.spooler;
        let (is_due, room) = if *phase == Phase::Running {
            let used = files.bytes() + self.set_aside.bytes;
            let is_due = self.write_due().is_some_and(|due| due <= now);
            (is_due, files.limit(self.set_aside.bytes).saturating_sub(used))
        } else {
            let is_step_done = syncer.unsynced_bytes >= STOP_STEP_BYTES && !syncer.is_failing(now);
            (*mode != SpoolMode::Never && !self.is_written() && !is_step_done, u64::MAX)
        };
        let Spooler { writer, files, .. } = &mut self.spooler;
        writer.is_full &= is_due;
        if !writer.fault.allows(now) {
            None
        } else if is_due {
            let (file, job) = writer.append(&self.queue, files, room)?;
            Some((Task::Append(file), job))
        } else {
            writer.test().map(|job| (Task::TestAppend, job))
        }
    }

    fn lose(&mut self, Loss { numbers, cause }: Loss, now: Instant) {
        if !numbers.is_empty() {
            self.spooler.lost_before = self.spooler.lost_before.max(numbers.end);
        }
        let count = self.queue.remove(numbers, now);
        self.counts.dropped += count;
        self.notices.push(Notice::Lost(count, cause));
    }
}
