//! The parts of a running service, and the snapshot of them that health serves.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use crate::config::Config;
use crate::health::Reporter;
use crate::poll::Poller;
use crate::ring::Ring;
use crate::send::{Sender, Spool};
use crate::status::{ConfigStatus, EndpointStatus, Observations, Phase, Snapshot};
use crate::threads::lock;

pub struct Parts {
    pub poller: Arc<Poller>,
    pub ring: Arc<Ring>,
    pub sender: Sender,
    pub spool: Spool,
    pub facts: Mutex<Facts>,
    started: Instant,
    max_failed_percent: f64,
}

/// What only the main thread knows.
#[derive(Clone, Default)]
pub struct Facts {
    pub phase: Phase,
    pub dropping: bool,
    pub config: ConfigStatus,
}

impl Parts {
    pub fn new(config: &Config, spool: Spool) -> Self {
        let ring = Arc::new(Ring::new(config.ring_capacity, config.backpressure));
        let path = config.path.display().to_string();
        let status = ConfigStatus { path, hash: config.hash.clone(), ..ConfigStatus::default() };
        Self {
            poller: Poller::new(&config.polling, ring.clone()),
            sender: Sender::new(&config.grpc, ring.clone()),
            facts: Mutex::new(Facts { config: status, ..Facts::default() }),
            started: Instant::now(),
            max_failed_percent: config.health.max_failed_percent,
            ring,
            spool,
        }
    }
}

impl Reporter for Parts {
    fn snapshot_of(&self, group: Option<&str>) -> Snapshot {
        let Facts { phase, dropping, config } = lock(&self.facts).clone();
        let (books, ring) = self.ring.status();
        Snapshot::from(Observations {
            uptime: self.started.elapsed(),
            polls: self.poller.status(group),
            max_failed_percent: self.max_failed_percent,
            stream: self.sender.status(),
            spool: self.spool.status(),
            phase,
            books,
            dropping,
            ring,
            config,
        })
    }

    fn endpoints(&self) -> Vec<EndpointStatus> {
        self.poller.endpoints()
    }
}
