//! Certificates that HSP trusts: by their fingerprint, from a file, or from the host.

use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ring::digest;
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::text_file;

pub const ALLOWED_FINGERPRINT: &str = "64 hex digits, with or without colons";

/// Each `ca_file` is read once, however many endpoints name it.
pub type CaFiles = HashMap<PathBuf, Result<Arc<Authorities>, String>>;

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

/// Adds the file's text to the configuration's `hash`.
pub(super) fn read_ca_file(
    file: &Path,
    hash: &mut crc32fast::Hasher,
) -> Result<Arc<Authorities>, String> {
    let pem = text_file::decode(file, |_| encoding_rs::UTF_8)?;
    hash.update(pem.as_bytes());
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
