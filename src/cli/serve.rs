//! `hsp`: the service.

use std::path::Path;

use super::{CommandResult, Exit};
use crate::config::Config;
use crate::logging::{self, ANNOUNCE};
use crate::service::{self, Notices, Service};

pub fn run(path: &Path) -> CommandResult {
    let notices = Notices::listen(true)?;
    // A bad file still says where its problems are to be logged.
    let (config, problems) = match Config::load(path) {
        Ok(config) => (config, Vec::new()),
        Err(refusal) => {
            let problems = refusal.lines();
            (*refusal.rest, problems)
        }
    };
    let served = match logging::start(&config.logging.directory, config.logging.level) {
        Ok(log) if problems.is_empty() => {
            serve(config, &log, notices).map_err(|problem| vec![problem])
        }
        log => Err(problems.into_iter().chain(log.err()).collect()),
    };
    let exit = served.unwrap_or_else(|problems| {
        problems.iter().for_each(|problem| logging::always(log::Level::Error, problem));
        Exit::Bad
    });
    logging::flush();
    Ok(exit)
}

fn serve(config: Config, log: &Path, notices: Notices) -> Result<Exit, String> {
    let (version, path) = (env!("CARGO_PKG_VERSION"), config.path.display());
    log::info!(target: ANNOUNCE, "HSP {version} has read {path}: {}", config.polling.describe());
    log::info!(target: ANNOUNCE, "The log is {}", log.display());
    config
        .warnings
        .iter()
        .chain(&service::memory_warning(&config))
        .for_each(|warning| log::warn!("{warning}"));

    let mut service = Service::start(config, notices)
        .map_err(|problem| format!("HSP cannot start: {problem}"))?;
    service.run_until(None);
    service::raise_stop();
    let (_, went_well) = service.stop();
    Ok(if went_well { Exit::Good } else { Exit::Critical })
}
