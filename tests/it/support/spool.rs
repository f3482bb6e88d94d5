//! The spool's files, from outside.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use super::{Core, Device, Gate, Reply, Site, wait_until};

/// Oldest first.
pub fn spool_files_in(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten();
    let mut files = Vec::from_iter(entries.map(|entry| entry.unwrap().path()));
    files.retain(|path| path.extension() == Some(OsStr::new("spool")));
    files.sort();
    files
}

/// Has HSP spool exactly these bodies in an outage, kills it, and brings the Core back.
/// Returns the site, and the URL that served the bodies and is gone now.
pub fn spool_left_by_a_crash(core: &Core, bodies: &[Vec<u8>]) -> (Site, String) {
    let gate = Gate::default();
    let replies = Vec::from_iter(bodies.iter().map(|body| Reply::ok(body).behind(&gate)));
    let device = Device::scripted(move |visit| {
        let reply = replies.get(visit.number).cloned();
        reply.unwrap_or_default()
    });
    let site = Site::new(core, [&device]).with("spool.mode", "on_outage");
    let mut hsp = site.start_then_lose(core);
    gate.open();

    wait_until("every sample to be on disk", || {
        let files = Vec::from_iter(site.spool_files().iter().flat_map(fs::read).flatten());
        let text = String::from_utf8_lossy(&files);
        text.matches(r#""payload":""#).count() == bodies.len() && text.ends_with("}\n")
    });
    hsp.kill();
    core.come_up();
    (site, device.url())
}
