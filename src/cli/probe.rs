//! `hsp probe`: one poll of each endpoint, with the service's own fetch.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use super::client::HealthClient;
use super::terminal::{self, Page, Tone};
use super::{CommandResult, Exit, Listing, probe_core};
use crate::config::{Config, Device, Endpoint, Polling};
use crate::device::{Connection, Fetcher};
use crate::status::Failure;
use crate::{os, text, threads};

/// Up to this many successes get a line each.
const MOST_LISTED: usize = 20;
const PROGRESS_EVERY: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Options {
    /// What to poll [default: every endpoint, then the Core]
    #[arg(value_name = "URL")]
    urls: Vec<String>,
    /// Also poll devices that a running HSP polls
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    listing: Listing,
}

/// An endpoint, and its place in the list.
type Target = (usize, Arc<Endpoint>);

struct Probe {
    target: Target,
    took: Duration,
    /// The status and the body's size.
    result: Result<(u16, usize), Failure>,
}

pub fn run(path: Option<PathBuf>, options: &Options) -> CommandResult {
    let is_whole_fleet = options.urls.is_empty();
    let config = if is_whole_fleet {
        Config::load(&Config::locate(path))
    } else {
        super::load_or_defaults(path)
    }?;
    let mut endpoints = if is_whole_fleet {
        config.polling.endpoints.clone()
    } else {
        named(&options.urls, &config.polling)?
    };
    let taken = if options.force { None } else { devices_of_running_hsp(&config) };
    let wanted = endpoints.len();
    endpoints
        .retain(|endpoint| !taken.as_ref().is_some_and(|taken| taken.contains(&endpoint.device)));
    let left_alone = wanted - endpoints.len();

    let probes = probe_all(endpoints, &config.polling);
    let mut page = Page::new();
    describe(&probes, options.listing, &mut page);
    if left_alone > 0 {
        let what = text::count(left_alone, "endpoint");
        page.marked(
            Tone::Warning,
            "Left alone: ",
            &format!("{what} that a running HSP polls; see `hsp status`, or use --force"),
        );
    }
    page.print_if_wanted()?;
    let core_is_good = !is_whole_fleet || probe_core::run(&config, taken.is_some())?;
    Ok(Exit::good_if(core_is_good && probes.iter().all(|probe| probe.result.is_ok())))
}

/// Each URL with its own settings if it is listed, else with the common ones.
fn named(urls: &[String], polling: &Polling) -> Result<Vec<Arc<Endpoint>>, String> {
    let listed: HashMap<_, _> =
        polling.endpoints.iter().map(|endpoint| (endpoint.identity(), endpoint)).collect();
    let find = |url: &String| {
        let endpoint = polling
            .common
            .with_url(url)
            .map_err(|problem| format!("\"{}\": {problem}", text::excerpt(url)))?;
        Ok(listed.get(&endpoint.identity()).copied().cloned().unwrap_or_else(|| endpoint.into()))
    };
    urls.iter().map(find).collect()
}

fn devices_of_running_hsp(config: &Config) -> Option<HashSet<Device>> {
    let endpoints = HealthClient::new(config.health.address).endpoints().ok()?;
    Some(
        endpoints
            .iter()
            .flat_map(|status| Endpoint::new(&status.url))
            .map(|endpoint| endpoint.device)
            .collect(),
    )
}

/// Devices side by side, and each one's endpoints in turn. The results are in the list's order.
fn probe_all(endpoints: Vec<Arc<Endpoint>>, polling: &Polling) -> Vec<Probe> {
    let total = endpoints.len();
    let mut devices: HashMap<Device, Vec<Target>> = HashMap::new();
    for target in endpoints.into_iter().enumerate() {
        devices.entry(target.1.device.clone()).or_default().push(target);
    }
    let (queue, jobs) = crossbeam_channel::unbounded();
    devices.into_values().for_each(|targets| drop(queue.send(targets)));
    let (report, results) = crossbeam_channel::unbounded();
    let spacing = polling.rate_limit.device_spacing();
    let most_threads =
        polling.pool_size_for(jobs.len()).min(os::raise_open_file_limit() as usize / 2);
    for started in (0..most_threads).take_while(|_| !jobs.is_empty()) {
        let (own_jobs, own_report) = (jobs.clone(), report.clone());
        if threads::spawn("probe", move || work(&own_jobs, &own_report, spacing)).is_err() {
            if started == 0 {
                work(&jobs, &report, spacing);
            }
            break;
        }
    }
    drop(report);
    let mut probes = gather(&results, total);
    probes.sort_by_key(|probe| probe.target.0);
    probes
}

fn work(jobs: &Receiver<Vec<Target>>, report: &Sender<Probe>, spacing: Duration) {
    let mut fetcher = Fetcher::default();
    for targets in jobs.try_iter() {
        let (mut connection, mut next) = (Connection::default(), Instant::now());
        for target in targets {
            thread::sleep(next.saturating_duration_since(Instant::now()));
            let start = Instant::now();
            next = start + spacing;
            let attempt = fetcher.fetch(&target.1, &mut connection);
            let result = attempt.body.map(|body| (attempt.status.unwrap_or_default(), body.len()));
            let _ = report.send(Probe { target, took: start.elapsed(), result });
        }
    }
}

fn gather(results: &Receiver<Probe>, total: usize) -> Vec<Probe> {
    let (mut probes, mut show) = (Vec::new(), Instant::now() + PROGRESS_EVERY);
    loop {
        match results.recv_deadline(show) {
            Ok(probe) => probes.push(probe),
            Err(RecvTimeoutError::Timeout) => {
                terminal::progress(&format!(
                    "Probed {} of {total}; waiting for the rest",
                    probes.len()
                ));
                show += PROGRESS_EVERY;
            }
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    terminal::progress("");
    probes
}

fn describe(probes: &[Probe], listing: Listing, page: &mut Page) {
    let millis = |probe: &Probe| probe.took.as_secs_f64() * 1000.0;
    let good: Vec<_> =
        probes.iter().filter_map(|probe| Some((probe, *probe.result.as_ref().ok()?))).collect();
    if listing.all || good.len() <= MOST_LISTED {
        for (probe, (status, size)) in &good {
            let figures = format!("{status:5}  {size:7} bytes  {:6.1} ms  ", millis(probe));
            page.marked(Tone::Good, &figures, &probe.target.1.url);
        }
    } else if let Some((slowest, _)) = good.iter().max_by_key(|(probe, _)| probe.took) {
        let bytes = text::size(good.iter().map(|(_, (_, size))| *size as u64).sum());
        page.marked(
            Tone::Good,
            &format!("{:5}  ", good.len()),
            &format!("answered, with {bytes} together"),
        );
        page.detail(&format!("slowest: {} ({:.1} ms)", slowest.target.1.url, millis(slowest)));
    }
    let failures = probes.iter().filter_map(|probe| {
        Some((&*probe.result.as_ref().err()?.cause, probe.target.1.url.to_string()))
    });
    page.failures(failures, listing.all);
    if probes.len() > 1 {
        page.blank();
        page.marked(
            Tone::Plain,
            "Endpoints: ",
            &format!("{} answered, {} failed", good.len(), probes.len() - good.len()),
        );
    }
}
