//! The service as a whole: its start, its reload and its stop.

mod components;
mod limits;
mod memory;
mod monitor;
mod other_spools;
mod record;
mod reload;
mod signals;
mod stop;
mod systemd;
#[cfg(test)]
mod tests;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender};

use crate::backlog::{self, Lane, SharedBacklog};
use crate::config::Config;
use crate::health;
use crate::logging::ANNOUNCE;
use crate::status::{Phase, Snapshot};
use crate::threads::{self, lock};
use crate::{os, send, text};
use components::Components;
pub use limits::{files_needed, grow_pool, require_files};
pub use memory::{memory_warning, worst_case_memory};
use monitor::{Monitor, Readings};
use record::Totals;
pub use signals::{Notices, SIGNAL_THREAD, raise_stop};

const REVIEW_EVERY: Duration = Duration::from_millis(250);
const RELEASE_MEMORY_EVERY: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notice {
    FirstStream,
    Stop,
    /// A thread that the service cannot do without has panicked.
    Died(&'static str),
}

pub struct Service {
    components: Arc<Components>,
    notices: Receiver<Notice>,
    sender: JoinHandle<()>,
    monitor: Monitor,
    totals: Totals,
    release_memory: Instant,
    has_died: bool,
}

impl Service {
    /// Starts health and the stream. By default polling begins in [`Self::run_until`], once the
    /// stream is up.
    pub fn start(config: Config, notices: Notices) -> Result<Self, String> {
        limits::require_files(files_needed(&config.polling))?;
        let (backlog, last_run) = SharedBacklog::open(&send::backlog_settings(&config))?;
        let components = Arc::new(Components::new(&config, backlog));
        let address = health::serve(config.health.address, components.clone())?;
        log::info!(target: ANNOUNCE, "Health is at http://{address}/health");
        log::info!(target: ANNOUNCE, "{}", record::describe_last_run(last_run, SystemTime::now()));
        if let Snapshot { samples, spool, .. } = components.snapshot()
            && samples.pending > 0
        {
            let (samples, size) = (text::count(samples.pending, "sample"), text::size(spool.bytes));
            log::info!(target: ANNOUNCE, "The spool holds {samples} ({size}) from an earlier run");
        }
        let other_spool = other_spools::find_samples(&config.spool);
        lock(&components.state).other_spool = other_spool;
        if let Some(warning) = limits::grow_pool(&components.poller, config.polling.pool_size())? {
            log::warn!("{warning}");
        }
        let waits_for_core = config.polling.wait_for_core;
        let sender = spawn_threads(config, &components, &notices)
            .map_err(|error| format!("cannot start a thread: {}", text::cause(&error)))?;
        let service = Self {
            monitor: Monitor::new(components.ring.marks()),
            totals: Totals::new(components.started),
            release_memory: Instant::now(),
            has_died: false,
            notices: notices.receiver,
            components,
            sender,
        };
        if !waits_for_core {
            service.begin_polling();
        }
        Ok(service)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.components.snapshot()
    }

    /// Runs until `deadline`, if there is one. Returns false when it is time to stop.
    #[inline(never)]
    pub fn run_until(&mut self, deadline: Option<Instant>) -> bool {
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let review = Instant::now() + REVIEW_EVERY;
            match self
                .notices
                .recv_deadline(deadline.map_or(review, |deadline| deadline.min(review)))
            {
                Ok(Notice::FirstStream) => {
                    let waited = text::duration(self.components.started.elapsed());
                    log::info!(target: ANNOUNCE, "HSP waited {waited} for the Core");
                    self.begin_polling();
                }
                Ok(Notice::Stop) => return false,
                Ok(Notice::Died(thread)) => {
                    log::error!("The {thread} thread has died, and HSP cannot go on");
                    self.has_died = true;
                    return false;
                }
                Err(_) => {
                    self.review(false);
                    self.release_memory_if_due();
                }
            }
        }
        true
    }

    fn begin_polling(&self) {
        if lock(&self.components.state).phase == Phase::Starting {
            self.components.poller.begin();
            log::info!(target: ANNOUNCE, "HSP started successfully");
            lock(&self.components.state).phase = Phase::Polling;
        }
    }

    /// Logs what has changed in the ring, the spool and the fleet, and passes on which endpoints
    /// the backlog wants paused.
    fn review(&mut self, is_last: bool) {
        let (Components { ring, poller, backlog, state, .. }, now) =
            (&*self.components, Instant::now());
        let (status, paused) =
            backlog.read(|backlog| (backlog.status(ring, now), backlog.paused().clone()));
        poller.pause_for(paused, backlog::PAUSE_CAUSE);
        let readings = Readings {
            high_water: ring.take_high_water(),
            spool_error: status.spool.error,
            dropped: status.samples.dropped,
            dropped_in_ring: ring.counts().dropped,
            gap: poller.log_summaries(now),
            is_last,
        };
        for (level, line) in self.monitor.review(readings, now, SystemTime::now()) {
            log::log!(level, "{line}");
        }
        lock(state).is_dropping = self.monitor.is_dropping(now);
        if is_last || self.totals.is_due(now) {
            log::info!("{}", self.totals.end_period(&self.components.snapshot(), now));
        }
    }

    fn release_memory_if_due(&mut self) {
        let now = Instant::now();
        if self.release_memory <= now {
            self.release_memory = now + RELEASE_MEMORY_EVERY;
            os::release_free_memory();
        }
    }
}

/// Returns the sender's.
fn spawn_threads(
    mut config: Config,
    components: &Arc<Components>,
    notices: &Notices,
) -> io::Result<JoinHandle<()>> {
    let vital = VitalThreads { components: components.clone(), notices: notices.sender.clone() };
    vital.spawn("scheduler", |components| components.poller.run_scheduler())?;
    for (name, lane) in [("spool", Lane::Files), ("spool-sync", Lane::Sync)] {
        vital.spawn(name, move |components| {
            components.backlog.run_jobs(lane, || components.ring.sender.wake())
        })?;
    }
    // Not on the main thread: a file on a dead mount must not block the stop.
    let reloads = notices.reloads.clone();
    vital.spawn("reload", move |components| {
        reloads.iter().for_each(|()| reload::reload(&mut config, components))
    })?;
    let main = notices.sender.clone();
    let sender = vital.spawn("grpc-sender", move |components| {
        components.sender.run(|| {
            let _ = main.send(Notice::FirstStream);
        });
    })?;
    systemd::start(components.clone())?;
    Ok(sender)
}

/// Starts threads whose panic stops the service, so that a supervisor starts a whole one.
struct VitalThreads {
    components: Arc<Components>,
    notices: Sender<Notice>,
}

impl VitalThreads {
    fn spawn(
        &self,
        name: &'static str,
        body: impl FnOnce(&Components) + Send + 'static,
    ) -> io::Result<JoinHandle<()>> {
        let (components, notices) = (self.components.clone(), self.notices.clone());
        threads::spawn(name, move || {
            if catch_unwind(AssertUnwindSafe(|| body(&components))).is_err() {
                let _ = notices.try_send(Notice::Died(name));
            }
        })
    }
}
