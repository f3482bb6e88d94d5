//! The list of endpoints, and the devices behind their URLs.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jsonc_parser::ast::Value;
use ureq::http::Uri;

use super::headers::{self, Header};
use super::reader::{self, Findings, SECONDS, Section};
use crate::message::Source;
use crate::text;

const MAX_ENDPOINTS: usize = 50_000;
const MAX_URL_BYTES: usize = 2048;
/// The largest whose Base64 could fit a request.
const MAX_BODY_BYTES: usize = 12_000_000;

/// A host and port, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    pub host: Arc<str>,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// As configured, trimmed.
    pub url: Arc<str>,
    pub source: Source,
    pub uri: Uri,
    pub device: Device,
    /// With the rate limit applied.
    pub interval: Duration,
    pub timeout: Duration,
    pub keep_alive: bool,
    pub max_body_bytes: usize,
    common_headers: Arc<[Header]>,
    own_headers: Box<[Header]>,
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

impl Endpoint {
    /// An endpoint with the default settings.
    pub fn new(url: &str) -> Result<Self, &'static str> {
        let url = url.trim();
        let (uri, device) = parse_url(url)?;
        Ok(Self {
            url: url.into(),
            source: Source::new(url),
            uri,
            device,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(30),
            keep_alive: true,
            max_body_bytes: 1 << 20,
            common_headers: Arc::default(),
            own_headers: Box::default(),
        })
    }

    /// Another URL with this endpoint's settings.
    pub fn with_url(&self, url: &str) -> Result<Self, &'static str> {
        let Self { url, source, uri, device, .. } = Self::new(url)?;
        Ok(Self { url, source, uri, device, ..self.clone() })
    }

    /// The common headers, then its own, which replace common ones of the same name.
    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        let replaced = |common: &Header| self.own_headers.iter().any(|own| own.is(&common.name));
        self.common_headers.iter().filter(move |common| !replaced(common)).chain(&self.own_headers)
    }

    /// What is the same for two spellings of one URL.
    pub fn identity(&self) -> String {
        format!("{}{}?{}", self.device, self.uri.path(), self.uri.query().unwrap_or_default())
    }

    /// Reads the keys that stand both in `http_polling` and in an endpoint's own object.
    fn read_settings(&mut self, section: &mut Section) {
        self.interval = section.seconds("interval_seconds", self.interval.as_secs_f64(), SECONDS);
        self.timeout = section.seconds("timeout_seconds", self.timeout.as_secs_f64(), SECONDS);
        self.keep_alive = section.flag("keep_alive", self.keep_alive);
    }
}

fn parse_url(url: &str) -> Result<(Uri, Device), &'static str> {
    let rest = match url.split_at_checked("http://".len()) {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http://") => rest,
        _ => return Err("allowed: a URL that starts with http://"),
    };
    if url.len() > MAX_URL_BYTES {
        return Err("allowed: a URL of at most 2048 bytes");
    }
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    if authority.contains('@') {
        return Err("HSP uses no HTTP authentication; remove the user and password");
    }
    if !url.chars().all(|c| c.is_ascii_graphic()) {
        return Err("allowed: one URL in ASCII with no spaces; write other characters as %XX");
    }
    let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
        Some((host, port)) => (host, port.parse().ok().filter(|_| !port.starts_with('+'))),
        None => (authority, Some(80)),
    };
    let port = port.filter(|port| *port > 0).ok_or("bad port; allowed: 1 to 65535")?;
    let host = canonical_host(host)
        .ok_or("bad host; allowed: a name, or an IP address with no leading zeros")?;
    let uri = url.parse().map_err(|_| "not a valid URL; write special characters as %XX")?;
    Ok((uri, Device { host: host.into(), port }))
}

pub(super) fn canonical_host(host: &str) -> Option<String> {
    if let Some(bracketed) = host.strip_prefix('[') {
        let address: Ipv6Addr = bracketed.strip_suffix(']')?.parse().ok()?;
        return Some(address.to_canonical().to_string());
    }
    if let Ok(address) = host.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let name = host.to_ascii_lowercase();
    let mut labels = name.strip_suffix('.').unwrap_or(&name).split('.');
    let is_label = |label: &str| {
        !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
    };
    // The resolver would read 192.168.0.010 as octal and 10.1 as 10.0.0.1: another device.
    let is_number =
        |label: &str| label.starts_with("0x") || label.chars().all(|c| c.is_ascii_digit());
    (labels.clone().all(is_label) && !labels.all(is_number)).then_some(name)
}

/// The settings that every endpoint starts from, with a URL that stands for none.
pub(super) fn read_common(section: &mut Section) -> Endpoint {
    let mut common = Endpoint::new("http://localhost/").expect("a valid URL");
    common.read_settings(section);
    common.max_body_bytes =
        section.whole("max_body_bytes", common.max_body_bytes, 1..=MAX_BODY_BYTES);
    common.common_headers = headers::read(section).into();
    common
}

/// Reads `endpoints` and `endpoints_file`.
pub(super) fn read_all(section: &mut Section, common: &Endpoint, base: &Path) -> Vec<Endpoint> {
    let findings = section.findings;
    let mut list =
        List { common, findings, endpoints: Vec::new(), first_seen: HashMap::new(), entries: 0 };
    let path = section.path_of("endpoints");
    match section.raw("endpoints") {
        Some(Value::Array(array)) => list.add_array(&path, &array.elements),
        Some(other) => {
            list.entries += 1;
            findings
                .refuse(&path, format_args!("found {}; allowed: an array", reader::show(other)));
        }
        None => {}
    }
    if let Some(file) = section.optional_path("endpoints_file", base) {
        list.add_file(&section.path_of("endpoints_file"), &file);
    }
    if !(1..=MAX_ENDPOINTS).contains(&list.entries) {
        let found = text::count(list.entries, "endpoint");
        findings.refuse(
            &path,
            format_args!("found {found}; allowed: 1 to {MAX_ENDPOINTS}, endpoints_file included"),
        );
    }
    list.endpoints
}

struct List<'a> {
    common: &'a Endpoint,
    findings: &'a Findings,
    endpoints: Vec<Endpoint>,
    /// The path of the entry that first named each URL.
    first_seen: HashMap<String, String>,
    /// Good and bad. Past the limit they are only counted.
    entries: usize,
}

impl<'a> List<'a> {
    fn add_array(&mut self, path: &str, entries: &'a [Value<'a>]) {
        self.entries += entries.len();
        for (index, entry) in entries.iter().enumerate().take(MAX_ENDPOINTS) {
            let path = format!("{path}[{index}]");
            match entry {
                Value::StringLit(url) => self.add(path, &url.value, self.common),
                Value::Object(_) => self.add_object(path, entry),
                other => {
                    let found = reader::show(other);
                    self.findings.refuse(
                        &path,
                        format_args!("found {found}; allowed: a URL, or an object with \"url\""),
                    );
                }
            }
        }
    }

    fn add_object(&mut self, path: String, entry: &'a Value<'a>) {
        let mut section = Section::new(path.clone(), Some(entry), self.findings);
        let mut own = self.common.clone();
        own.read_settings(&mut section);
        own.own_headers = headers::read(&mut section).into();
        match section.raw("url").and_then(reader::string) {
            Some(url) => self.add(path, url, &own),
            None => {
                self.findings.refuse(&section.path_of("url"), "missing; allowed: a URL in quotes")
            }
        }
    }

    fn add_file(&mut self, path: &str, file: &Path) {
        let text = match super::read_text(file) {
            Ok(text) => text.replace("\r\n", "\n"),
            Err(cause) => {
                self.entries += 1;
                return self.findings.refuse(path, cause);
            }
        };
        self.findings.hash.borrow_mut().update(text.as_bytes());
        let name = format!("{path} {}", file.file_name().unwrap_or_default().display());
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            // No URL holds a space, so what follows " #" is a comment too.
            let url = match line.trim().split_once(char::is_whitespace) {
                Some((url, rest)) if rest.trim_start().starts_with('#') => url,
                _ => line.trim(),
            };
            if url.is_empty() || url.starts_with('#') {
                continue;
            }
            self.entries += 1;
            if self.entries <= MAX_ENDPOINTS {
                self.add(format!("{name}, line {}", index + 1), url, self.common);
            }
        }
    }

    fn add(&mut self, path: String, url: &str, settings: &Endpoint) {
        let refuse = |problem: &str| {
            self.findings
                .refuse(&path, format_args!("found \"{}\"; {problem}", text::excerpt(url.trim())));
        };
        let Ok(endpoint) = settings.with_url(url).map_err(refuse) else { return };
        match self.first_seen.entry(endpoint.identity()) {
            Entry::Occupied(first) => refuse(&format!("the same URL as {}; keep one", first.get())),
            Entry::Vacant(unseen) => {
                unseen.insert(path);
                self.endpoints.push(endpoint);
            }
        }
    }
}
