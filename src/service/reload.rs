//! SIGHUP: the new file takes effect whole, or not at all.

use std::time::SystemTime;

use super::limits;
use super::parts::Parts;
use crate::config::Config;
use crate::logging::ANNOUNCE;
use crate::status::{Reload, ReloadResult, Timestamp};
use crate::text;
use crate::threads::lock;

const URLS_NAMED: usize = 20;

pub fn reload(config: &mut Config, parts: &Parts) {
    let (result, problems) = match prepare(config, parts) {
        Ok(new) => {
            apply(&new, parts);
            *config = new;
            (ReloadResult::Applied, Vec::new())
        }
        Err(problems) => {
            for problem in &problems {
                log::error!("Reload refused, and nothing has changed: {problem}");
            }
            (ReloadResult::Refused, problems)
        }
    };
    let status = &mut lock(&parts.facts).config;
    status.hash = config.hash.clone();
    status.last_reload = Some(Reload { time: Timestamp(SystemTime::now()), result, problems });
}

/// Does all that can fail.
fn prepare(old: &Config, parts: &Parts) -> Result<Config, Vec<String>> {
    let new = Config::load(&old.path).map_err(|refusal| refusal.problems)?;
    let mut fixed = old.changes_needing_restart(&new);
    if new.polling.workers.is_some_and(|workers| workers < parts.poller.pool_size()) {
        fixed.push("http_polling.workers");
    }
    if !fixed.is_empty() {
        return Err(fixed
            .iter()
            .map(|key| format!("{key}: this change needs a restart"))
            .collect());
    }
    limits::require_files(limits::files_needed(&new.polling)).map_err(|problem| vec![problem])?;
    Ok(new)
}

fn apply(new: &Config, parts: &Parts) {
    log::set_max_level(new.logging.level);
    let changes = parts.poller.configure(&new.polling);
    // A removed device that hangs keeps its worker until the timeout, and must delay no other.
    if let Ok(Some(warning)) =
        limits::grow_pool(&parts.poller, new.polling.pool_size_for(changes.devices))
    {
        log::warn!("{warning}");
    }
    let (path, fleet) = (new.path.display(), new.polling.describe());
    let (added, removed) = (changes.added.len(), changes.removed.len());
    log::info!(target: ANNOUNCE, "Reloaded {path}: {fleet}; {added} added, {removed} removed");
    for (verb, urls) in [("Added", changes.added), ("Removed", changes.removed)] {
        if !urls.is_empty() {
            log::info!(
                "{verb} {}",
                text::first_few(urls.iter().map(|endpoint| endpoint.title()), URLS_NAMED)
            );
        }
    }
    new.warnings.iter().for_each(|warning| log::warn!("{warning}"));
}
