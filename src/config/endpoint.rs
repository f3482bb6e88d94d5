//! An endpoint, its settings, and the device behind its URL.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use ureq::http::Uri;
use ureq::http::uri::Scheme;

use super::headers::{self, Header};
use super::reader::{self, SECONDS, Section};
use super::tls::Tls;
use crate::message::Source;
use crate::text;

const MAX_URL_BYTES: usize = 2048;
/// The largest whose Base64 could fit a request.
const MAX_BODY_BYTES: usize = 12_000_000;

/// A host and port, in one spelling.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Device {
    /// A link-local IPv6 address has its zone after a `%`.
    pub host: Arc<str>,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// As configured, trimmed, and with the default path if it had none.
    pub url: Arc<str>,
    pub name: Option<Arc<str>>,
    pub group: Option<Arc<str>>,
    pub enabled: bool,
    pub source: Source,
    pub uri: Uri,
    pub device: Device,
    /// With the rate limit applied.
    pub interval: Duration,
    pub timeout: Duration,
    pub keep_alive: bool,
    pub max_body_bytes: usize,
    /// Used only if the URL starts with `https://`.
    pub tls: Arc<Tls>,
    default_path: Option<Arc<str>>,
    /// The common ones, with those of its group.
    shared_headers: Arc<[Header]>,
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
            name: None,
            group: None,
            enabled: true,
            source: Source::new(url),
            uri,
            device,
            interval: Duration::from_secs(1),
            timeout: Duration::from_secs(30),
            keep_alive: true,
            max_body_bytes: 1 << 20,
            tls: Arc::default(),
            default_path: None,
            shared_headers: Arc::default(),
            own_headers: Box::default(),
        })
    }

    /// Another URL with this endpoint's settings.
    pub fn with_url(&self, url: &str) -> Result<Self, &'static str> {
        let url = url.trim();
        let has_only_a_host =
            url.split_once("://").is_some_and(|url| !url.1.contains(['/', '?', '#']));
        let path = self.default_path.as_deref().filter(|_| has_only_a_host).unwrap_or_default();
        let Self { url, source, uri, device, .. } = Self::new(&format!("{url}{path}"))?;
        Ok(Self { url, source, uri, device, ..self.clone() })
    }

    pub fn is_https(&self) -> bool {
        self.uri.scheme() == Some(&Scheme::HTTPS)
    }

    /// Its name, group and URL, for people.
    pub fn title(&self) -> String {
        text::titled(self.name.as_deref(), self.group.as_deref(), &self.url)
    }

    /// The shared headers, then its own, which replace shared ones of the same name.
    pub fn headers(&self) -> impl Iterator<Item = &Header> {
        let replaced = |shared: &Header| self.own_headers.iter().any(|own| own.is(&shared.name));
        self.shared_headers.iter().filter(move |shared| !replaced(shared)).chain(&self.own_headers)
    }

    /// What is the same for two spellings of one URL.
    pub fn identity(&self) -> String {
        let scheme = if self.is_https() { "https" } else { "http" };
        format!(
            "{scheme}://{}{}?{}",
            self.device,
            self.uri.path(),
            self.uri.query().unwrap_or_default()
        )
    }

    /// Whether `other` is polled in the same way, whatever its name, group and URL.
    pub(super) fn has_settings_of(&self, other: &Self) -> bool {
        let Self { url, name, group, source, uri, default_path, .. } = self.clone();
        *self == Self { url, name, group, source, uri, default_path, ..other.clone() }
    }

    pub(super) fn has_default_path(&self) -> bool {
        self.default_path.is_some()
    }

    /// `diag.bin` becomes `/diag.bin`.
    pub(super) fn absolute_path(path: &str) -> String {
        if path.starts_with('/') { path.to_owned() } else { format!("/{path}") }
    }

    /// Reads the keys that `http_polling`, a group and an endpoint all have, each on top of the
    /// one before. A new setting of an endpoint gets its line here.
    fn read_settings(&mut self, section: &mut Section) {
        self.interval = section.seconds("interval_seconds", self.interval.as_secs_f64(), SECONDS);
        self.timeout = section.seconds("timeout_seconds", self.timeout.as_secs_f64(), SECONDS);
        self.keep_alive = section.flag("keep_alive", self.keep_alive);
        self.own_headers = headers::read(section).into();
        self.tls = self.tls.read(section);
    }

    /// Reads the settings of a group or of one endpoint.
    pub(super) fn read_overrides(&mut self, section: &mut Section) {
        self.read_settings(section);
        self.enabled = section.flag("enabled", self.enabled);
    }

    /// The settings of the group in `section`, on top of these.
    pub(super) fn for_group(&self, section: &mut Section) -> Self {
        let mut group = self.clone();
        group.read_overrides(section);
        group.into_template(section)
    }

    /// Makes these the settings that many endpoints start from.
    fn into_template(mut self, section: &mut Section) -> Self {
        let is_valid = |path: &String| Self::new(&format!("http://localhost{path}")).is_ok();
        let allowed = "a URL's path, in ASCII with no spaces, or null";
        self.default_path = section.value("path", self.default_path.clone(), allowed, |value| {
            reader::or_null(value, |value| {
                let path = reader::string(value)
                    .filter(|path| !path.contains("://") || path.contains('?'))?;
                Some(Self::absolute_path(path)).filter(is_valid).map(Into::into)
            })
        });
        if !self.own_headers.is_empty() {
            self.shared_headers = self.headers().cloned().collect();
            self.own_headers = Box::default();
        }
        self
    }
}

fn parse_url(url: &str) -> Result<(Uri, Device), &'static str> {
    let (default_port, rest) = match url.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => (80, rest),
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => (443, rest),
        _ => return Err("allowed: a URL that starts with http:// or https://"),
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
        None => (authority, Some(default_port)),
    };
    let port = port.filter(|port| *port > 0).ok_or("bad port; allowed: 1 to 65535")?;
    // The zone means something only on this host, so the request leaves it out.
    let zone =
        host.strip_suffix(']').and_then(|host| Some(&host[host.find('%')?..])).unwrap_or_default();
    let mut host = canonical_host(&host.replacen(zone, "", 1))
        .ok_or("bad host; allowed: a name, or an IP address with no leading zeros")?;
    if !zone.is_empty() {
        host = with_zone(&host, zone).ok_or(
            "bad zone; allowed: a link-local address and its interface, as in [fe80::1%25eth0]",
        )?;
    }
    let uri = url.replacen(zone, "", 1).parse();
    let uri = uri.map_err(|_| "not a valid URL; write special characters as %XX")?;
    Ok((uri, Device { host: host.into(), port }))
}

/// `zone` is `%25eth0` as in a URL, or `%eth0` as in other tools.
fn with_zone(address: &str, zone: &str) -> Option<String> {
    let name = zone.strip_prefix("%25").filter(|name| !name.is_empty()).unwrap_or(&zone[1..]);
    let is_name =
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_link_local = address.parse::<Ipv6Addr>().ok()?.is_unicast_link_local();
    (is_name && is_link_local).then(|| format!("{address}%{name}"))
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
    common.into_template(section)
}
