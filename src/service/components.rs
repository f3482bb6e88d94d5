//! The components of a running service, and the snapshot of them that health serves.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::backlog::SharedBacklog;
use crate::config::Config;
use crate::health::Reporter;
use crate::poll::Poller;
use crate::ring::Ring;
use crate::send::Sender;
use crate::status::{ConfigStatus, EndpointStatus, Observations, Phase, Snapshot};
use crate::threads::lock;

pub struct Components {
    pub poller: Arc<Poller>,
    pub ring: Arc<Ring>,
    pub sender: Sender,
    pub backlog: Arc<SharedBacklog>,
    pub state: Mutex<State>,
    pub started: Instant,
    max_failed_percent: f64,
}

/// What the main thread and the reload thread know.
#[derive(Clone, Default)]
pub struct State {
    pub phase: Phase,
    pub is_dropping: bool,
    pub other_spool: Option<String>,
    pub config: ConfigStatus,
}

impl Components {
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_of(None)
    }

    pub fn new(config: &Config, backlog: SharedBacklog) -> Self {
        let backlog = Arc::new(backlog);
        let ring = Arc::new(Ring::new(config.ring_capacity, config.backpressure));
        let path = config.path.display().to_string();
        let status = ConfigStatus { path, hash: config.hash.clone(), ..ConfigStatus::default() };
        Self {
            poller: Poller::new(&config.polling, ring.clone()),
            sender: Sender::new(&config.grpc, ring.clone(), backlog.clone()),
            state: Mutex::new(State { config: status, ..State::default() }),
            started: Instant::now(),
            max_failed_percent: config.health.max_failed_percent,
            ring,
            backlog,
        }
    }
}

impl Reporter for Components {
    fn snapshot_of(&self, group: Option<&str>) -> Snapshot {
        let State { phase, is_dropping, other_spool, config } = lock(&self.state).clone();
        let backlog = self.backlog.read(|backlog| backlog.status(&self.ring, Instant::now()));
        Snapshot::from(Observations {
            uptime: self.started.elapsed(),
            polls: self.poller.status(group),
            max_failed_percent: self.max_failed_percent,
            stream: self.sender.status(),
            ring: self.ring.status(),
            phase,
            backlog,
            is_dropping,
            other_spool,
            config,
        })
    }

    fn endpoints(&self) -> Vec<EndpointStatus> {
        self.poller.endpoints()
    }
}
