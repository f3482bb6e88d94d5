//! SIGHUP: the new file takes effect whole, or not at all.

use std::time::SystemTime;

use super::components::Components;
use super::{limits, memory, other_spools};
use crate::config::Config;
use crate::logging::ANNOUNCE;
use crate::schedule::Changes;
use crate::status::{Reload, ReloadResult, Timestamp};
use crate::text;
use crate::threads::lock;

const MAX_NAMED: usize = 20;

pub fn reload(config: &mut Config, components: &Components) {
    let number = {
        let status = &mut lock(&components.state).config;
        status.reloads_begun += 1;
        status.reloads_begun
    };
    let (result, problems, (changes, warnings)) = match prepare(config, components) {
        Ok(new) => {
            let report = apply(config, &new, components);
            *config = new;
            (ReloadResult::Applied, Vec::new(), report)
        }
        Err(problems) => {
            for problem in &problems {
                log::error!("Reload refused, and nothing has changed: {problem}");
            }
            (ReloadResult::Refused, problems, Default::default())
        }
    };
    let (time, status) = (Timestamp(SystemTime::now()), &mut lock(&components.state).config);
    status.hash = config.hash.clone();
    status.last_reload = Some(Reload { number, time, result, problems, changes, warnings });
}

/// Does all that can fail.
fn prepare(old: &Config, components: &Components) -> Result<Config, Vec<String>> {
    let new = Config::load(&old.path).map_err(|refusal| refusal.problems)?;
    let mut fixed = old.changes_needing_restart(&new);
    if new.polling.workers.is_some_and(|workers| workers < components.poller.pool_size()) {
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

/// Returns what has changed, and the warnings.
fn apply(old: &Config, new: &Config, components: &Components) -> (Vec<String>, Vec<String>) {
    log::set_max_level(new.logging.level);
    let other_spool = other_spools::find_samples(&new.spool);
    lock(&components.state).other_spool = other_spool;
    let changes = components.poller.configure(&new.polling);
    // A removed device that hangs keeps its worker until the timeout, and must delay no other.
    let too_few_workers =
        limits::grow_pool(&components.poller, new.polling.pool_size_for(changes.devices));
    let mut warnings = new.warnings.clone();
    warnings.extend(too_few_workers.into_iter().flatten().chain(memory::memory_warning(new)));

    let (path, fleet) = (new.path.display(), new.polling.describe());
    let (added, removed) = (changes.added.len(), changes.removed.len());
    log::info!(target: ANNOUNCE, "Reloaded {path}: {fleet}; {added} added, {removed} removed");
    let changes = describe(&changes, old.changed_settings(new));
    changes.iter().for_each(|change| log::info!("{change}"));
    warnings.iter().for_each(|warning| log::warn!("{warning}"));
    (changes, warnings)
}

fn describe(changes: &Changes, settings: Vec<String>) -> Vec<String> {
    let Changes { added, removed, paused, resumed, changed, retried, .. } = changes;
    let mut lines = Vec::new();
    if !settings.is_empty() {
        lines.push(format!("Changed {}", text::first_few(settings.into_iter(), MAX_NAMED)));
    }
    let lists = [
        ("Added", added),
        ("Removed", removed),
        ("Paused", paused),
        ("Resumed", resumed),
        ("Changed", changed),
    ];
    for (verb, endpoints) in lists.into_iter().filter(|(_, endpoints)| !endpoints.is_empty()) {
        let titles = text::first_few(endpoints.iter().map(|endpoint| endpoint.title()), MAX_NAMED);
        lines.push(format!("{verb} {}: {titles}", text::count(endpoints.len(), "endpoint")));
    }
    if lines.is_empty() {
        lines.push("Nothing has changed in the settings or the endpoints".to_owned());
    }
    if *retried > 0 {
        let endpoints = text::count(*retried, "failing endpoint");
        lines.push(format!(
            "Trying {endpoints} now; `hsp status` shows the result in a few seconds"
        ));
    }
    lines
}
