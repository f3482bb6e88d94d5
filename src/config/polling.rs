//! The `http_polling` section.

use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::endpoint::{self, Endpoint};
use super::inventory;
use super::rate::{self, RateLimit};
use super::reader::{SECONDS, Section};
use super::tls::Trust;
use crate::text;

const MOST_NAMED: usize = 3;
const WORKERS: RangeInclusive<usize> = 1..=10_000;

#[derive(Clone, Debug)]
pub struct Polling {
    pub endpoints: Vec<Arc<Endpoint>>,
    /// The settings of an endpoint that has none of its own.
    pub common: Endpoint,
    pub devices: usize,
    pub retries: Retries,
    pub rate_limit: RateLimit,
    /// The size of the pool, if the file sets it.
    pub workers: Option<usize>,
    pub wait_for_core: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Retries {
    pub max: u32,
    pub delay: Duration,
    pub backoff: BackoffStrategy,
    pub backoff_step: Duration,
    pub backoff_max: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BackoffStrategy {
    Linear,
    Exponential,
}

impl Polling {
    /// "3 endpoints on 2 devices", or "3 endpoints (1 paused) on 2 devices".
    pub fn describe(&self) -> String {
        let paused = match self.endpoints.iter().filter(|endpoint| !endpoint.enabled).count() {
            0 => String::new(),
            paused => format!(" ({paused} paused)"),
        };
        let endpoints = text::count(self.endpoints.len(), "endpoint");
        format!("{endpoints}{paused} on {}", text::count(self.devices, "device"))
    }

    /// One worker per device, so that no device can wait for another.
    pub fn pool_size(&self) -> usize {
        self.pool_size_for(self.devices)
    }

    /// The most polls that can be under way together.
    pub fn most_busy_workers(&self) -> usize {
        self.pool_size().min(self.devices)
    }

    pub fn pool_size_for(&self, devices: usize) -> usize {
        self.workers.unwrap_or(devices.min(*WORKERS.end()))
    }

    /// With the paused endpoints, so that it is never zero and a pause changes no schedule.
    pub fn polls_per_second(&self) -> f64 {
        self.endpoints.iter().map(|endpoint| 1.0 / endpoint.interval.as_secs_f64()).sum()
    }
}

pub(super) fn read(mut section: Section, base: &Path, warnings: &mut Vec<String>) -> Polling {
    let rate_limit = rate::read(section.section("rate_limiting"));
    let common = endpoint::read_common(&mut section);
    let mut endpoints = inventory::read(&mut section, &common, base, warnings);
    warnings.extend(tls_warnings(&endpoints));
    let devices = rate::apply(&mut endpoints, rate_limit, warnings);
    let mut endpoints: Vec<_> = endpoints.into_iter().map(Arc::new).collect();
    // `collect` has kept the allocation that the endpoints themselves were in.
    endpoints.shrink_to_fit();
    let strategies =
        [("linear", BackoffStrategy::Linear), ("exponential", BackoffStrategy::Exponential)];
    let mut delay = |key: &'static str, default: f64| {
        let given = section.seconds(key, default, SECONDS);
        if given < rate_limit.period {
            warnings.push(rate::lengthened(&section.path_of(key), given, rate_limit.period));
        }
        given.max(rate_limit.period)
    };
    let retries = Retries {
        delay: delay("retry_delay_seconds", 5.0),
        backoff_step: delay("backoff_step_seconds", 5.0),
        backoff_max: delay("backoff_max_seconds", 300.0),
        max: section.whole("max_retries", 3, 0..=100),
        backoff: section.choice("backoff_strategy", &strategies),
    };
    let workers = section.whole_or_null("workers", WORKERS);
    let wait_for_core = section.flag("wait_for_core", true);
    section.idle("adapter");
    Polling { endpoints, common, devices, retries, rate_limit, workers, wait_for_core }
}

/// Also reads the host's certificates if they are needed, so that no poll has to.
fn tls_warnings(endpoints: &[Endpoint]) -> Vec<String> {
    let warn = |applies: fn(&Endpoint) -> bool, words: &str| {
        let found = Vec::from_iter(endpoints.iter().filter(|endpoint| applies(endpoint)));
        let named = text::first_few(found.iter().map(|endpoint| endpoint.title()), MOST_NAMED);
        (!found.is_empty()).then(|| format!("{words}: {named}"))
    };
    let warnings = [
        warn(
            |endpoint| !endpoint.tls.verify,
            "tls.verify is false, so any certificate is accepted; `hsp probe` shows the \
             fingerprint to use as tls.sha256 instead",
        ),
        warn(
            |endpoint| !endpoint.is_https() && matches!(endpoint.tls.trust, Trust::Pinned(_)),
            "tls.sha256 has no effect on a URL that starts with http://",
        ),
        warn(
            |endpoint| match &endpoint.tls.trust {
                Trust::Host(host) if endpoint.is_https() && endpoint.tls.verify => {
                    host.get().roots.is_empty()
                }
                _ => false,
            },
            "this host has no CA certificates; install them, or set tls.ca_file or tls.sha256 for",
        ),
    ];
    warnings.into_iter().flatten().collect()
}
