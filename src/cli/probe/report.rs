//! What `hsp probe` prints about the devices.

use std::sync::Arc;
use std::time::Duration;

use crate::cli::Listing;
use crate::cli::terminal::{Page, Tone};
use crate::config::{Endpoint, Fingerprint};
use crate::device::Attempt;
use crate::status::Failure;
use crate::text;

/// Up to this many successes get a line each.
const MOST_LISTED: usize = 20;
/// The endpoints that are named under a note.
const MOST_NAMED: usize = 3;

/// An attempt without its body.
pub struct Probe {
    pub endpoint: Arc<Endpoint>,
    pub size: Result<usize, Failure>,
    status: u16,
    oddities: Vec<&'static str>,
    certificate: Option<Fingerprint>,
    took: Duration,
}

impl Probe {
    pub fn new(endpoint: Arc<Endpoint>, attempt: Attempt, took: Duration) -> Self {
        let Attempt { body, status, oddities, certificate } = attempt;
        let (size, status) = (body.map(|body| body.len()), status.unwrap_or_default());
        Self { endpoint, size, status, oddities, certificate, took }
    }

    /// With the fingerprint, which is what an operator needs to accept a refused certificate.
    fn title(&self) -> String {
        let fingerprint = self.certificate.map(|fingerprint| format!("  sha256 {fingerprint}"));
        self.endpoint.title() + &fingerprint.unwrap_or_default()
    }

    fn millis(&self) -> f64 {
        self.took.as_secs_f64() * 1000.0
    }
}

pub fn describe(probes: &[Probe], listing: Listing, page: &mut Page) {
    let good =
        Vec::from_iter(probes.iter().filter_map(|probe| Some((probe, *probe.size.as_ref().ok()?))));
    if listing.all || good.len() <= MOST_LISTED {
        for (probe, size) in &good {
            let figures =
                format!("{:5}  {size:7} bytes  {:6.1} ms  ", probe.status, probe.millis());
            page.marked(Tone::Good, &figures, &probe.title());
            probe.oddities.iter().for_each(|oddity| page.detail(&format!("note: {oddity}")));
        }
    } else {
        summarise(&good, page);
    }
    let failures =
        probes.iter().filter_map(|probe| Some((&*probe.size.as_ref().err()?.cause, probe.title())));
    page.failures(failures, listing.all);
    if probes.len() > 1 {
        let counts = format!("{} answered, {} failed", good.len(), probes.len() - good.len());
        page.blank();
        page.marked(Tone::Plain, "Endpoints: ", &counts);
    }
}

fn summarise(good: &[(&Probe, usize)], page: &mut Page) {
    let bytes = text::size(good.iter().map(|(_, size)| *size as u64).sum());
    page.marked(
        Tone::Good,
        &format!("{:5}  ", good.len()),
        &format!("answered, with {bytes} together"),
    );
    if let Some((slowest, _)) = good.iter().max_by_key(|(probe, _)| probe.took) {
        page.detail(&format!("slowest: {} ({:.1} ms)", slowest.endpoint.title(), slowest.millis()));
    }
    if good.iter().any(|(probe, _)| probe.certificate.is_some()) {
        page.detail("--all shows the fingerprint of each certificate.");
    }
    let notes =
        good.iter().flat_map(|(probe, _)| probe.oddities.iter().map(move |note| (*note, probe)));
    for (note, probes) in text::by_cause(notes) {
        page.marked(Tone::Warning, &format!("{:5}  ", probes.len()), &format!("note: {note}"));
        page.detail(&text::first_few(
            probes.iter().map(|probe| probe.endpoint.title()),
            MOST_NAMED,
        ));
    }
}
