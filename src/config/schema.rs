//! The sections of the file, and the keys of the small ones.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use jsonc_parser::ast::Value;
use log::LevelFilter;

use super::reader::{self, Findings, Section};
use super::{Config, Endpoint, Grpc, Polling, grpc, polling, spool};

#[derive(Clone, Copy, Debug)]
pub struct Backpressure {
    pub enabled: bool,
    pub threshold_percent: usize,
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

pub(super) fn read<'a>(root: Option<&'a Value<'a>>, path: &Path, findings: &'a Findings) -> Config {
    let base = path.parent().unwrap_or(path);
    let mut root = Section::new(String::new(), root, findings);
    let mut warnings = Vec::new();
    let grpc = grpc::read(root.section("grpc"), base);
    let polling = polling::read(root.section("http_polling"), base, &mut warnings);
    check_messages_fit(&polling, &grpc, findings);
    Config {
        path: path.to_owned(),
        grpc,
        polling,
        ring_capacity: ring_capacity(root.section("buffer")),
        backpressure: backpressure(root.section("backpressure")),
        spool: spool::read(root.section("spool"), base),
        health: health(root.section("health")),
        logging: logging(root.section("logging"), base),
        warnings,
        notes: findings.notes.take(),
        hash: format!("{:08x}", findings.hash.take().finalize()),
        settings: findings.settings.take(),
    }
}

fn check_messages_fit(polling: &Polling, grpc: &Grpc, findings: &Findings) {
    let largest = |endpoint: &Endpoint| endpoint.source.message_len(endpoint.max_body_bytes);
    let Some(endpoint) = polling.endpoints.iter().max_by_key(|endpoint| largest(endpoint)) else {
        return;
    };
    let needed = grpc.envelope().request_len(largest(endpoint) + "[]".len());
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
