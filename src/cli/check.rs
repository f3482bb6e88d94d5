//! `hsp check`: what a configuration will do, before it does it.

use std::time::Duration;

use super::terminal::{Page, Tone};
use super::{CommandResult, Exit};
use crate::config::{Config, Grpc, SpoolMode};
use crate::ring::Marks;
use crate::wire::WINDOW_BYTES;
use crate::{logging, send, service, text};

const MEMORY_LIMIT_MB: u64 = 4096;
/// Upper estimates of what is there before the first body.
const PROCESS_BYTES: usize = 32 << 20;
const WORKER_BYTES: usize = 192 << 10;
const ENDPOINT_BYTES: usize = 2 << 10;
/// The body that the spool's reach is given for.
const TYPICAL_BODY_BYTES: usize = 4096;

pub fn run(config: &Config) -> CommandResult {
    let Config { polling, grpc, spool, .. } = config;
    let mut warnings = config.warnings.clone();
    let memory = worst_case_memory(config);
    if memory > MEMORY_LIMIT_MB * 1_000_000 {
        warnings.push(format!(
            "the worst case is over {MEMORY_LIMIT_MB} MB; lower http_polling.max_body_bytes, \
             http_polling.workers or buffer.max_messages"
        ));
    }
    warnings.extend(service::require_files(service::files_needed(polling)).err());

    let mut page = Page::new();
    page.marked(Tone::Good, "Valid: ", &config.path.display().to_string());
    page.blank();
    page.field(
        "Fleet",
        &format!("{}, with {}", polling.describe(), text::count(polling.pool_size(), "worker")),
    );
    page.field(
        "Load",
        &format!("{} polls a second", (polling.polls_per_second() * 1000.0).round() / 1000.0),
    );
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
            SpoolMode::OnStop => format!("{directory} (on_stop: what a stop cannot deliver)"),
            SpoolMode::OnOutage => format!("{directory} (on_outage: what the Core is not taking)"),
            SpoolMode::Never => "never: what a stop cannot deliver is lost".to_owned(),
        },
    );
    page.field("Log", &logging::path_in(&config.logging.directory).display().to_string());
    page.field("Health", &format!("http://{}/health", config.health.address));
    if !warnings.is_empty() || !config.notes.is_empty() {
        page.blank();
    }
    warnings.iter().for_each(|warning| page.marked(Tone::Warning, "warning: ", warning));
    config.notes.iter().for_each(|note| page.marked(Tone::Plain, "note: ", note));
    page.print()?;
    Ok(Exit::Good)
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

/// The ring, a sample a busy worker, the batch, the requests under way and the spool's queues.
fn worst_case_memory(config: &Config) -> u64 {
    let polling = &config.polling;
    let busy_workers = polling.most_busy_workers();
    let bodies = (config.ring_capacity + busy_workers) * polling.common.max_body_bytes;
    let sender = config.grpc.max_request_bytes + WINDOW_BYTES + send::SPOOL_MEMORY_BYTES;
    let fleet = busy_workers * WORKER_BYTES + polling.endpoints.len() * ENDPOINT_BYTES;
    (PROCESS_BYTES + bodies + sender + fleet) as u64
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
    if config.spool.mode != SpoolMode::OnOutage {
        return format!("no gap for {}; {then} (see spool.mode)", lasts(in_ring));
    }
    let largest = config.polling.common.max_body_bytes;
    let [typical, largest] = [TYPICAL_BODY_BYTES.min(largest), largest].map(|body| {
        let record = send::spool_record_len(config.polling.endpoints[0].source.message_len(body));
        format!(
            "{} with bodies of {}",
            lasts(in_ring + config.spool.max_bytes / record),
            text::size(body as u64)
        )
    });
    format!("no gap for {typical}, or {largest}; {then}")
}
