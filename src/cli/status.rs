//! `hsp status`: the running service's health, for a person.

use std::path::PathBuf;
use std::thread;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use super::client::HealthClient;
use super::terminal::{self, Page, Tone};
use super::{CommandResult, Exit, Listing};
use crate::status::{Books, EndpointStatus, ReloadResult, ServiceStatus, Snapshot};
use crate::text;

const WATCH_EVERY: Duration = Duration::from_secs(1);
const PROBLEMS_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// Show it again every second
    #[arg(long)]
    watch: bool,
    /// Print /health, with the failing endpoints added, as one line of JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    listing: Listing,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    health: Snapshot,
    failing_endpoints: Vec<EndpointStatus>,
}

pub fn run(config: Option<PathBuf>, options: &Options) -> CommandResult {
    // A file that is being edited must not hide the service that is running.
    let config = super::load_or_defaults(config).unwrap_or_else(|refusal| {
        terminal::complain(Tone::Warning, "warning: ", &refusal.lines());
        *refusal.rest
    });
    let client = HealthClient::new(config.health.address);
    loop {
        let mut page = Page::new();
        if options.watch && !options.json {
            page.start_afresh();
        }
        let report = fetch(&client);
        match &report {
            Ok(report) if options.json => page.json(&json!(report)),
            Ok(report) => describe(report, options.listing, &mut page),
            Err(_) if !options.watch => {}
            Err(problem) if options.json => page.json(&json!({ "error": problem })),
            Err(problem) => page.marked(Tone::Bad, "error: ", problem),
        }
        if !options.watch {
            page.print_if_wanted()?;
            return Ok(Exit::good_if(report?.health.service_status == ServiceStatus::Running));
        }
        if !options.json {
            page.cut_to_screen();
        }
        page.print()?;
        thread::sleep(WATCH_EVERY);
    }
}

fn fetch(client: &HealthClient) -> Result<Report, String> {
    let health = client.snapshot()?;
    let mut failing_endpoints =
        if health.endpoints_failed_last_30s > 0 { client.endpoints()? } else { Vec::new() };
    failing_endpoints.retain(|endpoint| endpoint.state.is_failing());
    Ok(Report { health, failing_endpoints })
}

fn describe(Report { health, failing_endpoints }: &Report, listing: Listing, page: &mut Page) {
    let (tone, state) = match health.service_status {
        ServiceStatus::Running => (Tone::Good, "running"),
        ServiceStatus::Starting => (Tone::Warning, "starting"),
        ServiceStatus::Stopping => (Tone::Warning, "stopping"),
        ServiceStatus::Degraded => (Tone::Bad, "degraded"),
    };
    let uptime = text::duration(Duration::from_secs(health.uptime_seconds));
    page.marked(
        tone,
        &format!("HSP is {state}"),
        &format!(", up {uptime}, PID {}, version {}", health.pid, health.version),
    );
    health.reasons.iter().for_each(|reason| page.marked(tone, "  - ", reason));
    page.blank();
    describe_counts(health, failing_endpoints.len(), page);
    describe_config(health, page);
    if !failing_endpoints.is_empty() {
        page.blank();
        page.line("Failing endpoints, by cause");
        let causes = failing_endpoints
            .iter()
            .map(|endpoint| endpoint.last_error.as_deref().unwrap_or_default());
        page.failures(causes.zip(failing_endpoints.iter().map(describe_endpoint)), listing.all);
    }
}

fn describe_counts(health: &Snapshot, failing: usize, page: &mut Page) {
    let Snapshot { grpc, buffer, spool, polls_skipped: skipped, .. } = health;
    let Books { collected, restored, delivered, pending, dropped } = health.samples;
    let (requests, bytes) =
        (text::count(grpc.requests_delivered, "request"), text::size(grpc.bytes_delivered));
    let connection = &health.grpc_connection_status;
    page.field(
        "Core",
        &format!("{connection}; {requests} ({bytes}) delivered, {} resent", grpc.requests_resent),
    );
    let unanswered = match health.endpoints_pending {
        0 => String::new(),
        pending => format!(", {pending} pending"),
    };
    let (listed, succeeded) = (health.endpoints, health.endpoints_succeeded_last_30s);
    page.field(
        "Endpoints",
        &format!("{listed} listed, {succeeded} succeeded in 30 s, {failing} failing{unanswered}"),
    );
    let restored = if restored > 0 { format!(" {restored} restored,") } else { String::new() };
    page.field("Samples", &format!("{collected} collected,{restored} {delivered} delivered, {pending} pending, {dropped} dropped"));
    page.field(
        "Skipped",
        &format!(
            "{} for backpressure, {} for overrun",
            text::count(skipped.backpressure, "poll"),
            skipped.overrun
        ),
    );
    let held = if buffer.backpressure { "; polls are held" } else { "" };
    page.field("Buffer", &format!("{} of {}{held}", buffer.messages, buffer.capacity));
    let damage = (spool.damaged_bytes > 0)
        .then(|| format!("; {} were damaged", text::size(spool.damaged_bytes)));
    let unreadable = (spool.unreadable_files > 0)
        .then(|| format!("; cannot read {}", text::count(spool.unreadable_files, "file")));
    let error = spool.error.as_ref().map(|error| format!("; cannot write: {error}"));
    page.field(
        "Spool",
        &[Some(text::size(spool.bytes)), damage, unreadable, error]
            .into_iter()
            .flatten()
            .collect::<String>(),
    );
}

fn describe_config(Snapshot { config, .. }: &Snapshot, page: &mut Page) {
    page.field("Config", &config.path);
    let Some(reload) = &config.last_reload else { return };
    let time = text::timestamp(reload.time.0);
    page.field(
        "Reload",
        &match reload.result {
            ReloadResult::Applied => format!("applied at {time}"),
            ReloadResult::Refused => {
                format!(
                    "refused at {time}: {}",
                    text::first_few(reload.problems.iter().cloned(), PROBLEMS_SHOWN)
                )
            }
        },
    );
}

fn describe_endpoint(endpoint: &EndpointStatus) -> String {
    let next = endpoint
        .next_poll_in_seconds
        .map_or("trying now".to_owned(), |seconds| format!("next in {seconds:.0} s"));
    format!("{} ({}, {next})", endpoint.url, text::count(endpoint.consecutive_failures, "failure"))
}
