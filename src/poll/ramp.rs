//! How many idle workers to wake.
//!
//! Waking a thread costs more than a quick request, so one worker starts on a slot's polls. More
//! join only if, at the pace so far, the queue would not be empty in time.

use std::time::{Duration, Instant};

const CHECK_EVERY: Duration = Duration::from_millis(2);
/// The queue is on time if this many checks would see it empty.
const CHECKS_TO_EMPTY: usize = 4;
const GROWTH: usize = 4;

#[derive(Default)]
pub struct Ramp {
    check: Option<Check>,
}

struct Check {
    at: Instant,
    /// The queue's length when the check was set, plus the jobs added since.
    jobs: usize,
    /// The workers woken since the queue was last empty.
    woken: usize,
}

impl Ramp {
    /// The number of workers to wake for a queue of `queued` jobs, `added` of them just now.
    pub fn workers_to_wake(&mut self, now: Instant, queued: usize, added: usize) -> usize {
        let (wake, woken) = match &mut self.check {
            _ if queued == 0 => {
                self.rest();
                return 0;
            }
            Some(check) if queued > added => {
                check.jobs += added;
                if now < check.at {
                    return 0;
                }
                let taken = check.jobs.saturating_sub(queued);
                let on_time = taken * CHECKS_TO_EMPTY >= queued;
                // Workers that are getting nowhere each wait for a device: one job, one worker.
                let wake = if on_time { 0 } else { (check.woken * (GROWTH - 1)).min(queued) };
                (wake, check.woken + wake)
            }
            _ => (1, 1),
        };
        self.check = Some(Check { at: now + CHECK_EVERY, jobs: queued, woken });
        wake
    }

    /// Stops checking, while the queue is held or no worker is idle.
    pub fn rest(&mut self) {
        self.check = None;
    }

    pub fn next_check(&self) -> Option<Instant> {
        self.check.as_ref().map(|check| check.at)
    }
}
