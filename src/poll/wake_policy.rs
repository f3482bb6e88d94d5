//! How many idle workers to wake.
//!
//! Waking a thread costs more than a quick request. So new jobs get as many workers as should start
//! them all in time, going by how long each took before. If they do not, each job that the busy
//! workers will not reach in time gets its own. Jobs that come before that check wait for it: at
//! such a rate, workers that finish take them without sleeping in between.

use std::time::{Duration, Instant};

/// The time in which queued polls should have started.
const START_WITHIN: Duration = Duration::from_millis(8);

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
    expected: usize,
}

impl NewJobs {
    pub fn count(&mut self, took_before: Duration) {
        self.jobs += 1;
        self.work += took_before.min(START_WITHIN);
    }
}

impl WakePolicy {
    /// The number of workers to wake for a queue of `queued` jobs, the `added` ones included.
    pub fn workers_to_wake(&mut self, now: Instant, queued: usize, added: NewJobs) -> usize {
        let older = queued.saturating_sub(added.jobs);
        let at_least = usize::from(added.jobs > 0 || self.check.is_none());
        let fresh = Check { at: now + START_WITHIN, expected: older };
        let for_added = added.work.as_micros().div_ceil(START_WITHIN.as_micros()) as usize;
        let (mut check, wanted) = match self.check.take() {
            Some(check) if now < check.at => (check, 0),
            Some(check) => {
                let taken_by_busy_workers = check.expected.saturating_sub(older);
                (fresh, for_added + older.saturating_sub(taken_by_busy_workers))
            }
            None => (fresh, for_added),
        };
        let wake = queued.min(wanted.max(at_least));
        check.expected = (check.expected + added.jobs).saturating_sub(wake);
        self.check = (queued > 0).then_some(check);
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
