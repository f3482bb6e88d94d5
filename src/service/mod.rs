//! The service as a whole: its start, its reload and its stop.

mod limits;
mod monitor;
mod parts;
mod reload;
mod signals;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Receiver;

use crate::config::Config;
use crate::health::{self, Source};
use crate::logging::ANNOUNCE;
use crate::send::{Courier, Keeper, Remains, Spool};
use crate::status::{Phase, Snapshot};
use crate::threads::{self, lock};
use crate::{os, text};
pub use limits::{files_needed, require_files};
use monitor::{Monitor, Reading};
use parts::Parts;
pub use signals::{Events, raise_stop};

/// A device that has not answered this long after a stop began is abandoned.
const POLL_GRACE: Duration = Duration::from_secs(2);
/// This long after a stop began, what is undelivered goes to the spool.
const DELIVERY_GRACE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Event {
    FirstStream,
    Reload,
    Stop,
    /// A thread that the service cannot do without has panicked.
    Died(&'static str),
}

pub struct Service {
    config: Config,
    parts: Arc<Parts>,
    events: Receiver<Event>,
    sender: JoinHandle<Courier>,
    keeper: JoinHandle<Option<u64>>,
    monitor: Monitor,
    release_memory: Instant,
    has_died: bool,
}

impl Service {
    /// Starts health and the stream. Polling begins in [`Self::run_until`], once the stream is up.
    pub fn start(config: Config, events: Events) -> Result<Self, String> {
        limits::require_files(files_needed(&config.polling))?;
        let (spool, keeper) = Spool::open(&config.spool)?;
        let parts = Arc::new(Parts::new(&config, spool));
        let address = health::serve(config.health.address, parts.clone())?;
        log::info!(target: ANNOUNCE, "Health is at http://{address}/health");
        limits::grow_pool(&parts.poller, config.polling.pool_size())?;
        let (sender, keeper) = spawn_threads(&config, &parts, keeper, &events)
            .map_err(|error| format!("cannot start a thread: {}", text::cause(&error)))?;
        Ok(Self {
            monitor: Monitor::new(parts.ring.marks()),
            release_memory: Instant::now(),
            has_died: false,
            events: events.receiver,
            config,
            parts,
            sender,
            keeper,
        })
    }

    pub fn snapshot(&self) -> Snapshot {
        self.parts.snapshot()
    }

    /// Runs until `deadline`, if there is one. Returns false when it is time to stop.
    #[inline(never)]
    pub fn run_until(&mut self, deadline: Option<Instant>) -> bool {
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let look = Instant::now() + LOOK_EVERY;
            match self.events.recv_deadline(deadline.map_or(look, |deadline| deadline.min(look))) {
                Ok(Event::FirstStream) => self.begin_polling(),
                Ok(Event::Reload) => reload::reload(&mut self.config, &self.parts),
                Ok(Event::Stop) => return false,
                Ok(Event::Died(thread)) => {
                    log::error!("The {thread} thread has died, and HSP cannot go on");
                    self.has_died = true;
                    return false;
                }
                Err(_) => self.look_round(),
            }
        }
        true
    }

    /// Delivers what it can and spools the rest. Returns the last snapshot, and whether all went
    /// well.
    pub fn stop(mut self) -> (Snapshot, bool) {
        log::info!(target: ANNOUNCE, "Stopping");
        let parts = self.parts.clone();
        lock(&parts.facts).phase = Phase::Stopping;
        parts.sender.stop_by(Instant::now() + DELIVERY_GRACE);
        let abandoned = parts.poller.stop(POLL_GRACE);
        parts.ring.close();
        if abandoned > 0 {
            log::info!("Abandoned {} that had no complete reply", text::count(abandoned, "poll"));
        }
        self.look_round();

        let courier = self.sender.join().expect("the sender catches its panics");
        let Remains { spooled, lost } = courier.save(|| {
            parts.spool.close();
            self.keeper.join().ok().flatten().unwrap_or_else(|| parts.ring.status().0.pending)
        });
        let snapshot = parts.snapshot();
        if lost > 0 {
            let lost = text::count(lost, "sample");
            log::error!(
                "The stop has lost {lost}, which the Core did not take; see spool.mode and spool.directory"
            );
        }
        let delivered = text::count(snapshot.samples.delivered, "sample");
        log::info!(target: ANNOUNCE, "HSP stopped: {delivered} delivered, {spooled} left in the spool");
        (snapshot, lost == 0 && !self.has_died)
    }

    fn begin_polling(&self) {
        self.parts.poller.begin();
        log::info!(target: ANNOUNCE, "HSP started successfully");
        lock(&self.parts.facts).phase = Phase::Polling;
    }

    /// Logs what has changed in the ring and the fleet.
    fn look_round(&mut self) {
        let (now, ring) = (Instant::now(), &self.parts.ring);
        let reading = Reading {
            high_water: ring.take_high_water(),
            dropped: ring.status().0.dropped,
            gap: self.parts.poller.take_news(now),
            is_last: lock(&self.parts.facts).phase == Phase::Stopping,
        };
        for warning in self.monitor.review(reading, now, SystemTime::now()) {
            log::warn!("{warning}");
        }
        lock(&self.parts.facts).dropping = self.monitor.is_dropping(now);
        if self.release_memory <= now {
            self.release_memory = now + RELEASE_MEMORY_EVERY;
            os::release_free_memory();
        }
    }
}

fn spawn_threads(
    config: &Config,
    parts: &Arc<Parts>,
    keeper: Keeper,
    events: &Events,
) -> std::io::Result<(JoinHandle<Courier>, JoinHandle<Option<u64>>)> {
    let mut courier = Courier::new(config, parts.ring.clone(), parts.spool.clone(), Instant::now());
    let vital = |name| Vital { name, parts: parts.clone(), events: events.sender.clone() };

    let thread = vital("scheduler");
    threads::spawn(thread.name, move || thread.run(|parts| parts.poller.run_scheduler()))?;
    let thread = vital("spool");
    let keeper =
        threads::spawn(thread.name, move || thread.run(|parts| keeper.run(&parts.ring.sender)))?;
    let thread = vital("grpc-sender");
    let sender = threads::spawn(thread.name, move || {
        thread.run(|parts| parts.sender.run(&mut courier, || thread.tell(Event::FirstStream)));
        courier
    })?;
    Ok((sender, keeper))
}

/// A thread whose panic stops the service, so that a supervisor starts a whole one.
struct Vital {
    name: &'static str,
    parts: Arc<Parts>,
    events: crossbeam_channel::Sender<Event>,
}

impl Vital {
    fn run<T>(&self, body: impl FnOnce(&Parts) -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| body(&self.parts)));
        result.inspect_err(|_| self.tell(Event::Died(self.name))).ok()
    }

    fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }
}
