//! `tls`: which certificate HSP accepts from an HTTPS device.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ring::digest;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::reader::{self, Findings, Section};
use super::{Endpoint, text_file};
use crate::text;

pub const ALLOWED_FINGERPRINT: &str = "64 hex digits, with or without colons";
const MOST_NAMED: usize = 3;

/// Each `ca_file` is read once, however many endpoints name it.
pub type CaFiles = HashMap<PathBuf, Result<Arc<Authorities>, String>>;

#[derive(Clone, Debug, PartialEq)]
pub struct Tls {
    pub verify: bool,
    /// Has no effect without `verify`, but a group or an endpoint can turn that on again.
    pub trust: Trust,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trust {
    Host(Arc<HostAuthorities>),
    CaFile(Arc<Authorities>),
    Pinned(Fingerprint),
}

/// The SHA-256 of a certificate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint([u8; 32]);

#[derive(Debug)]
pub struct Authorities {
    pub roots: RootCertStore,
    pub fingerprints: Vec<Fingerprint>,
    /// Of all the certificates together, so that comparing is quick.
    checksum: Fingerprint,
}

/// Read once per configuration, and only if an endpoint needs them.
#[derive(Debug, Default)]
pub struct HostAuthorities(OnceLock<Authorities>);

impl Default for Tls {
    fn default() -> Self {
        Self { verify: true, trust: Trust::Host(Arc::default()) }
    }
}

impl Tls {
    pub(super) fn pinned(fingerprint: Fingerprint) -> Arc<Self> {
        Arc::new(Self { verify: true, trust: Trust::Pinned(fingerprint) })
    }

    /// The `tls` object in `parent`, on top of these settings.
    pub(super) fn read(self: &Arc<Self>, parent: &mut Section) -> Arc<Self> {
        let (path, findings) = (parent.path_of("tls"), parent.findings);
        let mut section = parent.section("tls");
        let file = section.optional_path("ca_file", &findings.base);
        let allowed = format_args!("{ALLOWED_FINGERPRINT}, or null");
        let pin = section.value("sha256", None, allowed, |value| {
            reader::or_null(value, |value| {
                reader::string(value).filter(|hex| Fingerprint::parse(hex).is_some())
            })
        });
        let has_trust = file.is_some() || pin.is_some();
        let verify = section.flag("verify", self.verify || has_trust);
        if file.is_some() && pin.is_some() || has_trust && !verify {
            findings.refuse(&path, "allowed: one of ca_file, sha256 and \"verify\": false");
        }
        let authorities = file.and_then(|file| {
            let mut files = findings.ca_files.borrow_mut();
            let read = files.entry(file).or_insert_with_key(|file| read_ca_file(file, findings));
            read.clone().map_err(|cause| findings.refuse(&section.path_of("ca_file"), cause)).ok()
        });
        match pin.and_then(Fingerprint::parse).map(Trust::Pinned).or(authorities.map(Trust::CaFile))
        {
            None if verify == self.verify => self.clone(),
            trust => Arc::new(Self { verify, trust: trust.unwrap_or_else(|| self.trust.clone()) }),
        }
    }
}

impl Fingerprint {
    pub fn of(certificate: &[u8]) -> Self {
        Self(digest::digest(&digest::SHA256, certificate).as_ref().try_into().expect("32 bytes"))
    }

    /// Browsers put spaces where OpenSSL puts colons.
    pub(super) fn parse(hex: &str) -> Option<Self> {
        let digits = hex.chars().filter(|c| !": ".contains(*c)).map(|c| c.to_digit(16));
        let digits: [u32; 64] = digits.collect::<Option<Vec<_>>>()?.try_into().ok()?;
        Some(Self(std::array::from_fn(|index| {
            (digits[2 * index] * 16 + digits[2 * index + 1]) as u8
        })))
    }
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl Authorities {
    fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let fingerprints = Vec::from_iter(certificates.iter().map(|der| Fingerprint::of(der)));
        let checksum = Fingerprint::of(&Vec::from_iter(fingerprints.iter().flat_map(|one| one.0)));
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        Self { roots, fingerprints, checksum }
    }
}

impl PartialEq for Authorities {
    fn eq(&self, other: &Self) -> bool {
        self.checksum == other.checksum
    }
}

impl HostAuthorities {
    pub fn get(&self) -> &Authorities {
        self.0.get_or_init(|| Authorities::new(rustls_native_certs::load_native_certs().certs))
    }
}

impl PartialEq for HostAuthorities {
    /// Comparing must not read them.
    fn eq(&self, other: &Self) -> bool {
        self.0.get().zip(other.0.get()).is_none_or(|(one, other)| one == other)
    }
}

fn read_ca_file(file: &Path, findings: &Findings) -> Result<Arc<Authorities>, String> {
    let pem = text_file::decode(file, |_| encoding_rs::UTF_8)?;
    findings.hash.borrow_mut().update(pem.as_bytes());
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let file = file.display();
    match certificates.map(Authorities::new) {
        Ok(found) if found.fingerprints.is_empty() => Err(format!(
            "{file} holds no certificate in PEM form (-----BEGIN CERTIFICATE-----); \
             `openssl x509 -inform der` converts a binary one"
        )),
        Ok(found) if found.roots.len() == found.fingerprints.len() => Ok(found.into()),
        _ => Err(format!("{file} holds a damaged certificate")),
    }
}

/// Also reads the host's certificates if they are needed, so that no poll has to.
pub(super) fn warnings(endpoints: &[Endpoint]) -> Vec<String> {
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
