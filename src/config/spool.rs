//! The `spool` section.

use std::path::{Path, PathBuf};

use super::reader::Section;

#[derive(Clone, Debug)]
pub struct Spool {
    pub mode: SpoolMode,
    pub directory: PathBuf,
    pub max_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SpoolMode {
    OnStop,
    OnOutage,
    Never,
}

pub(super) fn read(mut section: Section, base: &Path) -> Spool {
    let modes = [
        ("on_stop", SpoolMode::OnStop),
        ("on_outage", SpoolMode::OnOutage),
        ("never", SpoolMode::Never),
    ];
    // systemd joins several with colons. Joined to `base`, none leaves it as it is.
    let state = std::env::var_os("STATE_DIRECTORY").unwrap_or_default();
    let state = std::env::split_paths(&state).next().unwrap_or_default();
    Spool {
        mode: section.choice("mode", &modes),
        directory: section
            .optional_path("directory", base)
            .unwrap_or_else(|| base.join(state).join("hsp-spool")),
        max_bytes: section.whole("max_bytes", 1 << 30, 1024..=1 << 40),
    }
}
