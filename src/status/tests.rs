use super::*;
use crate::testing::secs;

fn polling() -> Observations {
    let polls = PollStatus {
        endpoints: 1000,
        failing: 100,
        unfinished: 100,
        starved: 100,
        overdue: secs(4.999),
        ..PollStatus::default()
    };
    Observations {
        phase: Phase::Polling,
        polls,
        max_failed_percent: 10.0,
        backlog: BacklogStatus { overdue: secs(4.999), ..BacklogStatus::default() },
        ..Observations::default()
    }
}

/// Verifies: NFR-8, US-3
#[test]
fn each_reason_alone_degrades_the_service() {
    assert_eq!(Snapshot::from(polling()).service_status, ServiceStatus::Running);
    type Change = fn(&mut Observations);
    let cases: [(Change, &str); 11] = [
        (|seen| seen.stream.trouble = Some("no Core".into()), "no Core"),
        (|seen| seen.polls.in_gap = true, "backpressure"),
        (|seen| seen.is_dropping = true, "discarded"),
        (|seen| seen.backlog.overdue = secs(5.0), "delivery is 5 s behind"),
        (|seen| seen.backlog.spool.error = Some("no disk".into()), "no disk"),
        (|seen| seen.backlog.spool.set_aside = 1, "refuses 1 sample"),
        (|seen| seen.backlog.spool.unreadable_files = 1, "1 unreadable file"),
        (|seen| seen.polls.unfinished = 101, "101 of 1000 endpoints have not finished"),
        (|seen| seen.polls.starved = 101, "101 of 1000 endpoints have skipped"),
        (|seen| seen.polls.failing = 101, "101 of 1000 endpoints"),
        (|seen| seen.polls.overdue = secs(5.0), "the scheduler has stalled for 5 s"),
    ];
    for (change, words) in cases {
        let mut seen = polling();
        change(&mut seen);

        let snapshot = Snapshot::from(seen);

        assert_eq!(snapshot.service_status, ServiceStatus::Degraded);
        assert!(matches!(&snapshot.reasons[..], [reason] if reason.contains(words)), "{words}");
    }
}

/// Verifies: NFR-8
#[test]
fn paused_endpoints_do_not_count_toward_the_share_that_may_fail() {
    let mut seen = polling();
    (seen.polls.paused, seen.polls.unfinished, seen.polls.starved) = (1, 0, 0);

    assert_eq!(
        Snapshot::from(seen).summary(),
        "degraded, 1000 endpoints, 100 failing; 100 of 999 endpoints are failing, which is over \
         health.max_failed_percent; see the devices"
    );
}
