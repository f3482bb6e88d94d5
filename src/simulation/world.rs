//! Time, the faults, and what must hold through them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use serde_json::json;
use tempfile::TempDir;

use super::core::{Core, MOODS, Mood};
use super::process::Process;
use crate::config::Config;
use crate::status::{Books, EndpointState};
use crate::testing::{at, config, scratch_directory, secs};

const DEVICES: usize = 4;
/// How soon after the last fault all has to be well: a timeout, a reconnect and a backoff.
const RECOVERY_SECONDS: f64 = 60.0;

#[derive(Clone, Copy)]
enum Manner {
    Prompt,
    Slow,
    Refusing,
    Hanging,
}

pub struct World {
    random: Rng,
    now: Instant,
    config: Config,
    /// `None` only between a stop and the next start.
    process: Option<Process>,
    core: Core,
    manners: [Manner; DEVICES],
    disk_busy_until: Instant,
    /// The next sample's number, and so how many have been fetched.
    serial: u32,
    dropped_by_earlier_runs: u64,
    starts: HashMap<Arc<str>, Vec<Instant>>,
    _spool: TempDir,
}

impl World {
    pub fn new(mut random: Rng) -> Self {
        let spool = scratch_directory();
        let endpoint = |number: usize| json!({ "url": format!("http://d{}/{number}", number % DEVICES), "interval_seconds": 1 + number % 2 });
        let config = config(json!({
            "http_polling.endpoints": Vec::from_iter((0..random.usize(1..7)).map(endpoint)),
            "http_polling.max_body_bytes": 64,
            "http_polling.rate_limiting.per_endpoint": random.bool(),
            "grpc.max_request_bytes": random.choice([1024, 4 << 20]),
            "grpc.timeout_seconds": 10,
            "buffer.max_messages": random.choice([1, 10, 300]),
            "backpressure.enabled": random.u8(..4) > 0,
            "spool.mode": random.choice(["on_stop", "on_outage"]),
            "spool.max_bytes": random.choice([4096, 1 << 30]),
            "spool.directory": spool.path(),
        }));
        Self {
            process: Some(Process::start(&config, at(0.0))),
            core: Core::new(config.grpc.max_request_bytes),
            manners: [Manner::Prompt; DEVICES],
            now: at(0.0),
            disk_busy_until: at(0.0),
            serial: 0,
            dropped_by_earlier_runs: 0,
            starts: HashMap::new(),
            _spool: spool,
            random,
            config,
        }
    }

    pub fn run_with_faults(&mut self, seconds: f64) {
        while self.now < at(seconds) {
            self.inject_fault();
            let calm = self.random.f64() * 6.0;
            self.run_for(calm);
        }
    }

    pub fn run_until_recovered(&mut self) {
        (self.core.mood, self.manners) = (Mood::Prompt, [Manner::Prompt; DEVICES]);
        self.process().set_disk_full(false);
        self.run_for(RECOVERY_SECONDS);
    }

    pub fn check_every_endpoint_is_on_its_grid(&mut self) {
        self.starts.clear();
        let skipped = self.process().schedule.skips.counts;
        self.run_for(12.0);

        let now = self.now;
        assert_eq!(self.process().schedule.skips.counts, skipped, "ticks are still skipped");
        assert!(
            self.process()
                .schedule
                .endpoints(now)
                .iter()
                .all(|entry| entry.state == EndpointState::Ok)
        );
        assert!(self.process().ring.status().0.pending <= 12, "samples are not being sent");
        for endpoint in &self.config.polling.endpoints {
            let mut periods = self.starts[&endpoint.url].windows(2).map(|pair| pair[1] - pair[0]);
            assert!(
                periods.len() >= 1
                    && periods.all(|period| period.abs_diff(endpoint.interval) <= secs(0.05)),
                "{}",
                endpoint.url
            );
        }
    }

    pub fn stop_and_check_every_sample_arrived(mut self) {
        self.stop();

        let (arrived, dropped) = (self.core.accepted.len() as u64, self.dropped_by_earlier_runs);
        assert_eq!(arrived + dropped, u64::from(self.serial), "samples are missing");
        assert!(dropped == 0 || !self.config.backpressure.enabled, "dropped under backpressure");
        assert_eq!(
            std::fs::read_dir(&self.config.spool.directory).unwrap().count(),
            0,
            "the spool is not empty"
        );
    }

    fn inject_fault(&mut self) {
        let manners =
            [Manner::Prompt, Manner::Prompt, Manner::Slow, Manner::Refusing, Manner::Hanging];
        match self.random.u8(..12) {
            0..3 => self.core.mood = self.random.choice(MOODS).unwrap(),
            3 => self.core.mood = Mood::Prompt,
            4 => self.core.abort(self.now),
            5 | 6 => {
                self.manners[self.random.usize(..DEVICES)] = self.random.choice(manners).unwrap()
            }
            7 => self.disk_busy_until = self.now + secs(self.random.f64() * 5.0),
            9 | 10 => {
                let is_full = self.random.bool();
                self.process().set_disk_full(is_full);
            }
            // SIGSTOP.
            8 => self.now += secs(self.random.f64() * 4.0),
            _ => {
                self.stop();
                self.process = Some(Process::start(&self.config, self.now));
            }
        }
    }

    fn stop(&mut self) {
        let began = self.now;
        self.process().begin_stop(began);
        while !self.process.as_mut().unwrap().has_stopped(self.now) {
            assert!(self.now <= began + secs(5.0), "a stop that does not end");
            self.step(self.now + secs(0.1));
        }
        let process = self.process.take().unwrap();
        self.dropped_by_earlier_runs += process.ring.status().0.dropped;
        self.core.hang_up();
        assert_eq!(process.save(self.now), 0, "a stop has lost samples");
    }

    fn run_for(&mut self, seconds: f64) {
        let until = self.now + secs(seconds);
        while self.now < until {
            self.step(until);
        }
    }

    /// Moves to the next moment at which something happens, and lets every part have its turn.
    fn step(&mut self, latest: Instant) {
        let Self { process: Some(process), random, manners, starts, .. } = self else {
            unreachable!()
        };
        let times = [
            process.next_time(),
            self.core.next_event_time(),
            Some(self.disk_busy_until).filter(|time| self.now < *time),
        ];
        let now =
            times.into_iter().flatten().fold(latest, Instant::min).max(self.now + secs(0.000_001));
        self.now = now;

        process.finish_polls(now, &mut self.serial);
        process.deliver(now, &mut self.core, self.disk_busy_until <= now, random);
        process.start_polls(now, |endpoint| {
            starts.entry(endpoint.url.clone()).or_default().push(now);
            match manners[endpoint.device.host[1..].parse::<usize>().unwrap()] {
                Manner::Prompt => (random.f64() * 0.01, true),
                Manner::Slow => (random.f64() * 3.0, true),
                Manner::Refusing => (0.001, false),
                Manner::Hanging => (30.0, false),
            }
        });
        self.check_safety();
    }

    fn check_safety(&self) {
        let process = self.process.as_ref().unwrap();
        let (Books { collected, restored, delivered, pending, dropped }, ring) =
            process.ring.status();
        assert_eq!(collected + restored, delivered + pending + dropped, "the books do not balance");
        assert!(delivered <= self.core.accepted.len() as u64, "delivered, and not at the Core");
        assert!(ring.waiting_for_room <= DEVICES, "more than a sample a worker waits for room");
        assert!(
            ring.messages <= ring.capacity || process.stopping_since.is_some(),
            "the ring is over its bound"
        );
        assert_eq!(process.spool.status().damaged_bytes, 0);
    }

    fn process(&mut self) -> &mut Process {
        self.process.as_mut().unwrap()
    }
}
