//! For tests that tell one story in virtual time: a pipeline between a steady stream of samples, a
//! Core and a disk.

use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::core::Core;
use super::disk::MemoryDisk;
use super::pipeline::Pipeline;
use crate::config::Config;
use crate::status::{SampleCounts, SpoolStatus};
use crate::testing::{at, config, seconds_of, secs};

pub struct Bench {
    pub config: Config,
    pub hsp: Pipeline,
    pub core: Core,
    pub disk: Arc<MemoryDisk>,
    pub now: Instant,
    /// Samples that backpressure has kept from being fetched.
    pub skipped: usize,
}

impl Bench {
    pub fn new(settings: Value) -> Self {
        Self::on(Arc::default(), settings)
    }

    pub fn on(disk: Arc<MemoryDisk>, settings: Value) -> Self {
        let config = config(settings);
        let (hsp, core) = (Pipeline::start(&config, &disk, at(0.0)), Core::new(&config.grpc));
        Self { config, hsp, core, disk, now: at(0.0), skipped: 0 }
    }

    /// With the Core away from the start.
    pub fn in_outage(settings: Value) -> Self {
        let mut bench = Self::new(settings);
        bench.core.go_away(bench.now);
        bench
    }

    pub fn seconds(&self) -> f64 {
        seconds_of(self.now)
    }

    pub fn wait(&mut self, seconds: f64) {
        let until = self.now + secs(seconds);
        loop {
            self.hsp.run(&mut self.core, self.now);
            if self.now == until {
                return;
            }
            self.now =
                self.hsp.next_time(&self.core).map_or(until, |next| next.clamp(self.now, until));
        }
    }

    /// Fetches `count` samples of `size` bytes now, each from its own device.
    pub fn fetch(&mut self, count: usize, size: usize) {
        for device in 0..count {
            if self.hsp.ring.is_holding() {
                self.hsp.run(&mut self.core, self.now);
            }
            if self.hsp.ring.is_holding() {
                self.skipped += 1;
            } else {
                self.hsp.ring.push(self.core.serve(&format!("http://d{device}/"), size, self.now));
            }
        }
    }

    /// Fetches `count` samples every 100 ms.
    pub fn poll_for(&mut self, seconds: f64, count: usize, size: usize) {
        for _ in 0..(seconds * 10.0).round() as usize {
            self.fetch(count, size);
            self.wait(0.1);
        }
    }

    /// Returns how many samples are lost.
    pub fn stop(&mut self) -> u64 {
        let began = self.now;
        self.hsp.begin_stop(self.now);
        self.hsp.ring.close();
        loop {
            self.wait(0.01);
            if let Some(lost) = self.hsp.save(self.now) {
                return lost;
            }
            assert!(self.now < began + secs(600.0), "a stop that does not end");
        }
    }

    /// After a stop, or in place of one: `kill -9`.
    pub fn restart(&mut self) {
        self.core.hang_up(self.now);
        self.hsp = Pipeline::start(&self.config, &self.disk, self.now);
    }

    pub fn samples(&self) -> SampleCounts {
        self.hsp.status(self.now).samples
    }

    pub fn spool(&self) -> SpoolStatus {
        self.hsp.status(self.now).spool
    }

    pub fn trouble(&self) -> String {
        self.hsp.delivery.status(self.now).trouble.unwrap_or_default().to_string()
    }

    /// How many lines of the log have these words.
    pub fn logged(&self, words: &str) -> usize {
        self.hsp.log.iter().filter(|line| line.contains(words)).count()
    }

    /// The number of samples in each request, from the request `first` on.
    pub fn request_sizes(&self, first: usize) -> Vec<usize> {
        self.core.requests[first..].iter().map(|request| request.serials.len()).collect()
    }
}
