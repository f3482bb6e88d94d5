//! The `spool` section.

use std::path::{Path, PathBuf};

use super::reader::Section;

const DEFAULT_NAME: &str = "hsp-spool";
/// The `STATE_DIRECTORY` of the service files.
const SERVICE_STATE: &str = "/var/lib/hsp";

#[derive(Clone, Debug)]
pub struct Spool {
    pub mode: SpoolMode,
    pub directory: PathBuf,
    /// Where another way of starting HSP would have put the spool.
    pub other_defaults: Vec<PathBuf>,
    /// `None` is half of the space that would be free without the spool.
    pub max_bytes: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpoolMode {
    Always,
    OnOutage,
    OnStop,
    Never,
}

pub(super) fn read(mut section: Section, base: &Path) -> Spool {
    let modes = [
        ("always", SpoolMode::Always),
        ("on_outage", SpoolMode::OnOutage),
        ("on_stop", SpoolMode::OnStop),
        ("never", SpoolMode::Never),
    ];
    // systemd joins several with colons. Joined to `base`, none leaves it as it is.
    let state = std::env::var_os("STATE_DIRECTORY").unwrap_or_default();
    let state = std::env::split_paths(&state).next().unwrap_or_default();
    let mode = section.choice("mode", &modes);
    let named = section.optional_path("directory", base);
    let default = base.join(&state).join(DEFAULT_NAME);
    let mut other_defaults = vec![base.join(DEFAULT_NAME), default.clone()];
    if named.is_none() && state.as_os_str().is_empty() {
        other_defaults.push(Path::new(SERVICE_STATE).join(DEFAULT_NAME));
    }
    let max_bytes = section.whole_or_null("max_bytes", 1024..=1 << 40);
    Spool { mode, directory: named.unwrap_or(default), other_defaults, max_bytes }
}
