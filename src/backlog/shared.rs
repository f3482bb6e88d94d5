//! The backlog behind its lock, and the two threads that run its jobs on the disk.

use std::sync::Mutex;
use std::time::{Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender};

use super::spool::{Directory, Job};
use super::{Backlog, Lane, LastRun, Settings};
use crate::text;
use crate::threads::{self, lock};

pub struct SharedBacklog {
    /// Never held while the disk is called.
    state: Mutex<Backlog>,
    directory: Directory,
    /// By lane. A lane gets a job only while it is idle.
    jobs: [(Sender<Job>, Receiver<Job>); 2],
}

impl SharedBacklog {
    pub fn open(settings: &Settings) -> Result<(Self, Option<LastRun>), String> {
        let directory = Directory::new(&settings.spool.directory);
        let path = settings.spool.directory.display().to_string();
        let opened = Backlog::open(settings, &directory, || directory.claim(), Instant::now());
        let (backlog, last_run) = opened.map_err(|error| {
            let cause = text::cause(&error);
            format!("cannot use the spool {path}: {cause}; set spool.directory, or spool.mode to \"never\"")
        })?;
        let state = Mutex::new(backlog);
        let jobs = Lane::ALL.map(|_| crossbeam_channel::bounded(1));
        Ok((Self { state, directory, jobs }, last_run))
    }

    pub fn read<T>(&self, read: impl FnOnce(&Backlog) -> T) -> T {
        read(&lock(&self.state))
    }

    /// Changes the backlog, and starts the jobs that are due then.
    pub fn update<T>(&self, change: impl FnOnce(&mut Backlog, Instant) -> T) -> T {
        let backlog = &mut *lock(&self.state);
        let now = Instant::now();
        let result = change(backlog, now);
        for lane in Lane::ALL {
            if let Some(job) = backlog.next_job(lane, now) {
                self.jobs[lane as usize].0.try_send(job).expect("an idle lane has no job");
            }
        }
        for (level, line) in backlog.take_lines(now) {
            log::log!(level, "{line}");
        }
        result
    }

    /// A thread of the spool. `done` is called after each job.
    #[inline(never)]
    pub fn run_jobs(&self, lane: Lane, done: impl Fn()) {
        for job in &self.jobs[lane as usize].1 {
            let busy = threads::busy("in the spool,", &job.to_string().into());
            let result = job.run(&self.directory, SystemTime::now());
            drop(busy);
            self.update(|backlog, now| backlog.finish_job(lane, result, now));
            done();
        }
    }
}
