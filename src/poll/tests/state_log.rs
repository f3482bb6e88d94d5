use std::sync::Arc;

use crate::config::Endpoint;
use crate::poll::state_log::StateLog;
use crate::status::EndpointState::{self, Failed, Ok, Paused, Pending, Rejected, Retrying};
use crate::testing::at;

type Change = (EndpointState, EndpointState);

fn note(
    log: &mut StateLog,
    number: usize,
    change: Change,
    cause: &str,
    time: f64,
) -> Option<String> {
    let mut endpoint = Endpoint::new(&format!("http://d{number}")).unwrap();
    (endpoint.name, endpoint.group) = (Some(format!("Pump {number}").into()), Some("Süd".into()));
    let cause = (!cause.is_empty()).then(|| cause.into());
    let line = log.note(&Arc::new(endpoint), change, cause, at(time));
    line.map(|(level, line)| format!("{level} {line}"))
}

fn summary(log: &mut StateLog, time: f64) -> Vec<String> {
    log.take_summary(at(time), false).lines().into_iter().map(|(_, line)| line).collect()
}

/// Verifies: FR-21, Arch-3
#[test]
fn only_a_change_of_state_is_logged() {
    let mut log = StateLog::default();
    for quiet in [(Pending, Ok), (Ok, Ok), (Failed, Failed), (Rejected, Rejected), (Failed, Paused)]
    {
        assert_eq!(note(&mut log, 1, quiet, "", 0.0), None);
    }

    assert_eq!(
        note(&mut log, 1, (Ok, Rejected), "too large", 0.0).unwrap(),
        "WARN Endpoint Pump 1 (Süd, http://d1) had a reply rejected: too large"
    );
    assert_eq!(
        note(&mut log, 1, (Failed, Ok), "", 0.0).unwrap(),
        "INFO Endpoint Pump 1 (Süd, http://d1) recovered"
    );
    assert_eq!(log.take_summary(at(0.0), true).lines(), []);
}

/// Verifies: Arch-3, FR-20
#[test]
fn a_fleet_that_fails_at_once_is_named_in_few_lines_and_delays_no_other_change() {
    let mut log = StateLog::default();
    let cause =
        |number| if number % 2 == 0 { "refused".to_owned() } else { format!("odd {number}") };

    let mut lines =
        Vec::from_iter((0..1000).filter_map(|n| note(&mut log, n, (Ok, Retrying), &cause(n), 0.0)));

    assert!(lines.len() == 10 && note(&mut log, 0, (Retrying, Failed), "", 0.0).is_some());
    assert_eq!(summary(&mut log, 1.9), [""; 0]);
    lines.extend(summary(&mut log, 2.0));
    assert!(
        lines[10].starts_with(
            "In the last 2 s, 143 endpoints failed and will be retried (refused): Pump"
        ),
        "{}",
        lines[10]
    );
    assert!(lines.len() < 30 && lines.iter().all(|line| line.len() < 4500), "{}", lines.len());
    let lines = lines.concat();
    assert!((0..1000).all(|number| lines.matches(&format!("Pump {number} (")).count() == 1));
}

/// Verifies: Arch-3, FR-20
#[test]
fn endpoints_that_keep_changing_get_three_summaries_per_minute_with_their_latest_state() {
    let mut log = StateLog::default();
    let mut summaries = Vec::new();
    for second in 0..=62 {
        let time = f64::from(second);
        let (change, cause) =
            if second % 2 == 0 { ((Ok, Retrying), "reset") } else { ((Retrying, Ok), "") };
        (0..100).for_each(|number| drop(note(&mut log, number, change, cause, time)));
        let lines = summary(&mut log, time + 0.5).concat();
        summaries.extend((!lines.is_empty()).then_some((second, lines)));
    }

    assert_eq!(Vec::from_iter(summaries.iter().map(|summary| summary.0)), [2, 5, 8, 62]);
    assert!(summaries[1].1.contains("endpoints failed and recovered (reset): Pump 0 "));
    assert!(
        summaries[3].1.starts_with("In the last 53.5 s, 100 endpoints failed and will be retried")
    );
}
