//! `hsp status` for a person.

use std::time::{Duration, SystemTime};

use super::Report;
use crate::cli::terminal::{Page, Tone};
use crate::status::{EndpointStatus, ReloadResult, SampleCounts, ServiceStatus, Snapshot};
use crate::text;

const PROBLEMS_SHOWN: usize = 3;
const NAMES_SHOWN: usize = 8;

pub fn describe(report: &Report, group: Option<&str>, all: bool, page: &mut Page) {
    let Report { health, failing_endpoints, paused_endpoints } = report;
    let tone = match health.service_status {
        ServiceStatus::Running => Tone::Good,
        ServiceStatus::Starting | ServiceStatus::Stopping => Tone::Warning,
        ServiceStatus::Degraded => Tone::Bad,
    };
    let uptime = text::duration(Duration::from_secs(health.uptime_seconds));
    let scope = group.map(|group| format!(" for {group}")).unwrap_or_default();
    page.marked(
        tone,
        &format!("HSP is {}", health.service_status),
        &format!("{scope}, up {uptime}, PID {}, version {}", health.pid, health.version),
    );
    health.reasons.iter().for_each(|reason| page.marked(tone, "  - ", reason));
    page.blank();
    describe_fleet(health, page);
    let most = if all { usize::MAX } else { NAMES_SHOWN };
    match report.failing_by_group(most) {
        groups if groups.is_empty() || group.is_some() => {}
        groups => page.field("Failing", &groups),
    }
    if !paused_endpoints.is_empty() {
        let names = paused_endpoints.iter().map(|e| e.name.as_ref().unwrap_or(&e.url).to_string());
        page.field("Paused", &text::first_few(names, most));
    }
    describe_delivery(health, page);
    describe_config(health, page);
    if !failing_endpoints.is_empty() {
        page.blank();
        page.line("Failing endpoints, by cause");
        let now = SystemTime::now();
        let failures = failing_endpoints.iter().map(|endpoint| {
            let cause = endpoint.last_error.as_deref().unwrap_or_default();
            (cause, describe_failure(endpoint, group.is_none(), now))
        });
        page.failures(failures, all);
    }
}

fn describe_fleet(health: &Snapshot, page: &mut Page) {
    let Snapshot {
        endpoints,
        endpoints_failing: failing,
        endpoints_paused: paused,
        endpoints_pending: new,
        ..
    } = *health;
    let ok = endpoints.saturating_sub(failing + paused + new);
    let mut counts = format!("{endpoints} listed: {ok} ok, {failing} failing");
    for (count, state) in [(paused, "paused"), (new, "not polled yet")] {
        if count > 0 {
            counts += &format!(", {count} {state}");
        }
    }
    page.field("Endpoints", &counts);
}

fn describe_delivery(health: &Snapshot, page: &mut Page) {
    let Snapshot { grpc, buffer, spool, polls_skipped: skipped, .. } = health;
    let SampleCounts { collected, restored, delivered, pending, dropped, .. } = health.samples;
    let (requests, bytes) =
        (text::count(grpc.requests_delivered, "request"), text::size(grpc.bytes_delivered));
    let connection = &health.grpc_connection_status;
    page.field(
        "Core",
        &format!(
            "{connection}; {requests} ({bytes}) delivered, {} sent again",
            grpc.requests_resent
        ),
    );
    let restored = if restored > 0 { format!(" {restored} restored,") } else { String::new() };
    page.field("Samples", &format!("{collected} collected,{restored} {delivered} delivered, {pending} pending, {dropped} dropped"));
    page.field(
        "Skipped",
        &format!(
            "{} because the buffer was full, {} because the previous poll had not finished",
            text::count(skipped.backpressure, "poll"),
            skipped.overrun
        ),
    );
    let held = if buffer.backpressure { "; polls are held back" } else { "" };
    page.field("Buffer", &format!("{} of {}{held}", buffer.messages, buffer.capacity));
    let damage = (spool.damaged_bytes > 0)
        .then(|| format!("; {} were damaged", text::size(spool.damaged_bytes)));
    let unreadable = (spool.unreadable_files > 0)
        .then(|| format!("; cannot read {}", text::count(spool.unreadable_files, "file")));
    let set_aside = (spool.set_aside > 0)
        .then(|| format!("; {} set aside", text::count(spool.set_aside, "sample")));
    let error = spool.error.as_ref().map(|error| format!("; {error}"));
    page.field(
        "Spool",
        &[Some(text::size(spool.bytes)), set_aside, damage, unreadable, error]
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

fn describe_failure(endpoint: &EndpointStatus, with_group: bool, now: SystemTime) -> String {
    let group = endpoint.group.as_deref().filter(|_| with_group);
    let title = text::titled(endpoint.name.as_deref(), group, &endpoint.url);
    let since = endpoint.failing_since.map_or(now, |since| since.0);
    let seconds = now.duration_since(since).unwrap_or_default().as_secs();
    let next = endpoint
        .next_poll_in_seconds
        .map_or("trying now".to_owned(), |seconds| format!("next try in {seconds:.0} s"));
    format!(
        "{title}: since {:.19}Z ({}), {next}",
        text::timestamp(since).to_string(),
        text::duration(Duration::from_secs(seconds))
    )
}
