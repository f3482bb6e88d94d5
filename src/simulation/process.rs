//! One run of HSP: the real schedule and pipeline, and polls that take virtual time.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::core::Core;
use super::disk::MemoryDisk;
use super::pipeline::Pipeline;
use crate::config::{Config, Endpoint};
use crate::schedule::{Job, Schedule};
use crate::status::{Failure, Outcome};
use crate::testing::{clock_at, secs};

pub struct Process {
    pub schedule: Schedule<()>,
    pub pipeline: Pipeline,
    polls: Vec<Poll>,
    queue: VecDeque<Job>,
    /// Until polling has begun: whether it waits for the Core.
    waits_for_core: Option<bool>,
    stopping_since: Option<Instant>,
}

struct Poll {
    job: Job,
    endpoint: Arc<Endpoint>,
    ends: Instant,
    /// Of the body, if the poll succeeds.
    size: Option<usize>,
}

impl Process {
    pub fn start(config: &Config, disk: &Arc<MemoryDisk>, now: Instant) -> Self {
        Self {
            schedule: Schedule::new(&config.polling, now, clock_at(now)),
            pipeline: Pipeline::start(config, disk, now),
            polls: Vec::new(),
            queue: VecDeque::new(),
            waits_for_core: Some(config.polling.wait_for_core),
            stopping_since: None,
        }
    }

    pub fn next_time(&self, core: &Core) -> Option<Instant> {
        let polls = self.polls.iter().map(|poll| poll.ends);
        polls.chain(self.schedule.next_timer()).chain(self.pipeline.next_time(core)).min()
    }

    /// Lets every part do what is due. `answer` says how long a device takes, and the size of its
    /// body unless it fails.
    pub fn run(
        &mut self,
        core: &mut Core,
        now: Instant,
        mut answer: impl FnMut(&Endpoint) -> (f64, Option<usize>),
    ) {
        for Poll { job, endpoint, size, .. } in self.polls.extract_if(.., |poll| poll.ends <= now) {
            let timestamp = clock_at(now);
            let outcome =
                size.map_or(Outcome::Failed(Failure::new("no answer"), timestamp), |size| {
                    self.pipeline.ring.push(core.serve(&endpoint.url, size, now));
                    Outcome::Sample { size, timestamp }
                });
            self.schedule.finish(job, (), outcome, now);
        }
        if self
            .stopping_since
            .is_some_and(|since| self.polls.is_empty() || since + secs(2.0) <= now)
        {
            self.polls.clear();
            self.pipeline.ring.close();
        }
        self.pipeline.run(core, now);

        let is_connected = self.pipeline.delivery.status(now).connected;
        if self.waits_for_core.take_if(|waits| is_connected || !*waits).is_some() {
            self.schedule.begin(now);
        }
        let ring = &self.pipeline.ring;
        self.schedule.advance(now, ring.take_was_holding());
        self.queue.extend(self.schedule.take_ready());
        while let Some(job) = self.queue.pop_front_if(|_| !ring.is_holding()) {
            if let Some((endpoint, ())) = self.schedule.start(&job, now) {
                let is_busy = self.polls.iter().any(|poll| poll.endpoint.device == endpoint.device);
                assert!(!is_busy, "two requests to one device");
                let (takes, size) = answer(&endpoint);
                self.polls.push(Poll { job, endpoint, ends: now + secs(takes), size });
            }
        }
    }

    pub fn begin_stop(&mut self, now: Instant) {
        (self.stopping_since, self.waits_for_core) = (Some(now), None);
        self.schedule.stop();
        self.pipeline.begin_stop(now);
    }
}
