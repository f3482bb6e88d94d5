//! The real ring, backlog and delivery, with a method where the service has threads.

use std::sync::Arc;
use std::time::Instant;

use super::core::Core;
use super::disk::MemoryDisk;
use crate::backlog::spool::Job;
use crate::backlog::{Backlog, Lane, LastRun, MEMORY_BYTES};
use crate::config::Config;
use crate::ring::Ring;
use crate::send::{self, Action, Delivery, Event, Idle, SenderIo};
use crate::status::{BacklogStatus, SampleCounts};
use crate::testing::{Wakes, clock_at, secs, trace};

pub struct Pipeline {
    pub ring: Ring,
    pub backlog: Backlog,
    pub delivery: Delivery,
    pub last_run: Option<LastRun>,
    pub log: Vec<String>,
    disk: Arc<MemoryDisk>,
    /// By lane, each with the time when the disk gets to it.
    jobs: [Option<(Instant, Job)>; 2],
    /// The sender runs only when it would in the service, so that a missed wake-up shows.
    wakeup: Wakes,
    deadline: Option<Instant>,
    is_sending: bool,
    max_memory_bytes: usize,
}

struct VirtualIo<'a> {
    core: &'a mut Core,
    backlog: &'a mut Backlog,
    ring: &'a Ring,
    now: Instant,
}

impl SenderIo for VirtualIo<'_> {
    fn next_event(&mut self) -> Option<Event> {
        self.core.take_event(self.now).inspect(|event| trace(self.now, format_args!("{event:?}")))
    }

    fn act(&mut self, action: Action) {
        self.core.act(action, self.now);
    }

    fn with_backlog<T>(&mut self, change: impl FnOnce(&mut Backlog, &Ring, Instant) -> T) -> T {
        change(self.backlog, self.ring, self.now)
    }
}

impl Pipeline {
    pub fn start(config: &Config, disk: &Arc<MemoryDisk>, now: Instant) -> Self {
        let ring = Ring::new(config.ring_capacity, config.backpressure);
        let (backlog, last_run) =
            Backlog::open(&send::backlog_settings(config), &**disk, || Ok(()), now).unwrap();
        // The last sample and the last read can each pass the limit by a message.
        let message_bytes = config.polling.common.max_body_bytes * 3 / 2 + 200;
        Self {
            delivery: Delivery::new(&config.grpc, now),
            log: Vec::new(),
            disk: disk.clone(),
            jobs: [None, None],
            wakeup: Wakes::of(&ring.sender),
            deadline: Some(now),
            is_sending: true,
            max_memory_bytes: MEMORY_BYTES
                + config.grpc.max_request_bytes
                + 2 * message_bytes
                + (1 << 20),
            ring,
            backlog,
            last_run,
        }
    }

    pub fn status(&self, now: Instant) -> BacklogStatus {
        self.backlog.status(&self.ring, now)
    }

    pub fn next_time(&self, core: &Core) -> Option<Instant> {
        let jobs = self.jobs.iter().flatten().map(|(time, _)| *time);
        jobs.chain(self.deadline).chain(core.next_event_time().filter(|_| self.is_sending)).min()
    }

    /// Lets the spool's threads and the sender do all that is due.
    pub fn run(&mut self, core: &mut Core, now: Instant) {
        let mut is_awake =
            self.wakeup.take() || self.deadline.is_some_and(|deadline| deadline <= now);
        for lane in Lane::ALL {
            if let Some((_, job)) = self.jobs[lane as usize].take_if(|(time, _)| *time <= now) {
                let name = job.to_string();
                let result = job.run(&*self.disk, clock_at(now));
                trace(now, format_args!("{name}: {:?}", result.as_ref().err()));
                self.backlog.finish_job(lane, result, now);
                self.start_jobs(now);
                is_awake = true;
            }
        }
        is_awake |= core.next_event_time().is_some_and(|time| time <= now);
        if self.is_sending && is_awake {
            let mut io = VirtualIo { core, backlog: &mut self.backlog, ring: &self.ring, now };
            let Idle { deadline, is_done, .. } = send::run_until_idle(&mut self.delivery, &mut io);
            assert!(deadline.is_none_or(|deadline| now < deadline), "the sender spins");
            (self.is_sending, self.deadline) = (!is_done, deadline.filter(|_| !is_done));
            self.log.extend(self.delivery.take_lines(now).into_iter().map(|(_, line)| line));
            self.start_jobs(now);
        }
        self.check_safety(now);
    }

    pub fn begin_stop(&mut self, now: Instant) {
        self.backlog.begin_stop(now);
        self.start_jobs(now);
        self.delivery.stop_by(now + secs(5.0));
        self.deadline = Some(now);
    }

    /// What the main thread does after the sender has ended. Returns how many samples are lost.
    pub fn save(&mut self, now: Instant) -> Option<u64> {
        if self.is_sending || !self.ring.is_closed() {
            return None;
        }
        self.backlog.save(&self.ring, true, now);
        self.start_jobs(now);
        self.backlog.lost_at_stop(&self.ring, now)
    }

    fn start_jobs(&mut self, now: Instant) {
        let faults = self.disk.state().faults;
        for (lane, delay) in Lane::ALL.into_iter().zip([faults.file_delay, faults.sync_delay]) {
            if let Some(job) = self.backlog.next_job(lane, now) {
                assert!(
                    self.jobs[lane as usize].replace((now + secs(delay + 0.001), job)).is_none()
                );
            }
        }
        self.log.extend(self.backlog.take_lines(now).into_iter().map(|(_, line)| line));
    }

    fn check_safety(&self, now: Instant) {
        let SampleCounts { collected, restored, delivered, pending, dropped, .. } =
            self.status(now).samples;
        assert_eq!(
            collected + restored,
            delivered + pending + dropped,
            "the counters do not add up"
        );
        let in_memory = self.backlog.memory_bytes();
        assert!(in_memory <= self.max_memory_bytes, "{in_memory} bytes in memory");
    }
}
