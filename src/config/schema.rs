//! Every key, with its default and its limits.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jsonc_parser::ast::Value;
use log::LevelFilter;

use super::Config;
use super::endpoint::{self, Device, Endpoint};
use super::reader::{self, Findings, Section};
use crate::proto::{self, Envelope};
use crate::text;

/// From a millisecond to a day.
pub(super) const SECONDS: RangeInclusive<f64> = 0.001..=86_400.0;
const MAX_DEFAULT_WORKERS: usize = 4096;
const WORKERS: RangeInclusive<usize> = 1..=10_000;

#[derive(Clone, Debug)]
pub struct Grpc {
    pub server: Device,
    pub method: String,
    pub receiver_id: i32,
    pub acknowledgements: bool,
    pub accepted_codes: Vec<i32>,
    pub timeout: Duration,
    pub reconnect_delay: Duration,
    pub max_request_bytes: usize,
    pub max_batch_delay: Duration,
}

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

#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// The least time between requests. Zero if the limit is off.
    pub period: Duration,
    pub per_endpoint: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Backpressure {
    pub enabled: bool,
    pub threshold_percent: usize,
}

#[derive(Clone, Debug)]
pub struct Spool {
    pub mode: SpoolMode,
    pub directory: PathBuf,
    pub max_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpoolMode {
    OnStop,
    OnOutage,
    Never,
}

#[derive(Clone, Copy, Debug)]
pub struct Health {
    pub address: SocketAddr,
    pub max_failed_percent: f64,
}

#[derive(Clone, Debug)]
pub struct Logging {
    pub directory: PathBuf,
    pub level: LevelFilter,
}

impl RateLimit {
    /// The least time between two requests to one device.
    pub fn device_spacing(self) -> Duration {
        if self.per_endpoint { Duration::ZERO } else { self.period }
    }
}

impl Polling {
    /// "3 endpoints on 2 devices".
    pub fn describe(&self) -> String {
        format!(
            "{} on {}",
            text::count(self.endpoints.len(), "endpoint"),
            text::count(self.devices, "device")
        )
    }

    /// One worker a device, so that no device can wait for another.
    pub fn pool_size(&self) -> usize {
        self.pool_size_for(self.devices)
    }

    /// The most polls that can be under way together.
    pub fn most_busy_workers(&self) -> usize {
        self.pool_size().min(self.devices)
    }

    pub fn pool_size_for(&self, devices: usize) -> usize {
        self.workers.unwrap_or(devices.min(MAX_DEFAULT_WORKERS))
    }

    pub fn polls_per_second(&self) -> f64 {
        self.endpoints.iter().map(|endpoint| 1.0 / endpoint.interval.as_secs_f64()).sum()
    }
}

pub(super) fn read<'a>(root: Option<&'a Value<'a>>, path: &Path, findings: &'a Findings) -> Config {
    let base = path.parent().unwrap_or(path);
    let mut root = Section::new(String::new(), root, findings);
    let mut warnings = Vec::new();
    let grpc = grpc(root.section("grpc"));
    let polling = polling(root.section("http_polling"), base, &mut warnings);
    check_messages_fit(&polling, &grpc, findings);
    Config {
        path: path.to_owned(),
        grpc,
        polling,
        ring_capacity: ring_capacity(root.section("buffer")),
        backpressure: backpressure(root.section("backpressure")),
        spool: spool(root.section("spool"), base),
        health: health(root.section("health")),
        logging: logging(root.section("logging"), base),
        warnings,
        idle_keys: findings.idle_keys.take(),
        hash: format!("{:08x}", findings.hash.take().finalize()),
        settings: findings.settings.take(),
    }
}

fn grpc(mut section: Section) -> Grpc {
    let host = section.value(
        "server_address",
        Ipv4Addr::LOCALHOST.to_string(),
        "a host name or IP address, with no scheme or port",
        |value| endpoint::canonical_host(reader::string(value)?),
    );
    let port = section.whole("server_port", 50_051, 1..=u16::MAX);
    let method = section.value(
        "method",
        proto::DEFAULT_METHOD,
        "a string of the form /package.Service/Method",
        |value| reader::string(value).filter(|method| is_method(method)),
    );
    let any_code = i32::MIN..=i32::MAX;
    Grpc {
        server: Device { host: host.into(), port },
        method: method.to_owned(),
        receiver_id: section.whole("receiver_id", 99, any_code.clone()),
        acknowledgements: section.flag("acknowledgements", true),
        accepted_codes: section.value(
            "accepted_codes",
            vec![0],
            "one or more whole numbers in [ ]",
            |value| {
                let codes = &value.as_array().filter(|codes| !codes.elements.is_empty())?.elements;
                codes.iter().map(|code| reader::whole(code, &any_code)).collect()
            },
        ),
        timeout: section.seconds("timeout_seconds", 30.0, SECONDS),
        reconnect_delay: section.seconds("reconnect_delay_seconds", 5.0, SECONDS),
        max_request_bytes: section.whole("max_request_bytes", 4 << 20, 1024..=proto::WINDOW_BYTES),
        max_batch_delay: section.seconds("max_batch_delay_seconds", 1.0, SECONDS),
    }
}

fn is_method(method: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
    };
    let names = method.strip_prefix('/').and_then(|names| names.split_once('/'));
    names.is_some_and(|(service, method)| is_name(service) && is_name(method))
}

fn polling(mut section: Section, base: &Path, warnings: &mut Vec<String>) -> Polling {
    let rate_limit = rate_limit(section.section("rate_limiting"));
    let common = endpoint::read_common(&mut section);
    let mut endpoints = endpoint::read_all(&mut section, &common, base);
    let devices = super::rate::apply(&mut endpoints, rate_limit, warnings);
    let mut endpoints: Vec<_> = endpoints.into_iter().map(Arc::new).collect();
    // `collect` has kept the allocation that the endpoints themselves were in.
    endpoints.shrink_to_fit();
    let strategies =
        [("linear", BackoffStrategy::Linear), ("exponential", BackoffStrategy::Exponential)];
    let mut delay = |key: &'static str, default: f64| {
        let given = section.seconds(key, default, SECONDS);
        if given < rate_limit.period {
            warnings.push(lengthened(&section.path_of(key), given, rate_limit.period));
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
    let allowed = format!("a whole number from {} to {}, or null", WORKERS.start(), WORKERS.end());
    let workers = section.value("workers", None, allowed, |value| {
        reader::or_null(value, |value| reader::whole(value, &WORKERS))
    });
    section.idle("adapter");
    Polling { endpoints, common, devices, retries, rate_limit, workers }
}

pub(super) fn lengthened(what: &str, from: Duration, to: Duration) -> String {
    format!(
        "the rate limit lengthens {what} from {} to {}; \
         see http_polling.rate_limiting.requests_per_second",
        text::duration(from),
        text::duration(to),
    )
}

fn rate_limit(mut section: Section) -> RateLimit {
    let enabled = section.flag("enabled", true);
    let per_second = section.number("requests_per_second", 1.0, 0.0001..=10_000.0);
    RateLimit {
        period: if enabled { Duration::from_secs_f64(1.0 / per_second) } else { Duration::ZERO },
        per_endpoint: section.flag("per_endpoint", true),
    }
}

fn check_messages_fit(polling: &Polling, grpc: &Grpc, findings: &Findings) {
    let largest = |endpoint: &Endpoint| endpoint.source.message_len(endpoint.max_body_bytes);
    let Some(endpoint) = polling.endpoints.iter().max_by_key(|endpoint| largest(endpoint)) else {
        return;
    };
    let needed = Envelope::new(grpc.receiver_id).request_len(largest(endpoint) + "[]".len());
    if needed > grpc.max_request_bytes {
        let problem = format!(
            "found {}, which makes a request of {needed} bytes; \
             allowed: a body whose message fits grpc.max_request_bytes ({})",
            endpoint.max_body_bytes, grpc.max_request_bytes,
        );
        findings.refuse("http_polling.max_body_bytes", problem);
    }
}

fn ring_capacity(mut section: Section) -> usize {
    section.idle("configurable");
    section.whole("max_messages", 300, 1..=1_000_000)
}

fn backpressure(mut section: Section) -> Backpressure {
    section.idle("check_interval_ms");
    Backpressure {
        enabled: section.flag("enabled", true),
        threshold_percent: section.whole("buffer_threshold_percent", 80, 1..=100),
    }
}

fn spool(mut section: Section, base: &Path) -> Spool {
    let modes = [
        ("on_stop", SpoolMode::OnStop),
        ("on_outage", SpoolMode::OnOutage),
        ("never", SpoolMode::Never),
    ];
    // systemd joins several with colons. Joined to `base`, none leaves it as it is.
    let state = std::env::var_os("STATE_DIRECTORY").unwrap_or_default();
    let state = std::env::split_paths(&state).next().unwrap_or_default();
    Spool {
        mode: section.choice("mode", &modes),
        directory: section
            .optional_path("directory", base)
            .unwrap_or_else(|| base.join(state).join("hsp-spool")),
        max_bytes: section.whole("max_bytes", 1 << 30, 1024..=1 << 40),
    }
}

/// An IP address or `localhost`, and a port.
pub fn listen_address(text: &str) -> Option<SocketAddr> {
    text.replacen("localhost:", "127.0.0.1:", 1).parse().ok()
}

fn health(mut section: Section) -> Health {
    let default = SocketAddr::from((Ipv4Addr::LOCALHOST, 8080));
    let parse = |value: &Value| listen_address(reader::string(value)?);
    Health {
        address: section.value("address", default, "an IP address or localhost, and a port", parse),
        max_failed_percent: section.number("max_failed_percent", 10.0, 0.0..=100.0),
    }
}

fn logging(mut section: Section, base: &Path) -> Logging {
    let levels = [
        ("info", LevelFilter::Info),
        ("warn", LevelFilter::Warn),
        ("error", LevelFilter::Error),
        ("debug", LevelFilter::Debug),
    ];
    Logging {
        directory: section.optional_path("directory", base).unwrap_or_else(std::env::temp_dir),
        level: section.choice("level", &levels),
    }
}
