//! Samples in a default spool directory that this run does not use. A run by hand and the service
//! have different defaults, and neither would ever deliver the other's.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use crate::backlog::spool::{Directory, Survey};
use crate::config::Spool;

/// A reason for health, which is also logged.
pub fn find_samples(spool: &Spool) -> Option<String> {
    let own = spool.directory.canonicalize().ok();
    let others = spool.other_defaults.iter().flat_map(|path| path.canonicalize());
    let mut others = others.filter(|path| Some(path) != own.as_ref());
    others.find_map(|path| describe(&path)).inspect(|reason| log::warn!("{reason}"))
}

fn describe(path: &Path) -> Option<String> {
    let holds = match File::open(path) {
        // Another HSP is delivering it.
        Ok(directory) if directory.try_lock_shared().is_err() => return None,
        Ok(_) if Survey::of(&Directory::new(path)).ok()?.has_samples() => "holds",
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            "belongs to another user, and may hold"
        }
        _ => return None,
    };
    let path = path.display();
    Some(format!(
        "the spool {path} is not spool.directory, but {holds} undelivered samples; see \
         `hsp spool list --dir {path}`, deliver or remove it, then run `hsp reload`"
    ))
}
