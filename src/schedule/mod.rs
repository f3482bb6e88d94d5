//! Decides which poll is due, which tick is skipped, and when a failed endpoint is tried again.
//!
//! A poll is *waiting* for its device, *queued* for a worker, then *running*. A device has at
//! most one poll that is queued or running.

mod backoff;
mod fleet;
mod grid;
mod history;
mod report;
mod skips;
#[cfg(test)]
mod tests;
mod turns;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use slab::Slab;

use crate::config::{Device, Endpoint, Polling, RateLimit, Retries};
use crate::status::{EndpointState, Outcome};
pub use fleet::Changes;
use grid::{Anchor, Grid, Rank};
use history::History;
pub use skips::Gap;
use skips::Skips;
use turns::{EndpointId, Turn, Turns};

/// A scheduler this late was stopped. Polling all that it missed would be a burst.
const STOPPED_AFTER: Duration = Duration::from_secs(1);

type DeviceId = usize;

/// A queued poll. It is passed to [`Schedule::start`] and then to [`Schedule::finish`].
#[derive(Debug)]
pub struct Job {
    id: EndpointId,
    /// How long the endpoint's attempts have taken lately.
    pub took_before: Duration,
}

/// `C` is what a device keeps between polls: its connection. Only the running poll has it.
pub struct Schedule<C> {
    endpoints: Slab<Entry>,
    /// The endpoints in the order of the configuration.
    listed: Vec<EndpointId>,
    devices: Slab<DeviceEntry<C>>,
    timers: BTreeSet<(Instant, Timer)>,
    /// Jobs for the queue.
    ready: Vec<Job>,
    retries: Retries,
    rate_limit: RateLimit,
    anchor: Anchor,
    /// URLs that are paused although the configuration has them enabled, and why.
    paused: (BTreeSet<String>, &'static str),
    polling: bool,
    /// False if each endpoint is polled only once.
    repeats: bool,
    running: usize,
    pub skips: Skips,
    failed_attempts: u64,
    last_success: Option<SystemTime>,
}

struct Entry {
    endpoint: Arc<Endpoint>,
    device: DeviceId,
    grid: Grid,
    /// When its timer fires.
    next: Option<Instant>,
    poll: Option<Stage>,
    /// When its latest poll fell due.
    due: Instant,
    last_start: Option<Start>,
    history: History,
    /// A reload has removed it, and its poll is finishing.
    removed: bool,
    /// Its URL is one of the schedule's `paused`.
    is_paused: bool,
    /// When it last skipped a tick for want of a worker or of CPU.
    starved_at: Option<Instant>,
}

impl Entry {
    fn is_polled(&self) -> bool {
        self.endpoint.enabled && !self.is_paused && !self.removed
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    Queued,
    Running,
}

#[derive(Clone, Copy)]
struct Start {
    time: Instant,
    after_hold: bool,
}

struct DeviceEntry<C> {
    device: Device,
    turns: Turns,
    connection: C,
    /// With the removed ones whose poll is finishing.
    endpoints: usize,
    /// Those that are polled.
    enabled: Vec<EndpointId>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Endpoint(EndpointId),
    Device(DeviceId),
}

impl<C: Default> Schedule<C> {
    /// Nothing falls due until [`Self::begin`].
    pub fn new(polling: &Polling, now: Instant, clock: SystemTime) -> Self {
        let mut schedule = Self {
            endpoints: Slab::with_capacity(polling.endpoints.len()),
            listed: Vec::new(),
            devices: Slab::with_capacity(polling.devices),
            timers: BTreeSet::new(),
            ready: Vec::new(),
            retries: polling.retries,
            rate_limit: polling.rate_limit,
            anchor: Anchor { time: now, clock },
            paused: Default::default(),
            polling: false,
            repeats: true,
            running: 0,
            skips: Skips::default(),
            failed_attempts: 0,
            last_success: None,
        };
        schedule.configure(polling, now);
        schedule
    }

    pub fn begin(&mut self, now: Instant) {
        self.polling = true;
        self.set_first_timers(&self.listed.clone(), now);
    }

    /// Makes every endpoint due now, and never again.
    pub fn begin_once(&mut self, now: Instant) {
        (self.polling, self.repeats) = (true, false);
        for id in self.listed.clone() {
            self.open_poll(id, now, now);
        }
    }

    /// No poll starts from now on.
    pub fn stop(&mut self) {
        self.polling = false;
        self.timers.clear();
    }

    pub fn running(&self) -> usize {
        self.running
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time)
    }

    pub fn take_ready(&mut self) -> impl Iterator<Item = Job> {
        self.ready.drain(..)
    }

    /// Fires the timers that are due. `held` says whether backpressure has held the queue at any
    /// time since the last call.
    pub fn advance(&mut self, now: Instant, held: bool) {
        if held {
            self.skips.note_hold(now);
        }
        while let Some(&(due, timer)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
            match timer {
                Timer::Endpoint(id) => self.fall_due(id, due, now),
                Timer::Device(device) => self.give_turn(device, now),
            }
        }
    }

    /// A worker takes up `job`. `None` if a stop or a reload has called it off.
    pub fn start(&mut self, job: &Job, now: Instant) -> Option<(Arc<Endpoint>, C)> {
        let spacing = self.rate_limit.device_spacing();
        let entry = &mut self.endpoints[job.id];
        if !self.polling || !entry.is_polled() {
            self.end_turn(job.id, now);
            return None;
        }
        self.running += 1;
        entry.poll = Some(Stage::Running);
        entry.last_start = Some(Start { time: now, after_hold: self.skips.held_since(entry.due) });
        let device = &mut self.devices[entry.device];
        device.turns.started(now, spacing);
        Some((entry.endpoint.clone(), std::mem::take(&mut device.connection)))
    }

    /// Whether the device of a started `job` has another poll within `time`, if this one succeeds.
    pub fn is_device_due_within(&self, job: &Job, now: Instant, time: Duration) -> bool {
        let enabled = &self.devices[self.endpoints[job.id].device].enabled;
        enabled.iter().map(|&id| &self.endpoints[id]).any(|entry| {
            let next = entry.next.unwrap_or_else(|| entry.grid.tick_after(now));
            next < now + time || entry.poll == Some(Stage::Waiting)
        })
    }

    /// Ends a started job. Returns the endpoint's state before and after it.
    pub fn finish(
        &mut self,
        Job { id, .. }: Job,
        connection: C,
        outcome: Outcome,
        now: Instant,
    ) -> (EndpointState, EndpointState) {
        self.running -= 1;
        match &outcome {
            Outcome::Sample { timestamp, .. } => self.last_success = Some(*timestamp),
            Outcome::Failed(..) => self.failed_attempts += 1,
        }
        let entry = &mut self.endpoints[id];
        if entry.endpoint.enabled {
            self.devices[entry.device].connection = connection;
        }
        let started = entry.last_start.map_or(now, |start| start.time);
        let (before, was_on_grid) = (entry.history.status.state, entry.history.is_on_grid());
        let delay = entry.history.record(outcome, started, now, &self.retries);
        let after = entry.history.status.state;
        match delay {
            Some(delay) => {
                self.set_timer(id, Some((now + delay).max(started + self.rate_limit.period)))
            }
            None if was_on_grid => {}
            None => {
                let tick = entry.grid.tick_from(now.max(started + self.rate_limit.period / 2));
                self.set_timer(id, Some(tick));
            }
        }
        self.end_turn(id, now);
        (before, after)
    }

    fn fall_due(&mut self, id: EndpointId, due: Instant, now: Instant) {
        let entry = &self.endpoints[id];
        if !entry.history.is_on_grid() {
            self.set_timer(id, None);
            return self.open_poll(id, due, now);
        }
        let next = entry.grid.tick_after(now);
        let ticks = entry.grid.ticks_between(due, next);
        let was_stopped = now - due >= entry.grid.interval.max(STOPPED_AFTER);
        let too_soon =
            entry.last_start.filter(|start| due < start.time + self.rate_limit.period / 2);
        let is_starved = match entry.poll {
            // Not the device's fault if the poll lost most of its time before it started.
            Some(Stage::Running) => entry.last_start.is_some_and(|start| {
                start.time > entry.due + entry.grid.interval / 2
                    && now < start.time + entry.grid.interval
                    && !start.after_hold
            }),
            Some(Stage::Waiting | Stage::Queued) => self.queued_poll(entry.device).is_some(),
            None => ticks > 1 || was_stopped || too_soon.is_some(),
        };
        let held = match entry.poll {
            Some(Stage::Running) => false,
            Some(Stage::Waiting | Stage::Queued) => self
                .queued_poll(entry.device)
                .is_some_and(|queued| self.skips.held_since(queued.due)),
            None => too_soon.is_some_and(|start| start.after_hold),
        };
        let polls = entry.poll.is_none() && too_soon.is_none() && !was_stopped;

        if held {
            self.skips.backpressure(ticks, entry.due, now);
        } else {
            self.skips.counts.overrun += ticks - u64::from(polls);
            if is_starved {
                self.endpoints[id].starved_at = Some(now);
            }
        }
        self.set_timer(id, Some(next));
        if polls {
            self.open_poll(id, due, now);
        }
    }

    /// The endpoint that has the device's turn, if its poll waits for a worker.
    fn queued_poll(&self, device: DeviceId) -> Option<&Entry> {
        let current = self.devices[device].turns.current.map(|id| &self.endpoints[id]);
        current.filter(|current| current.poll == Some(Stage::Queued))
    }

    fn set_first_timers(&mut self, ids: &[EndpointId], now: Instant) {
        let count = ids.iter().filter(|id| self.endpoints[**id].grid.is_long()).count();
        let mut rank = Rank { index: 0, count };
        for &id in ids {
            let grid = self.endpoints[id].grid;
            self.set_timer(id, Some(grid.first_poll(now, rank)));
            rank.index += usize::from(grid.is_long());
        }
    }

    fn open_poll(&mut self, id: EndpointId, due: Instant, now: Instant) {
        let entry = &mut self.endpoints[id];
        entry.poll = Some(Stage::Waiting);
        entry.due = due;
        let device = entry.device;
        self.devices[device].turns.join(id, due);
        self.give_turn(device, now);
    }

    fn give_turn(&mut self, device: DeviceId, now: Instant) {
        let spacing = self.rate_limit.device_spacing();
        // A device's timer can outlive it.
        let Some(device_entry) = self.devices.get_mut(device).filter(|_| self.polling) else {
            return;
        };
        match device_entry.turns.next(now, spacing) {
            Turn::Go(id) => {
                let entry = &mut self.endpoints[id];
                entry.poll = Some(Stage::Queued);
                self.ready.push(Job { id, took_before: entry.history.usual_duration });
            }
            Turn::WaitUntil(time) => drop(self.timers.insert((time, Timer::Device(device)))),
            Turn::Nobody => {}
        }
    }

    fn end_turn(&mut self, id: EndpointId, now: Instant) {
        let entry = &mut self.endpoints[id];
        entry.poll = None;
        let device = entry.device;
        self.devices[device].turns.current = None;
        if entry.removed {
            self.forget(id);
        }
        self.give_turn(device, now);
    }

    fn set_timer(&mut self, id: EndpointId, time: Option<Instant>) {
        let entry = &mut self.endpoints[id];
        let time = time.filter(|_| self.polling && self.repeats && entry.is_polled());
        if let Some(old) = std::mem::replace(&mut entry.next, time) {
            self.timers.remove(&(old, Timer::Endpoint(id)));
        }
        self.timers.extend(time.map(|time| (time, Timer::Endpoint(id))));
    }
}
