//! The spool's files, from outside.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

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
    let site = Site::new(core, [&device]);
    let mut hsp = site.start_then_lose(core);
    gate.open();

    wait_until("every sample to be on disk", || {
        let ledger = fs::read_to_string(site.path("hsp-spool/ledger")).unwrap_or_default();
        let json = ledger.find('{').and_then(|start| ledger[start..].trim_end().parse().ok());
        let position = |key| json.as_ref().and_then(|json: &Value| json[key].as_u64());
        position("written") == position("acknowledged").map(|oldest| oldest + bodies.len() as u64)
            && json.is_some()
    });
    hsp.kill();
    core.come_up();
    (site, device.url())
}
