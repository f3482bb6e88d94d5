//! `tls`: which certificate HSP accepts from an HTTPS device.

use std::sync::Arc;

use super::certificates::{self, ALLOWED_FINGERPRINT, Authorities, Fingerprint, HostAuthorities};
use super::reader::{self, Section};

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
            let read = files.entry(file).or_insert_with_key(|file| {
                certificates::read_ca_file(file, &mut findings.hash.borrow_mut())
            });
            read.clone().map_err(|cause| findings.refuse(&section.path_of("ca_file"), cause)).ok()
        });
        match pin.and_then(Fingerprint::parse).map(Trust::Pinned).or(authorities.map(Trust::CaFile))
        {
            None if verify == self.verify => self.clone(),
            trust => Arc::new(Self { verify, trust: trust.unwrap_or_else(|| self.trust.clone()) }),
        }
    }
}
