//! `hsp`: the service.

use std::path::Path;

use super::{CommandResult, Exit};
use crate::config::Config;
use crate::logging::{self, ANNOUNCE};
use crate::service::{self, Notices, Service};

pub fn run(path: &Path) -> CommandResult {
    let notices = Notices::listen(true)?;
    // A bad file still says where its problems are to be logged.
    let (config, mut problems) = match Config::load(path) {
        Ok(config) => (config, Vec::new()),
        Err(refusal) => {
            let problems = refusal.lines();
            (*refusal.rest, problems)
        }
    };
    problems.extend(logging::start(&config.logging.directory, config.logging.level).err());

    let served = if problems.is_empty() {
        serve(config, notices).map_err(|problem| vec![problem])
    } else {
        Err(problems)
    };
    let exit = served.unwrap_or_else(|problems| {
        problems.iter().for_each(|problem| logging::always(log::Level::Error, problem));
        Exit::Bad
    });
    logging::flush();
    Ok(exit)
}

fn serve(config: Config, notices: Notices) -> Result<Exit, String> {
    let (version, path) = (env!("CARGO_PKG_VERSION"), config.path.display());
    log::info!(target: ANNOUNCE, "HSP {version} has read {path}: {}", config.polling.describe());
    log::info!(target: ANNOUNCE, "The log is {}", logging::path_in(&config.logging.directory).display());
    config.warnings.iter().for_each(|warning| log::warn!("{warning}"));

    let mut service = Service::start(config, notices)
        .map_err(|problem| format!("HSP cannot start: {problem}"))?;
    service.run_until(None);
    service::raise_stop();
    let (_, went_well) = service.stop();
    Ok(if went_well { Exit::Good } else { Exit::Loss })
}
