//! The scheduler thread, the queue of jobs, and what a worker does with one.

use std::collections::BTreeSet;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender};

use super::output::Output;
use super::pool::{Pool, Work};
use super::state_log::StateLog;
use super::wake_policy::{NewJobs, WakePolicy};
use crate::config::Polling;
use crate::device::{Attempt, Connection, Fetcher, MAX_IDLE};
use crate::ring::Ring;
use crate::schedule::{Changes, Gap, Job, Schedule};
use crate::status::{EndpointStatus, Failure, Outcome, PollStatus};
use crate::threads::{self, lock};

pub struct Poller<O = Ring> {
    state: Mutex<State>,
    /// Signalled when the last running poll ends during a stop.
    quiet: Condvar,
    /// Bounded by the fleet: a device has at most one job here. Jobs that backpressure holds stay
    /// in it, which keeps their order.
    queue: (Sender<Job>, Receiver<Job>),
    pool: Pool,
    output: Arc<O>,
}

struct State {
    schedule: Schedule<Connection>,
    state_log: StateLog,
    /// When the scheduler thread will wake by itself.
    alarm: Option<Instant>,
    stopping: bool,
}

impl<O: Output> Poller<O> {
    pub fn new(polling: &Polling, output: Arc<O>) -> Arc<Self> {
        let schedule = Schedule::new(polling, Instant::now(), SystemTime::now());
        Arc::new(Self {
            state: Mutex::new(State {
                schedule,
                state_log: StateLog::default(),
                alarm: None,
                stopping: false,
            }),
            quiet: Condvar::new(),
            queue: crossbeam_channel::unbounded(),
            pool: Pool::default(),
            output,
        })
    }

    /// See [`Pool::grow`].
    pub fn grow_pool(self: &Arc<Self>, size: usize) -> io::Result<()> {
        let result = self.pool.grow(size, self);
        self.output.scheduler().wake();
        result
    }

    pub fn pool_size(&self) -> usize {
        self.pool.size()
    }

    /// Polls each endpoint once, with no retry.
    pub fn begin_once(&self) {
        lock(&self.state).schedule.begin_once(Instant::now());
        self.output.scheduler().wake();
    }

    pub fn begin(&self) {
        lock(&self.state).schedule.begin(Instant::now());
        self.output.scheduler().wake();
    }

    pub fn configure(&self, polling: &Polling) -> Changes {
        let changes = lock(&self.state).schedule.configure(polling, Instant::now());
        self.output.scheduler().wake();
        changes
    }

    /// See [`Schedule::pause_for`].
    pub fn pause_for(&self, urls: BTreeSet<String>, cause: &'static str) {
        let state = &mut lock(&self.state);
        state.schedule.pause_for(urls, cause, Instant::now());
        self.wake_scheduler_if_earlier(state);
    }

    /// Starts no more polls and waits for the running ones. Returns how many are left.
    pub fn stop(&self, grace: Duration) -> usize {
        let mut state = lock(&self.state);
        state.schedule.stop();
        state.stopping = true;
        let busy = |state: &mut State| state.schedule.running() > 0;
        drop(self.quiet.wait_timeout_while(state, grace, busy));
        self.output.scheduler().wake();
        lock(&self.state).schedule.running()
    }

    pub fn status(&self, group: Option<&str>) -> PollStatus {
        lock(&self.state).schedule.status_of(group, Instant::now())
    }

    pub fn endpoints(&self) -> Vec<EndpointStatus> {
        lock(&self.state).schedule.endpoints(Instant::now())
    }

    /// Logs the summaries that are due, and returns a gap that has closed. A stop ends both.
    pub fn log_summaries(&self, now: Instant) -> Option<Gap> {
        let holding = self.output.is_holding();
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
        self.output.scheduler().claim();
        let mut policy = WakePolicy::default();
        loop {
            threads::heartbeat();
            let held = self.output.take_was_holding();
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

            let wake = policy.workers_to_wake(now, self.queue.1.len(), added);
            if self.output.is_holding() || !self.pool.wake(wake) {
                policy.stop_checking();
            }
            threads::park_until(alarm.into_iter().chain(policy.next_check()).min());
        }
    }

    // Not inlined, so that an idle worker's stack stays within its first pages.
    #[inline(never)]
    fn poll(&self, job: Job, fetcher: &mut Fetcher) {
        let mut state = lock(&self.state);
        let started = Instant::now();
        let Some((endpoint, mut connection)) = state.schedule.start(&job, started) else {
            return self.after_poll(&mut state);
        };
        let may_reuse = state.schedule.is_device_due_within(&job, started, MAX_IDLE);
        drop(state);

        let _busy = threads::busy("polling", &endpoint.url);
        let attempt = contain_panic(|| fetcher.fetch(&endpoint, &mut connection));
        let timestamp = SystemTime::now();
        if !may_reuse {
            connection.close();
        }
        let (outcome, cause) = match &attempt.body {
            Ok(body) => (Outcome::Sample { size: body.len(), timestamp }, None),
            Err(failure) => {
                (Outcome::Failed(failure.clone(), timestamp), Some(failure.cause.clone()))
            }
        };
        self.output.take(&endpoint, attempt, timestamp, started.elapsed());

        let mut state = lock(&self.state);
        let now = Instant::now();
        let change = state.schedule.finish(job, connection, outcome, now);
        if let Some((level, line)) = state.state_log.note(&endpoint, change, cause, now) {
            log::log!(level, "{line}");
        }
        self.after_poll(&mut state);
    }

    /// Passes on what the end of a poll has set off: the device's next job, a retry, a stop.
    fn after_poll(&self, state: &mut State) {
        self.enqueue(state);
        self.wake_scheduler_if_earlier(state);
        if state.stopping {
            self.quiet.notify_all();
        }
    }

    fn wake_scheduler_if_earlier(&self, state: &mut State) {
        let next = state.schedule.next_timer();
        if next.is_some_and(|next| state.alarm.is_none_or(|alarm| next < alarm)) {
            state.alarm = next;
            self.output.scheduler().wake();
        }
    }

    fn enqueue(&self, state: &mut State) -> NewJobs {
        let mut added = NewJobs::default();
        for job in state.schedule.take_ready() {
            added.count(job.took_before);
            self.queue.0.send(job).expect("the poller holds the receiver");
        }
        added
    }
}

impl<O: Output> Work for Poller<O> {
    type Buffers = Fetcher;

    fn has_job(&self) -> bool {
        !self.queue.1.is_empty() && !self.output.is_holding()
    }

    fn run_jobs(&self, fetcher: &mut Fetcher) {
        while !self.output.is_holding()
            && let Ok(job) = self.queue.1.try_recv()
        {
            self.poll(job, fetcher);
        }
    }
}

/// A panic counts as a failed attempt, and the worker goes on.
pub(super) fn contain_panic(fetch: impl FnOnce() -> Attempt) -> Attempt {
    catch_unwind(AssertUnwindSafe(fetch)).unwrap_or_else(|panic| {
        let message = crate::text::excerpt(threads::panic_message(&*panic));
        Failure::new(format!("internal error: {message}")).into()
    })
}
