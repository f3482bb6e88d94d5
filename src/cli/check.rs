//! `hsp check`: what a configuration will do, before it does it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::terminal::{Page, Tone};
use super::{CommandResult, Exit, Listing};
use crate::backlog::spool::{Directory, Disk, format};
use crate::config::{Config, Grpc, Polling, SpoolMode};
use crate::ring::Marks;
use crate::{backlog, logging, service, text};

const GROUPS_SHOWN: usize = 12;
const MEMORY_LIMIT_MB: u64 = 4096;
/// The body that the spool's reach is given for.
const TYPICAL_BODY_BYTES: usize = 4096;

pub fn run(config: &Config, listing: Listing) -> CommandResult {
    let Config { polling, grpc, spool, .. } = config;
    let mut warnings = config.warnings.clone();
    let memory = service::worst_case_memory(config);
    if memory > MEMORY_LIMIT_MB * 1_000_000 {
        warnings.push(format!(
            "the worst case is over {MEMORY_LIMIT_MB} MB; lower http_polling.max_body_bytes, \
             http_polling.workers or buffer.max_messages"
        ));
    }
    warnings.extend(service::memory_warning(config));
    warnings.extend(service::require_files(service::files_needed(polling)).err());

    let mut page = Page::new();
    page.marked(Tone::Good, "Valid: ", &config.path.display().to_string());
    page.blank();
    describe_fleet(polling, listing, &mut page);
    describe_core(grpc, &mut page);
    let body = text::size(polling.common.max_body_bytes as u64);
    page.field(
        "Memory",
        &format!("at most {}, with every body at {body} and the Core away", text::size(memory)),
    );
    page.field("Outage", &describe_outage(config));
    let directory = spool.directory.display();
    page.field(
        "Spool",
        &match spool.mode {
            SpoolMode::Always => {
                format!("{directory} (always: every sample that is not delivered within 0.25 s)")
            }
            SpoolMode::OnStop => format!("{directory} (on_stop: what a stop cannot deliver)"),
            SpoolMode::OnOutage => format!("{directory} (on_outage: what the Core is not taking)"),
            SpoolMode::Never => "never: what a stop cannot deliver is lost".to_owned(),
        },
    );
    page.field("Log", &logging::path_in(&config.logging.directory).display().to_string());
    page.field("Health", &format!("http://{}/health", config.health.address));
    if listing.all {
        page.blank();
        list_endpoints(polling, &mut page);
    }
    if !warnings.is_empty() || !config.notes.is_empty() {
        page.blank();
    }
    warnings.iter().for_each(|warning| page.marked(Tone::Warning, "warning: ", warning));
    config.notes.iter().for_each(|note| page.marked(Tone::Plain, "note: ", note));
    page.print()?;
    Ok(Exit::Good)
}

fn describe_fleet(polling: &Polling, listing: Listing, page: &mut Page) {
    let workers = text::count(polling.pool_size(), "worker");
    page.field("Fleet", &format!("{}, with {workers}", polling.describe()));
    page.field("  First", &polling.endpoints[0].title());
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for endpoint in &polling.endpoints {
        if let Some(group) = endpoint.group.as_deref() {
            groups.entry(group).or_default().push(endpoint.interval);
        }
    }
    if !groups.is_empty() {
        let groups = groups.iter().map(|(group, intervals)| {
            let (count, first) = (intervals.len(), intervals[0]);
            if first != polling.common.interval && intervals.iter().all(|each| *each == first) {
                format!("{group}: {count} (every {})", text::duration(first))
            } else {
                format!("{group}: {count}")
            }
        });
        let most = if listing.all { usize::MAX } else { GROUPS_SHOWN };
        page.field("  Groups", &text::first_few(groups, most));
    }
    let enabled = polling.endpoints.iter().filter(|endpoint| endpoint.enabled);
    let rate = enabled.fold(0.0, |rate, endpoint| rate + 1.0 / endpoint.interval.as_secs_f64());
    page.field("Load", &format!("{} polls per second", (rate * 1000.0).round() / 1000.0));
}

fn list_endpoints(polling: &Polling, page: &mut Page) {
    for endpoint in &polling.endpoints {
        let [interval, timeout] = [endpoint.interval, endpoint.timeout].map(text::duration);
        let closes = if endpoint.keep_alive { "" } else { ", no keep-alive" };
        let paused = if endpoint.enabled { "" } else { ", paused" };
        page.line(&format!(
            "{}: every {interval}, timeout {timeout}{closes}{paused}",
            endpoint.title()
        ));
    }
}

fn describe_core(grpc: &Grpc, page: &mut Page) {
    let definition = &grpc.definition;
    let calls = if grpc.has_one_call_per_request() { "one call per request" } else { "one stream" };
    page.field("Core", &format!("{}, {}", grpc.server, definition.method));
    page.field("  Proto", &definition.origin());
    page.field("  Calls", &format!("{}, {calls}", definition.shape));
    page.field("  Request", &definition.request.describe());
    page.field("  Response", &definition.response.describe());
    if !grpc.acknowledgements {
        let timeout = text::duration(grpc.timeout);
        page.field(
            "  Delivery",
            &format!(
                "no acknowledgements: a sample counts once its stream has lasted {timeout} more"
            ),
        );
    }
}

fn describe_outage(config: &Config) -> String {
    let marks = Marks::new(config.ring_capacity, config.backpressure);
    let lasts = |samples: u64| {
        text::duration(Duration::from_secs_f64(samples as f64 / config.polling.polls_per_second()))
    };
    let in_ring = marks.hold.unwrap_or(marks.capacity) as u64;
    let then = if marks.hold.is_some() {
        "then polls are skipped"
    } else {
        "then the oldest samples are discarded"
    };
    if matches!(config.spool.mode, SpoolMode::OnStop | SpoolMode::Never) {
        return format!("no gap for {}; {then} (see spool.mode)", lasts(in_ring));
    }
    let disk = Directory::new(&config.spool.directory);
    let used = disk.list("").unwrap_or_default().iter().map(|(_, bytes)| bytes).sum();
    let limit =
        backlog::space_limit(config.spool.max_bytes, used, disk.free_bytes().unwrap_or_default());
    let largest = config.polling.common.max_body_bytes;
    let [typical, largest] = [TYPICAL_BODY_BYTES.min(largest), largest].map(|body| {
        let record = format::record_len(config.polling.endpoints[0].source.message_len(body));
        format!("{} with bodies of {}", lasts(in_ring + limit / record), text::size(body as u64))
    });
    format!("no gap for {typical}, or {largest}; {then}")
}
