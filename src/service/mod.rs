//! The service as a whole: its start, its reload and its stop.

mod limits;
mod memory;
mod monitor;
mod parts;
mod reload;
mod signals;
mod systemd;
#[cfg(test)]
mod tests;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::Receiver;

use crate::config::Config;
use crate::health::{self, Reporter};
use crate::logging::ANNOUNCE;
use crate::send::{Courier, Keeper, Spool};
use crate::status::{Phase, Snapshot};
use crate::threads::{self, lock};
use crate::{os, text};
pub use limits::{files_needed, grow_pool, require_files};
pub use memory::{memory_warning, worst_case_memory};
use monitor::{Look, Monitor};
use parts::Parts;
pub use signals::{Notices, SIGNAL_THREAD, raise_stop};

/// A device that has not answered this long after a stop began is abandoned.
const POLL_GRACE: Duration = Duration::from_secs(2);
/// This long after a stop began, what is undelivered goes to the spool.
const DELIVERY_GRACE: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(250);
const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    FirstStream,
    Reload,
    Stop,
    /// A thread that the service cannot do without has panicked.
    Died(&'static str),
}

pub struct Service {
    config: Config,
    parts: Arc<Parts>,
    notices: Receiver<Notice>,
    sender: JoinHandle<Courier>,
    keeper: JoinHandle<Option<u64>>,
    monitor: Monitor,
    release_memory: Instant,
    has_died: bool,
}

impl Service {
    /// Starts health and the stream. Polling begins in [`Self::run_until`], once the stream is up.
    pub fn start(config: Config, notices: Notices) -> Result<Self, String> {
        limits::require_files(files_needed(&config.polling))?;
        let (spool, keeper) = Spool::open(&config.spool)?;
        if let bytes @ 1.. = spool.status().bytes {
            log::info!(target: ANNOUNCE, "The spool holds {} from an earlier run", text::size(bytes));
        }
        let parts = Arc::new(Parts::new(&config, spool));
        let address = health::serve(config.health.address, parts.clone())?;
        log::info!(target: ANNOUNCE, "Health is at http://{address}/health");
        if let Some(warning) = limits::grow_pool(&parts.poller, config.polling.pool_size())? {
            log::warn!("{warning}");
        }
        let (sender, keeper) = spawn_threads(&config, &parts, keeper, &notices)
            .and_then(|threads| systemd::start(parts.clone()).map(|()| threads))
            .map_err(|error| format!("cannot start a thread: {}", text::cause(&error)))?;
        Ok(Self {
            monitor: Monitor::new(parts.ring.marks()),
            release_memory: Instant::now(),
            has_died: false,
            notices: notices.receiver,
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
            match self.notices.recv_deadline(deadline.map_or(look, |deadline| deadline.min(look))) {
                Ok(Notice::FirstStream) => self.begin_polling(),
                Ok(Notice::Reload) => reload::reload(&mut self.config, &self.parts),
                Ok(Notice::Stop) => return false,
                Ok(Notice::Died(thread)) => {
                    log::error!("The {thread} thread has died, and HSP cannot go on");
                    self.has_died = true;
                    return false;
                }
                Err(_) => {
                    look_round(&self.parts, &mut self.monitor);
                    self.release_memory_if_due();
                }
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

        let courier = self.sender.join().expect("the sender catches its panics");
        let unsaved = courier.save();
        parts.spool.close();
        // With a keeper that has died, nothing is known to be on disk.
        let unwritten = self.keeper.join().ok().flatten();
        let lost = unwritten.map_or(parts.ring.status().0.pending, |unwritten| unsaved + unwritten);
        look_round(&parts, &mut self.monitor);
        let snapshot = parts.snapshot();
        if lost > 0 {
            let lost = text::count(lost, "sample");
            log::error!(
                "The stop has lost {lost}, which the Core did not take; see spool.mode and spool.directory"
            );
        }
        let delivered = text::count(snapshot.samples.delivered, "sample");
        let spooled = text::size(snapshot.spool.bytes);
        log::info!(target: ANNOUNCE, "HSP stopped: {delivered} delivered, {spooled} left in the spool");
        (snapshot, lost == 0 && !self.has_died)
    }

    fn begin_polling(&self) {
        self.parts.poller.begin();
        log::info!(target: ANNOUNCE, "HSP started successfully");
        lock(&self.parts.facts).phase = Phase::Polling;
    }

    fn release_memory_if_due(&mut self) {
        let now = Instant::now();
        if self.release_memory <= now {
            self.release_memory = now + RELEASE_MEMORY_EVERY;
            os::release_free_memory();
        }
    }
}

/// Logs what has changed in the ring, the spool and the fleet.
fn look_round(parts: &Parts, monitor: &mut Monitor) {
    let now = Instant::now();
    let look = Look {
        high_water: parts.ring.take_high_water(),
        spool_was_full: parts.spool.take_was_full(),
        dropped: parts.ring.status().0.dropped,
        gap: parts.poller.take_news(now),
        is_last: lock(&parts.facts).phase == Phase::Stopping,
    };
    for warning in monitor.review(look, now, SystemTime::now()) {
        log::warn!("{warning}");
    }
    lock(&parts.facts).dropping = monitor.is_dropping(now);
}

fn spawn_threads(
    config: &Config,
    parts: &Arc<Parts>,
    keeper: Keeper,
    notices: &Notices,
) -> std::io::Result<(JoinHandle<Courier>, JoinHandle<Option<u64>>)> {
    let mut courier = Courier::new(config, parts.ring.clone(), parts.spool.clone(), Instant::now());
    let vital = |name| Vital { name, parts: parts.clone(), notices: notices.sender.clone() };

    let thread = vital("scheduler");
    threads::spawn(thread.name, move || thread.run(|parts| parts.poller.run_scheduler()))?;
    let thread = vital("spool");
    let keeper =
        threads::spawn(thread.name, move || thread.run(|parts| keeper.run(&parts.ring.sender)))?;
    let thread = vital("grpc-sender");
    let sender = threads::spawn(thread.name, move || {
        thread.run(|parts| parts.sender.run(&mut courier, || thread.tell(Notice::FirstStream)));
        courier
    })?;
    Ok((sender, keeper))
}

/// A thread whose panic stops the service, so that a supervisor starts a whole one.
struct Vital {
    name: &'static str,
    parts: Arc<Parts>,
    notices: crossbeam_channel::Sender<Notice>,
}

impl Vital {
    fn run<T>(&self, body: impl FnOnce(&Parts) -> T) -> Option<T> {
        let result = catch_unwind(AssertUnwindSafe(|| body(&self.parts)));
        result.inspect_err(|_| self.tell(Notice::Died(self.name))).ok()
    }

    fn tell(&self, notice: Notice) {
        let _ = self.notices.send(notice);
    }
}
