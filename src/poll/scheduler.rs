//! The scheduler thread, the workers, and the queue between them.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender};

use super::pool::{IdleWorkers, Sleeper};
use super::ramp::{Added, Ramp};
use super::state_log::StateLog;
use crate::config::{Endpoint, Polling};
use crate::device::{Connection, Fetcher};
use crate::message::Sample;
use crate::os;
use crate::ring::Ring;
use crate::schedule::{Changes, Gap, Job, Schedule};
use crate::status::{EndpointStatus, Failure, Outcome, PollStatus};
use crate::threads::{self, lock};

pub struct Poller {
    state: Mutex<State>,
    /// Signalled when the last running poll ends during a stop.
    quiet: Condvar,
    /// Bounded by the fleet: a device has at most one job here. Jobs that backpressure holds stay
    /// in it, which keeps their order.
    queue: (Sender<Job>, Receiver<Job>),
    idle: IdleWorkers,
    workers: Mutex<usize>,
    ring: Arc<Ring>,
}

struct State {
    schedule: Schedule<Connection>,
    state_log: StateLog,
    /// When the scheduler thread will wake by itself.
    alarm: Option<Instant>,
    stopping: bool,
}

impl Poller {
    pub fn new(polling: &Polling, ring: Arc<Ring>) -> Arc<Self> {
        let schedule = Schedule::new(polling, Instant::now());
        Arc::new(Self {
            state: Mutex::new(State {
                schedule,
                state_log: StateLog::default(),
                alarm: None,
                stopping: false,
            }),
            quiet: Condvar::new(),
            queue: crossbeam_channel::unbounded(),
            idle: IdleWorkers::default(),
            workers: Mutex::new(0),
            ring,
        })
    }

    /// Starts workers until there are `size`. Those that started stay if a later one cannot.
    pub fn grow_pool(self: &Arc<Self>, size: usize) -> io::Result<()> {
        let mut workers = lock(&self.workers);
        while *workers < size {
            let poller = self.clone();
            threads::spawn(&format!("poll-{workers}"), move || poller.work())?;
            *workers += 1;
        }
        Ok(())
    }

    pub fn pool_size(&self) -> usize {
        *lock(&self.workers)
    }

    pub fn begin(&self) {
        lock(&self.state).schedule.begin(Instant::now());
        self.ring.scheduler.wake();
    }

    pub fn configure(&self, polling: &Polling) -> Changes {
        let changes = lock(&self.state).schedule.configure(polling, Instant::now());
        self.ring.scheduler.wake();
        changes
    }

    /// Starts no more polls and waits for the running ones. Returns how many are left.
    pub fn stop(&self, grace: Duration) -> usize {
        let mut state = lock(&self.state);
        state.schedule.stop();
        state.stopping = true;
        let busy = |state: &mut State| state.schedule.running() > 0;
        drop(self.quiet.wait_timeout_while(state, grace, busy));
        self.ring.scheduler.wake();
        lock(&self.state).schedule.running()
    }

    pub fn status(&self) -> PollStatus {
        lock(&self.state).schedule.status(Instant::now())
    }

    pub fn endpoints(&self) -> Vec<EndpointStatus> {
        lock(&self.state).schedule.endpoints(Instant::now())
    }

    /// Logs the summaries that are due, and returns a gap that has closed. A stop ends both.
    pub fn take_news(&self, now: Instant) -> Option<Gap> {
        let holding = self.ring.is_holding();
        let (summary, gap) = {
            let State { schedule, state_log, stopping, .. } = &mut *lock(&self.state);
            let skips = &mut schedule.skips;
            let gap =
                if *stopping { skips.gap.take() } else { skips.take_closed_gap(now, holding) };
            (state_log.take_summary(now, *stopping), gap)
        };
        for (level, line) in summary.lines() {
            log::log!(level, "{line}");
        }
        gap
    }

    /// The scheduler thread: queues what is due, and wakes as few workers as will do.
    #[inline(never)]
    pub fn run_scheduler(&self) {
        self.ring.scheduler.claim();
        let mut ramp = Ramp::default();
        loop {
            let held = self.ring.take_was_holding();
            let mut state = lock(&self.state);
            if state.stopping {
                return;
            }
            let now = Instant::now();
            state.schedule.advance(now, held);
            let added = self.enqueue(&mut state);
            state.alarm = state.schedule.next_timer();
            let alarm = state.alarm;
            drop(state);

            let wake = ramp.workers_to_wake(now, self.queue.1.len(), added);
            if self.ring.is_holding() || !self.idle.wake(wake) {
                ramp.rest();
            }
            threads::park_until(alarm.into_iter().chain(ramp.next_check()).min());
        }
    }

    #[inline(never)]
    fn work(&self) {
        let me = Sleeper::current();
        os::stop_preempting();
        os::release_unused_stack();
        // Made at the first job: most workers of a healthy fleet never get one.
        let mut fetcher = None;
        loop {
            self.idle
                .sleep(&me, &mut fetcher, || !self.queue.1.is_empty() && !self.ring.is_holding());
            while !self.ring.is_holding()
                && let Ok(job) = self.queue.1.try_recv()
            {
                self.poll(job, &mut fetcher);
            }
        }
    }

    // Kept out of `work`, so that an idle worker's stack stays within its first pages.
    #[inline(never)]
    fn poll(&self, job: Job, fetcher: &mut Option<Box<Fetcher>>) {
        let mut state = lock(&self.state);
        let Some((endpoint, mut connection)) = state.schedule.start(&job, Instant::now()) else {
            return self.hand_on(&mut state);
        };
        drop(state);

        let _busy = threads::busy("polling", &endpoint.url);
        let outcome =
            match contain_panic(fetcher, |fetcher| fetcher.fetch(&endpoint, &mut connection).body) {
                Ok(body) => self.collect(&endpoint, body),
                Err(failure) => {
                    log::debug!("Attempt on {} failed: {}", endpoint.title(), failure.cause);
                    Outcome::Failed(failure, SystemTime::now())
                }
            };
        let cause = match &outcome {
            Outcome::Failed(failure, _) => Some(failure.cause.clone()),
            Outcome::Sample { .. } => None,
        };

        let mut state = lock(&self.state);
        let now = Instant::now();
        let change = state.schedule.finish(job, connection, outcome, now);
        if let Some((level, line)) = state.state_log.note(&endpoint, change, cause, now) {
            log::log!(level, "{line}");
        }
        self.hand_on(&mut state);
    }

    fn collect(&self, endpoint: &Endpoint, body: Vec<u8>) -> Outcome {
        let (size, timestamp) = (body.len(), SystemTime::now());
        let source = endpoint.source.clone();
        self.ring.push(Sample { source, body, timestamp, completed: Instant::now() });
        Outcome::Sample { size, timestamp }
    }

    /// Passes on what the end of a poll has set off: the device's next job, a retry, a stop.
    fn hand_on(&self, state: &mut State) {
        self.enqueue(state);
        let next = state.schedule.next_timer();
        if next.is_some_and(|next| state.alarm.is_none_or(|alarm| next < alarm)) {
            state.alarm = next;
            self.ring.scheduler.wake();
        }
        if state.stopping {
            self.quiet.notify_all();
        }
    }

    fn enqueue(&self, state: &mut State) -> Added {
        let mut added = Added::default();
        for job in state.schedule.take_ready() {
            added.count(job.took_before);
            self.queue.0.send(job).expect("the poller holds the receiver");
        }
        added
    }
}

/// A panic counts as a failed attempt. The worker lives on, with a new fetcher.
pub(super) fn contain_panic(
    fetcher: &mut Option<Box<Fetcher>>,
    fetch: impl FnOnce(&mut Fetcher) -> Result<Vec<u8>, Failure>,
) -> Result<Vec<u8>, Failure> {
    catch_unwind(AssertUnwindSafe(|| fetch(fetcher.get_or_insert_default()))).unwrap_or_else(
        |panic| {
            *fetcher = None;
            let message = crate::text::excerpt(threads::panic_message(&*panic));
            Err(Failure::new(format!("internal error: {message}")))
        },
    )
}
