//! How many idle workers to wake.
//!
//! Waking a thread costs more than a quick request. So a slot's polls get as many workers as should
//! start them all in time, going by how long each took before. More join only if that fails.

use std::time::{Duration, Instant};

/// The time in which a slot's polls should all have started.
const START_WITHIN: Duration = Duration::from_millis(8);
/// The least that a poll counts as. A few workers side by side cost less than one, whose core
/// would fall asleep at every reply.
const QUICKEST_POLL: Duration = Duration::from_micros(320);
const CHECK_EVERY: Duration = Duration::from_millis(3);
/// The queue is on time if this many checks would see it empty.
const CHECKS_TO_EMPTY: usize = 2;
const GROWTH: usize = 4;

/// Jobs that have just been queued.
#[derive(Clone, Copy, Default)]
pub struct NewJobs {
    jobs: usize,
    work: Duration,
}

#[derive(Default)]
pub struct WakePolicy {
    check: Option<Check>,
}

struct Check {
    at: Instant,
    /// The queue's length if each worker that was woken has taken one job and no more.
    jobs: usize,
    /// The workers woken since the queue was last empty.
    woken: usize,
}

impl NewJobs {
    pub fn count(&mut self, took_before: Duration) {
        self.jobs += 1;
        self.work += took_before.clamp(QUICKEST_POLL, START_WITHIN);
    }

    fn workers(self) -> usize {
        self.work.as_micros().div_ceil(START_WITHIN.as_micros()) as usize
    }
}

impl Check {
    /// How many more workers the queue needs. Sets the next check.
    fn review(&mut self, now: Instant, queued: usize) -> usize {
        let progress = std::mem::replace(&mut self.jobs, queued).saturating_sub(queued);
        self.at = now + CHECK_EVERY;
        if progress * CHECKS_TO_EMPTY < queued { self.woken * (GROWTH - 1) } else { 0 }
    }
}

impl WakePolicy {
    /// The number of workers to wake for a queue of `queued` jobs, the `added` ones included.
    pub fn workers_to_wake(&mut self, now: Instant, queued: usize, added: NewJobs) -> usize {
        if queued == 0 {
            self.stop_checking();
            return 0;
        }
        let (check, wanted) = match &mut self.check {
            Some(check) if queued > added.jobs => {
                check.jobs += added.jobs;
                let more = if check.at <= now { check.review(now, queued) } else { 0 };
                (check, added.workers() + more)
            }
            fresh => (
                fresh.insert(Check { at: now + START_WITHIN, jobs: queued, woken: 0 }),
                added.workers().max(1),
            ),
        };
        let wake = wanted.min(queued);
        check.woken += wake;
        check.jobs = check.jobs.saturating_sub(wake);
        wake
    }

    /// Stops checking, while the queue is held or no worker is idle.
    pub fn stop_checking(&mut self) {
        self.check = None;
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.check.as_ref().map(|check| check.at)
    }
}
