use log::Level;
use serde_json::json;

use crate::send::outage::Outage;
use crate::testing::{at, config};

fn outage() -> Outage {
    Outage::new(&config(json!({})).grpc.server)
}

fn lines(outage: &mut Outage, time: f64) -> Vec<String> {
    outage.take_lines(at(time)).into_iter().map(|(level, line)| format!("{level} {line}")).collect()
}

/// Verifies: FR-6
#[test]
fn a_day_of_tries_warns_at_once_and_then_once_per_minute() {
    let mut outage = outage();
    let mut warned = Vec::new();

    for second in (0..86_400).step_by(5) {
        outage.note_failure("refused", at(second.into()));
        warned.extend(
            outage.take_lines(at(second.into())).into_iter().map(|(level, _)| (second, level)),
        );
    }

    assert!(warned.into_iter().eq((0..86_400).step_by(60).map(|second| (second, Level::Warn))));
}

/// Verifies: FR-6, FR-30
#[test]
fn an_outage_tells_each_cause_once_and_ends_only_with_a_delivery() {
    let mut outage = outage();
    for time in [10.0, 15.0] {
        outage.note_failure("refused", at(time));
        outage.stream_is_up(false);
        outage.note_failure("code 7", at(time));
    }
    assert_eq!(outage.next_reminder(), Some(at(70.0)));
    assert_eq!(
        lines(&mut outage, 70.0),
        [
            "WARN HSP cannot deliver to the Core at 127.0.0.1:50051: refused",
            "INFO The stream to the Core at 127.0.0.1:50051 is up",
            "WARN HSP cannot deliver to the Core at 127.0.0.1:50051: code 7",
            "WARN Nothing delivered for 60 s: cannot deliver to the Core at 127.0.0.1:50051: code 7",
        ]
    );

    outage.end(at(80.0));
    outage.end(at(81.0));
    assert_eq!(lines(&mut outage, 200.0), ["INFO Delivery has resumed after 70 s"]);
    assert_eq!((outage.trouble(), outage.next_reminder()), (None, None));

    outage.note_failure("refused", at(300.0));
    assert_eq!(lines(&mut outage, 300.0).len(), 1);
}

#[test]
fn a_core_with_ever_new_errors_cannot_flood_the_log() {
    let mut outage = outage();

    (0..100).for_each(|number| {
        outage.note_failure(&format!("error {number}; see grpc.method"), at(0.0))
    });

    assert_eq!(lines(&mut outage, 0.0).len(), 1);
}

#[test]
fn a_refusal_is_logged_once_per_minute_and_not_during_an_outage() {
    let mut outage = outage();
    let mut is_logged = |time, fails| {
        if fails {
            outage.note_failure("gone", at(time));
        }
        outage.note_refusal("code 7", at(time));
        lines(&mut outage, time).concat().contains("is there, but code 7")
    };

    let logged = [(0.0, false), (59.0, false), (60.0, false), (120.0, true)]
        .map(|(time, fails)| is_logged(time, fails));

    assert_eq!(logged, [true, false, true, false]);
}
