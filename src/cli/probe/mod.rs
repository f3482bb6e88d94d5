//! `hsp probe`: one poll of each endpoint, by the service's own scheduler and workers.

mod report;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crossbeam_channel::{Receiver, Sender};

use super::client::HealthClient;
use super::save::BodyDirectory;
use super::terminal::{self, Page, Tone};
use super::{CommandResult, Exit, Listing, probe_core};
use crate::config::{Config, Device, Endpoint, Polling};
use crate::device::Attempt;
use crate::poll::{Output, Poller};
use crate::status::EndpointState;
use crate::threads::{self, Wakeup};
use crate::{service, text};
use report::Probe;

const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Options {
    /// What to poll [default: every endpoint that is not paused, then the Core]
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// Also poll devices that a running HSP polls
    #[arg(long)]
    force: bool,
    /// Save each body as a file in this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    listing: Listing,
}

/// Takes the workers' results. Each worker saves its own body, so that bodies do not pile up.
struct Results {
    directory: Option<BodyDirectory>,
    sender: Sender<Result<Probe, String>>,
    scheduler: Wakeup,
}

pub fn run(path: Option<PathBuf>, options: &Options) -> CommandResult {
    let is_whole_fleet = options.urls.is_empty();
    let config = if is_whole_fleet {
        Config::load(&Config::locate(path))
    } else {
        super::load_or_defaults(path)
    }?;
    let (mut endpoints, paused): (Vec<_>, Vec<_>) = if is_whole_fleet {
        config.polling.endpoints.iter().cloned().partition(|endpoint| endpoint.enabled)
    } else {
        (named(&options.urls, &config.polling)?, Vec::new())
    };
    let directory = options.out.as_deref().map(BodyDirectory::create).transpose()?;
    let taken = if options.force { None } else { devices_of_running_hsp(&config) };
    let wanted = endpoints.len();
    endpoints
        .retain(|endpoint| !taken.as_ref().is_some_and(|taken| taken.contains(&endpoint.device)));
    let in_use = wanted - endpoints.len();

    let probes = probe_all(Polling { endpoints, ..config.polling.clone() }, directory)?;
    let mut page = Page::new();
    report::describe(&probes, options.listing, &mut page);
    for (count, why) in [
        (paused.len(), "with `enabled` false; give a URL to probe it"),
        (in_use, "that a running HSP polls; see `hsp status`, or use --force"),
    ] {
        if count > 0 {
            let what = text::count(count, "endpoint");
            page.marked(Tone::Warning, "Left alone: ", &format!("{what} {why}"));
        }
    }
    let answered = probes.iter().filter(|probe| probe.size.is_ok()).count();
    if probes.is_empty() {
        page.marked(Tone::Bad, "Nothing probed: ", "every device was left alone");
    } else if let Some(out) = &options.out {
        let files = text::count(answered, "file");
        page.marked(Tone::Plain, "Saved: ", &format!("{files} in {}", out.display()));
    }
    page.print_if_wanted()?;
    let core_is_good = !is_whole_fleet || probe_core::run(&config, taken.is_some())?;
    Ok(Exit::good_if(core_is_good && answered > 0 && answered == probes.len()))
}

/// Each URL with its own settings if it is listed, else with the common ones.
fn named(urls: &[String], polling: &Polling) -> Result<Vec<Arc<Endpoint>>, String> {
    let listed: HashMap<_, _> =
        polling.endpoints.iter().map(|endpoint| (endpoint.identity(), &**endpoint)).collect();
    let find = |url: &String| {
        let unlisted = polling
            .common
            .with_url(url)
            .map_err(|problem| format!("\"{}\": {problem}", text::excerpt(url)))?;
        let mut endpoint = listed.get(&unlisted.identity()).copied().cloned().unwrap_or(unlisted);
        endpoint.enabled = true;
        Ok(endpoint.into())
    };
    urls.iter().map(find).collect()
}

fn devices_of_running_hsp(config: &Config) -> Option<HashSet<Device>> {
    let endpoints = HealthClient::new(config.health.address).endpoints().ok()?;
    let polled = endpoints.iter().filter(|status| status.state != EndpointState::Paused);
    Some(
        polled
            .flat_map(|status| Endpoint::new(&status.url))
            .map(|endpoint| endpoint.device)
            .collect(),
    )
}

/// The results are in the order of the endpoints.
fn probe_all(polling: Polling, directory: Option<BodyDirectory>) -> Result<Vec<Probe>, String> {
    let (sender, receiver) = crossbeam_channel::unbounded();
    let poller = Poller::new(
        &polling,
        Arc::new(Results { directory, sender, scheduler: Wakeup::default() }),
    );
    let devices: HashSet<_> = polling.endpoints.iter().map(|endpoint| &endpoint.device).collect();
    // With fewer workers, a probe only takes longer.
    service::grow_pool(&poller, polling.pool_size_for(devices.len()).min(devices.len()))?;
    poller.begin_once();
    threads::spawn("scheduler", move || poller.run_scheduler())
        .map_err(|error| format!("cannot start a thread: {}", text::cause(&error)))?;

    let probes = gather(&receiver, polling.endpoints.len());
    terminal::progress("");
    let places: HashMap<_, _> = polling.endpoints.iter().map(Arc::as_ptr).zip(0..).collect();
    let mut probes = probes?;
    probes.sort_by_key(|probe| places[&Arc::as_ptr(&probe.endpoint)]);
    Ok(probes)
}

fn gather(results: &Receiver<Result<Probe, String>>, total: usize) -> Result<Vec<Probe>, String> {
    let (mut probes, mut show) = (Vec::new(), Instant::now() + PROGRESS_EVERY);
    while probes.len() < total {
        if let Ok(probe) = results.recv_deadline(show) {
            probes.push(probe?);
        } else {
            terminal::progress(&format!(
                "Probed {} of {total}; waiting for the rest",
                probes.len()
            ));
            show += PROGRESS_EVERY;
        }
    }
    Ok(probes)
}

impl Output for Results {
    fn take(
        &self,
        endpoint: &Arc<Endpoint>,
        attempt: Attempt,
        timestamp: SystemTime,
        took: Duration,
    ) {
        let saved = match (&self.directory, &attempt.body) {
            (Some(directory), Ok(body)) => {
                directory.save(&text::timestamp(timestamp).to_string(), &endpoint.url, body)
            }
            _ => Ok(()),
        };
        let _ = self.sender.send(saved.map(|()| Probe::new(endpoint.clone(), attempt, took)));
    }

    fn scheduler(&self) -> &Wakeup {
        &self.scheduler
    }
}
