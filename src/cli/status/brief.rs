//! `hsp status --brief`: one line in the form of the Monitoring Plugins' guidelines.

use super::Report;
use crate::cli::Exit;
use crate::status::ReloadResult;
use crate::text;

const GROUPS_NAMED: usize = 3;

/// `|` would begin the performance data.
pub fn line(exit: Exit, summary: &str) -> String {
    let state = match exit {
        Exit::Good => "OK",
        Exit::Bad => "WARNING",
        Exit::Critical => "CRITICAL",
        Exit::WrongCall => "UNKNOWN",
    };
    format!("HSP {state} - {}", summary.replace('|', "/"))
}

pub fn report(report: &Report, group: Option<&str>) -> String {
    let health = &report.health;
    let (failing, endpoints) = (health.endpoints_failing, health.endpoints);
    let mut summary = group.map(|group| format!("{group}: ")).unwrap_or_default();
    summary += &health.summary();
    match report.failing_by_group(GROUPS_NAMED) {
        groups if groups.is_empty() || group.is_some() => {}
        groups => summary += &format!("; failing in {groups}"),
    }
    if health.config.last_reload.as_ref().is_some_and(|last| last.result == ReloadResult::Refused) {
        summary += "; the last reload was refused";
    }
    let skipped = health.polls_skipped.backpressure + health.polls_skipped.overrun;
    let data = [
        format!("endpoints={endpoints};;;0"),
        format!("failing={failing};;;0;{endpoints}"),
        format!("paused={};;;0;{endpoints}", health.endpoints_paused),
        format!("collected={}c", health.samples.collected),
        format!("delivered={}c", health.samples.delivered),
        format!("pending={};;;0", health.samples.pending),
        format!("dropped={}c", health.samples.dropped),
        format!("skipped={skipped}c"),
        format!("spool={}B;;;0", health.spool.bytes),
    ];
    format!("{} | {}", line(report.exit(), &text::printable(&summary)), data.join(" "))
}
