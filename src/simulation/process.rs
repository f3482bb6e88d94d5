//! One run of HSP, with a method where the service has a thread.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::{Instant, UNIX_EPOCH};

use fastrand::Rng;

use super::core::Core;
use crate::config::{Config, Endpoint};
use crate::message::Sample;
use crate::ring::Ring;
use crate::schedule::{Job, Schedule};
use crate::send::{Courier, Keeper, Spool};
use crate::status::{Failure, Outcome};
use crate::testing::{Wakes, at, secs};

pub struct Process {
    pub schedule: Schedule<()>,
    pub ring: Arc<Ring>,
    pub polls: Vec<Poll>,
    pub spool: Spool,
    queue: VecDeque<Job>,
    courier: Courier,
    keeper: Keeper,
    /// The sender runs only when it would in the service, so that a missed wake-up shows.
    sender_bell: Wakes,
    sender_deadline: Option<Instant>,
    has_begun: bool,
    pub stopping_since: Option<Instant>,
}

pub struct Poll {
    job: Job,
    pub endpoint: Arc<Endpoint>,
    pub ends: Instant,
    succeeds: bool,
}

impl Process {
    pub fn start(config: &Config, now: Instant) -> Self {
        let ring = Arc::new(Ring::new(config.ring_capacity, config.backpressure));
        let (spool, mut keeper) = Spool::open(&config.spool).unwrap();
        (keeper.disk().file_bytes, keeper.disk().read_bytes) = (1500, 400);
        Self {
            schedule: Schedule::new(&config.polling, now),
            courier: Courier::new(config, ring.clone(), spool.clone(), now),
            sender_bell: Wakes::of(&ring.sender),
            sender_deadline: Some(now),
            polls: Vec::new(),
            queue: VecDeque::new(),
            has_begun: false,
            stopping_since: None,
            ring,
            spool,
            keeper,
        }
    }

    pub fn next_time(&self) -> Option<Instant> {
        let polls = self.polls.iter().map(|poll| poll.ends);
        polls.chain(self.schedule.next_timer()).chain(self.sender_deadline).min()
    }

    /// The scheduler and the workers. `answer` says how long a device takes and whether it fails.
    pub fn start_polls(&mut self, now: Instant, mut answer: impl FnMut(&Endpoint) -> (f64, bool)) {
        self.schedule.advance(now, self.ring.take_was_holding());
        self.queue.extend(self.schedule.take_ready());
        while let Some(job) = self.queue.pop_front_if(|_| !self.ring.is_holding()) {
            if let Some((endpoint, ())) = self.schedule.start(&job, now) {
                assert!(
                    self.polls.iter().all(|poll| poll.endpoint.device != endpoint.device),
                    "two requests to one device"
                );
                let (takes, succeeds) = answer(&endpoint);
                self.polls.push(Poll { job, endpoint, ends: now + secs(takes), succeeds });
            }
        }
    }

    /// Ends the polls that are over. Each sample's body starts with the next serial number.
    pub fn finish_polls(&mut self, now: Instant, serial: &mut u32) {
        for poll in Vec::from_iter(self.polls.extract_if(.., |poll| poll.ends <= now)) {
            let mut outcome = Outcome::Failed(Failure::new("no answer"), std::time::UNIX_EPOCH);
            if poll.succeeds {
                let (body, timestamp) = (
                    serial.to_le_bytes().repeat(1 + *serial as usize % 16),
                    UNIX_EPOCH + (now - at(0.0)),
                );
                outcome = Outcome::Sample { size: body.len(), timestamp };
                self.ring.push(Sample {
                    source: poll.endpoint.source.clone(),
                    body,
                    timestamp,
                    completed: now,
                });
                *serial += 1;
            }
            self.schedule.finish(poll.job, (), outcome, now);
        }
    }

    /// The sender and, unless the disk is busy, the keeper.
    pub fn deliver(&mut self, now: Instant, core: &mut Core, disk_is_free: bool, random: &mut Rng) {
        let mut is_awake =
            self.sender_bell.take() || self.sender_deadline.is_some_and(|deadline| deadline <= now);
        loop {
            while let Some(event) = core.take_event(now) {
                self.courier.on_event(event, now);
                is_awake = true;
            }
            if let Some(action) = is_awake.then(|| self.courier.next_action(now)).flatten() {
                core.act(action, now, random);
            } else if disk_is_free && self.keeper.turn(now) {
                is_awake = true;
            } else {
                break;
            }
        }
        if is_awake {
            self.sender_deadline = self.courier.deadline(now);
            assert!(
                self.sender_deadline.is_none_or(|deadline| now < deadline)
                    || self.courier.is_done(now),
                "the sender spins"
            );
        }
        if self.courier.status(now).connected
            && !std::mem::replace(&mut self.has_begun, true)
            && self.stopping_since.is_none()
        {
            self.schedule.begin(now);
        }
    }

    /// A full disk takes a file's header, and half of a record.
    pub fn set_disk_full(&mut self, is_full: bool) {
        let tear: fn(&File, &[u8], u64) -> io::Result<()> = |file, record, at| {
            file.write_all_at(&record[..record.len() / 2], at)
                .and(Err(ErrorKind::StorageFull.into()))
        };
        self.keeper.disk().write_record = if is_full { tear } else { File::write_all_at };
    }

    pub fn begin_stop(&mut self, now: Instant) {
        self.stopping_since.get_or_insert(now);
        self.schedule.stop();
        self.courier.stop_by(now + secs(5.0));
        self.sender_deadline = Some(now);
    }

    /// Whether a stop is over. Polls that take too long are abandoned.
    pub fn has_stopped(&mut self, now: Instant) -> bool {
        let polls_are_over = self
            .stopping_since
            .is_some_and(|since| self.polls.is_empty() || since + secs(2.0) <= now);
        if polls_are_over {
            self.polls.clear();
            self.ring.close();
        }
        polls_are_over && self.courier.is_done(now)
    }

    /// Returns how many samples are lost.
    pub fn save(mut self, now: Instant) -> u64 {
        self.set_disk_full(false);
        self.courier.save() + self.keeper.close(now)
    }
}
