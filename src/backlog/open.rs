//! The start: takes over what earlier runs have left in the spool.

use std::io;
use std::time::{Duration, Instant, SystemTime};

use super::notice::NoticeLog;
use super::queue::Queue;
use super::set_aside::SetAside;
use super::spool::aside::Orders;
use super::spool::format::FileName;
use super::spool::{Disk, Survey};
use super::spooler::Spooler;
use super::{Backlog, Layout};
use crate::config::{self, SpoolMode};
use crate::status::SampleCounts;

/// Above the number of any sample. Twice as much still fits a file's name.
const NEVER_REACHED: u64 = 5_000_000_000_000_000;

pub struct Settings {
    pub spool: config::Spool,
    pub layout: Layout,
    /// A sample is overdue this long after its fetch.
    pub batch_delay: Duration,
}

/// What the ledger says of the run before this one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LastRun {
    pub last_seen: SystemTime,
    pub stopped_cleanly: bool,
}

impl Backlog {
    /// `claim` takes the directory for this process, and is called only if that is needed.
    pub fn open(
        settings: &Settings,
        disk: &dyn Disk,
        claim: impl FnOnce() -> io::Result<()>,
        now: Instant,
    ) -> io::Result<(Self, Option<LastRun>)> {
        // `never` creates nothing, but still delivers what an earlier run has left.
        let is_used = settings.spool.mode != SpoolMode::Never
            || Survey::of(disk).is_ok_and(|survey| survey.has_samples());
        let (mut survey, mut orders) = (Survey::default(), Orders::default());
        if is_used {
            claim()?;
            orders = Orders::take(disk).ok().flatten().unwrap_or_default();
            survey = Survey::of(disk)?;
            tidy(&mut survey, disk);
            for warning in survey.warnings() {
                log::warn!("In the spool {}, {warning}", settings.spool.directory.display());
            }
        }
        let ledger = survey.ledger;
        let last_run = survey
            .last_seen
            .map(|last_seen| LastRun { last_seen, stopped_cleanly: ledger.stopped_cleanly });
        let restored = ledger.written - ledger.acknowledged + survey.set_aside.len() as u64;
        let mut backlog = Self {
            queue: Queue::new(settings.layout, ledger.acknowledged..ledger.written, now),
            spooler: Spooler::new(&settings.spool, &mut survey, is_used, now),
            set_aside: SetAside::new(
                survey.set_aside,
                if orders.retry { 0 } else { ledger.retry_from },
                now,
            ),
            batch_delay: settings.batch_delay,
            overdue_from: 0,
            first_collected: ledger.written,
            is_full: false,
            counts: SampleCounts { restored: restored + orders.dropped, ..SampleCounts::default() },
            notices: Vec::new(),
            notice_log: NoticeLog::new(settings.spool.directory.display().to_string()),
        };
        backlog.note_orders(orders);
        Ok((backlog, last_run))
    }
}

/// Deletes what was delivered, and names each file by its place in the backlog. If either fails,
/// the next start only sends some samples twice.
fn tidy(survey: &mut Survey, disk: &dyn Disk) {
    for name in &survey.delivered {
        let _ = disk.remove(&name.to_string());
    }
    let renumber = |name: &mut FileName, number| {
        let new = FileName { skip: name.skip, ..FileName::new(number) };
        if new != *name && disk.rename(&name.to_string(), &new.to_string()).is_ok() {
            *name = new;
        }
    };
    // New samples would get such a file's number, and it would later count as delivered.
    for (name, _) in &mut survey.unreadable {
        if !name.is_version_1 && (survey.unlisted_from..NEVER_REACHED).contains(&name.number) {
            renumber(name, NEVER_REACHED + name.number);
        }
    }
    survey.files.iter_mut().for_each(|file| renumber(&mut file.name, file.first));
}
