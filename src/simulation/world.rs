//! Time, the faults, and what must hold through them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};

use super::core::{Core, CoreState};
use super::disk::{Faults, MemoryDisk};
use super::losses::Losses;
use super::process::Process;
use crate::config::{Config, SpoolMode};
use crate::send::End;
use crate::status::EndpointState;
use crate::testing::{at, config, secs, trace};

const DEVICES: usize = 4;
/// Large enough to fill the backlog's memory and the window within seconds.
const LARGE_BODY_BYTES: usize = 1 << 20;
/// How soon after the last fault all has to be well. Each refused sample can cost 90 s.
const RECOVERY_SECONDS: f64 = 600.0;

#[derive(Clone, Copy)]
enum Behaviour {
    Prompt,
    Slow,
    Refusing,
    Hanging,
}

pub struct World {
    random: Rng,
    now: Instant,
    settings: Value,
    config: Config,
    process: Process,
    core: Core,
    disk: Arc<MemoryDisk>,
    behaviours: [Behaviour; DEVICES],
    losses: Losses,
    /// The start and the latest moment of a stretch in which the disk did not keep up.
    disk_trouble: Option<(Instant, Instant)>,
    /// When a sync last failed, and how many have.
    failed_sync: (Option<Instant>, usize),
    /// The spool may count samples as lost from now on.
    may_be_damaged: bool,
    starts: HashMap<Arc<str>, Vec<Instant>>,
}

fn endpoints(random: &mut Rng) -> Value {
    let endpoint = |number: usize| json!({ "url": format!("http://d{}/{number}", number % DEVICES), "interval_seconds": 1 + number % 2 });
    (0..random.usize(1..7)).map(endpoint).collect()
}

impl World {
    pub fn new(mut random: Rng, has_large_bodies: bool) -> Self {
        let settings = json!({
            "http_polling.endpoints": endpoints(&mut random),
            "http_polling.max_body_bytes": if has_large_bodies { LARGE_BODY_BYTES } else { 64 },
            "http_polling.rate_limiting.per_endpoint": random.bool(),
            "http_polling.wait_for_core": random.bool(),
            "grpc.max_request_bytes": if has_large_bodies || random.bool() { 4 << 20 } else { 1024 },
            "grpc.timeout_seconds": 10,
            "grpc.acknowledgements": random.u8(..4) > 0,
            "buffer.max_messages": random.choice([1, 10, 300]),
            "backpressure.enabled": random.u8(..4) > 0,
            "spool.mode": random.choice(["always", "always", "always", "on_outage", "on_stop", "never"]),
            "spool.max_bytes": random.choice([None, None, Some(if has_large_bodies { 48 << 20 } else { 40_000 })]),
        });
        trace(at(0.0), format_args!("{settings}"));
        let (config, disk) = (config(settings.clone()), Arc::default());
        let mut core = Core::new(&config.grpc);
        core.has_one_call_per_request = random.u8(..3) == 0;
        Self {
            process: Process::start(&config, &disk, at(0.0)),
            behaviours: [Behaviour::Prompt; DEVICES],
            now: at(0.0),
            losses: Losses::default(),
            disk_trouble: None,
            failed_sync: (None, 0),
            may_be_damaged: false,
            starts: HashMap::new(),
            core,
            random,
            settings,
            config,
            disk,
        }
    }

    pub fn run_with_faults(&mut self, seconds: f64) {
        while self.now < at(seconds) {
            match self.random.u8(..10) {
                0..4 => self.disturb_core(),
                4 | 5 => self.disturb_disk(),
                6 => self.disturb_devices(),
                _ => self.disturb_process(),
            }
            let (core, faults) = (&self.core, self.disk.state().faults);
            let refuses = (&core.refused, core.aborts, &core.size_limit);
            trace(self.now, format_args!("the Core is {:?}, {refuses:?}; {faults:?}", core.state));
            let calm = self.random.f64() * 5.0;
            self.run_for(calm);
        }
    }

    /// The Core keeps its size limit and, where the spool can set them aside, its refused samples.
    pub fn check_nothing_stays_blocked(&mut self) {
        (self.core.state, self.core.seconds_per_request) = (CoreState::Prompt, 0.005);
        (self.behaviours, self.disk.state().faults) =
            ([Behaviour::Prompt; DEVICES], Faults::default());
        if !self.process.pipeline.backlog.writes_ahead() {
            self.core.refused.clear();
        }
        let refused = self.core.refused.clone();
        self.wait_for_arrival(|serial| !refused.contains(serial));
    }

    /// As an operator would, once the Core takes everything.
    pub fn retry_what_is_set_aside(&mut self) {
        (self.core.size_limit, self.core.refused) = (None, Default::default());
        self.run_for(1.0);
        self.disk.put("set-aside/orders", b"retry\n");
        self.wait_for_arrival(|_| true);
    }

    pub fn check_every_endpoint_is_on_its_grid(&mut self) {
        let is_ok = |world: &Self| {
            world
                .process
                .schedule
                .endpoints(world.now)
                .iter()
                .all(|entry| entry.state == EndpointState::Ok)
        };
        self.run_until("an endpoint stays down", is_ok);
        self.run_for(35.0);
        self.starts.clear();
        let skipped = self.process.schedule.skips.counts;
        self.run_for(8.0);

        assert_eq!(self.process.schedule.skips.counts, skipped, "ticks are still skipped");
        let status = self.process.pipeline.status(self.now);
        assert_eq!(self.process.pipeline.delivery.status(self.now).trouble, None);
        assert!(status.overdue < secs(0.1), "samples are overdue");
        assert_eq!((status.spool.error, status.spool.set_aside), (None, 0));
        for endpoint in &self.config.polling.endpoints {
            let mut periods = self.starts[&endpoint.url].windows(2).map(|pair| pair[1] - pair[0]);
            assert!(
                periods.all(|period| period.abs_diff(endpoint.interval) <= secs(0.05)),
                "{}",
                endpoint.url
            );
        }
    }

    pub fn stop_and_check_every_sample_arrived(mut self) {
        assert_eq!(self.stop(), 0, "a healthy stop has lost samples");
        self.end_run(0.0);
        assert_eq!(self.losses.unexplained(&self.core), [0; 0], "samples are missing");
        assert!(
            self.may_be_damaged || self.disk.spool_files().is_empty(),
            "the spool is not empty"
        );
    }

    fn disturb_core(&mut self) {
        let (core, random) = (&mut self.core, &mut self.random);
        let states =
            [CoreState::Away, CoreState::Silent, CoreState::RefusingAll, CoreState::Forgetful];
        match random.u8(..12) {
            0..3 => core.state = random.choice(states).unwrap(),
            3..6 => (core.state, core.seconds_per_request) = (CoreState::Prompt, 0.005),
            6 => core.seconds_per_request = random.f64() * 4.0,
            7 => core.abort(self.now),
            8 => core.send_goaway(self.now),
            9 if self.config.grpc.acknowledgements => core.end(End::Ok, self.now),
            10 => {
                let end =
                    random.choice([End::Refused("too large".into()), End::Failed("reset".into())]);
                core.size_limit =
                    end.map(|end| (self.config.polling.common.max_body_bytes * 2 + 400, end));
            }
            _ => {
                core.aborts = random.bool();
                core.refused.insert(core.samples.len() as u32);
            }
        }
    }

    fn disturb_disk(&mut self) {
        let sound = Faults::default();
        self.disk.state().faults = match self.random.u8(..9) {
            0 => Faults { is_full: true, ..sound },
            1 => Faults { is_read_only: true, ..sound },
            2 => Faults { fails_syncs: true, ..sound },
            3 => Faults { sync_delay: 0.3, ..sound },
            4 => Faults {
                file_delay: self.random.f64() * 2.0,
                sync_delay: self.random.f64() * 7.0,
                ..sound
            },
            _ => sound,
        };
    }

    fn disturb_devices(&mut self) {
        let behaviours = [
            Behaviour::Prompt,
            Behaviour::Prompt,
            Behaviour::Slow,
            Behaviour::Refusing,
            Behaviour::Hanging,
        ];
        self.behaviours[self.random.usize(..DEVICES)] = self.random.choice(behaviours).unwrap();
    }

    fn disturb_process(&mut self) {
        self.note_disk_trouble(false);
        match self.random.u8(..6) {
            0 => {
                // SIGSTOP.
                self.note_disk_trouble(true);
                self.now += secs(self.random.f64() * 4.0);
                return self.note_disk_trouble(true);
            }
            1 => {
                self.settings["http_polling.endpoints"] = endpoints(&mut self.random);
                self.config = config(self.settings.clone());
                self.process.schedule.configure(&self.config.polling, self.now);
                return;
            }
            2 | 3 => {
                let lost = self.stop();
                let may_lose = self.config.spool.mode == SpoolMode::Never || self.may_be_damaged;
                let has_trouble = self.disk_trouble.is_some() || self.failed_sync.0.is_some();
                assert!(lost == 0 || may_lose || has_trouble, "a stop has lost samples");
                self.losses.allow(&self.core, lost, |_| true);
                self.end_run(0.0);
            }
            4 => self.crash(0.25, false),
            _ => self.crash(if self.config.grpc.acknowledgements { 5.0 } else { 15.0 }, true),
        }
        self.process = Process::start(&self.config, &self.disk, self.now);
    }

    fn crash(&mut self, seconds_at_risk: f64, cuts_power: bool) {
        trace(self.now, format_args!("a crash; with a power cut: {cuts_power}"));
        let is_safe = self.config.spool.mode == SpoolMode::Always;
        let since = self.disk_trouble.map_or(self.now, |(start, _)| start) - secs(seconds_at_risk);
        let failed_sync = self.failed_sync.0.filter(|_| cuts_power);
        let at_risk = |fetched| !is_safe || since <= fetched || failed_sync >= Some(fetched);
        self.losses.allow(&self.core, u64::MAX, at_risk);
        // A sample that is set aside on a disk that takes nothing is only in memory.
        let set_aside = self.process.pipeline.backlog.unsynced_set_aside() as u64;
        self.losses.allow(&self.core, set_aside, |_| true);
        self.end_run(2.0);
        if cuts_power {
            self.disk.cut_power(&mut self.random);
            self.may_be_damaged = true;
        }
    }

    /// Allows for what the run has counted as dropped, and for the duplicates of the next.
    fn end_run(&mut self, seconds_sent_again: f64) {
        let pipeline = &self.process.pipeline;
        let in_ring = pipeline.ring.counts().dropped;
        assert!(in_ring == 0 || !self.config.backpressure.enabled, "dropped under backpressure");
        let in_spool = pipeline.status(self.now).samples.dropped - in_ring;
        assert!(in_spool == 0 || self.may_be_damaged, "the spool has counted a loss for no reason");
        self.losses.allow(&self.core, in_ring, |_| true);
        self.core.hang_up(self.now);

        let mut since =
            self.disk_trouble.map_or(self.now, |(start, _)| start) - secs(seconds_sent_again);
        // The ledger has one position, so it does not know what went ahead of a refused sample.
        if pipeline.backlog.has_delivered_out_of_order() || in_spool > 0 {
            since = at(0.0);
        }
        if seconds_sent_again > 0.0 || since < self.now {
            self.core.allow_duplicates(since);
        }
    }

    /// Returns how many samples are lost.
    fn stop(&mut self) -> u64 {
        let began = self.now;
        trace(began, format_args!("a stop"));
        self.process.begin_stop(began);
        loop {
            self.step(self.now + secs(0.05));
            if let Some(lost) = self.process.pipeline.save(self.now) {
                return lost;
            }
            let limit = if self.disk_trouble.is_some() { 300.0 } else { 7.0 };
            assert!(self.now <= began + secs(limit), "a stop that does not end");
        }
    }

    /// Until the samples that were fetched so far and pass `is_awaited` have arrived.
    fn wait_for_arrival(&mut self, is_awaited: impl Fn(&u32) -> bool) {
        let fetched = self.core.samples.len() as u32;
        self.run_until("samples are stuck", |world| {
            let dropped = world.process.pipeline.ring.counts().dropped as usize;
            let missing = world.losses.unexplained(&world.core).into_iter();
            missing.filter(|serial| *serial < fetched && is_awaited(serial)).count() <= dropped
        });
    }

    fn run_until(&mut self, failure: &str, is_done: impl Fn(&Self) -> bool) {
        let deadline = self.now + secs(RECOVERY_SECONDS);
        while !is_done(self) {
            assert!(self.now < deadline, "{failure}: {:?}", self.losses.unexplained(&self.core));
            self.run_for(5.0);
        }
    }

    fn run_for(&mut self, seconds: f64) {
        let until = self.now + secs(seconds);
        while self.now < until {
            self.step(until);
        }
    }

    /// Moves to the next moment at which something happens, and lets every part have its turn.
    fn step(&mut self, latest: Instant) {
        let Self { process, core, random, behaviours, starts, .. } = self;
        let now = process
            .next_time(core)
            .map_or(latest, |next| next.min(latest))
            .max(self.now + secs(0.000_001));
        self.now = now;
        process.run(core, now, |endpoint| {
            starts.entry(endpoint.url.clone()).or_default().push(now);
            let size = random.usize(..=endpoint.max_body_bytes);
            match behaviours[endpoint.device.host[1..].parse::<usize>().unwrap()] {
                Behaviour::Prompt => (random.f64() * 0.01, Some(size)),
                Behaviour::Slow => (random.f64() * 3.0, Some(size)),
                Behaviour::Refusing => (0.001, None),
                Behaviour::Hanging => (30.0, None),
            }
        });
        let ring = process.pipeline.ring.status();
        assert!(ring.waiting_for_room <= DEVICES, "more than one sample per worker waits for room");
        self.note_disk_trouble(false);
    }

    /// Syncs that take 300 ms are no trouble: every promise holds with them.
    fn note_disk_trouble(&mut self, is_frozen: bool) {
        let (faults, failed_syncs) = {
            let disk = self.disk.state();
            (disk.faults, disk.failed_syncs)
        };
        if std::mem::replace(&mut self.failed_sync.1, failed_syncs) < failed_syncs {
            self.failed_sync.0 = Some(self.now);
        }
        self.may_be_damaged |= faults.is_read_only;
        let is_sound = [0.0, 0.3]
            .iter()
            .any(|&sync_delay| faults == Faults { sync_delay, ..Faults::default() });
        if is_frozen || !is_sound || self.process.pipeline.status(self.now).spool.error.is_some() {
            self.disk_trouble =
                Some((self.disk_trouble.map_or(self.now, |(start, _)| start), self.now));
        }
        self.disk_trouble.take_if(|(_, latest)| *latest + secs(8.0) < self.now);
    }
}
