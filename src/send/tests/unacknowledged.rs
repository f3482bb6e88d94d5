//! `grpc.acknowledgements` false: what counts as delivered when the Core says nothing.

use serde_json::{Value, json};

use super::delivery::{Script, gone};
use crate::send::End;
use crate::send::Event::{Ended, GoAway, Up};
use crate::simulation::Bench;

fn silent() -> Value {
    json!({ "grpc.acknowledgements": false })
}

/// Verifies: FR-28, US-2
#[test]
fn a_sample_is_delivered_once_the_stream_has_outlived_its_send_by_the_timeout() {
    let mut script = Script::up(silent(), "ab");
    assert_eq!([script.write(1.0), script.write(2.0)], ["a", "b"]);
    assert_eq!(script.deadline(2.0), Some(31.0));

    let delivered = [30.999, 31.0, 32.0].map(|time| (script.next(time), script.delivered()).1);

    assert_eq!(delivered, [0, 1, 2]);
}

/// Verifies: FR-28, US-2
#[test]
fn a_sample_is_delivered_once_the_stream_has_taken_16_mib_more() {
    let mut bench = Bench::new(silent());

    // Three of these make a request of just under 4 MiB.
    bench.poll_for(1.5, 1, 1_000_000);
    bench.wait(1.0);
    assert_eq!(bench.samples().delivered, 0);
    bench.poll_for(0.3, 1, 1_000_000);
    bench.wait(1.0);

    assert_eq!(bench.samples().delivered, 3);
}

/// Verifies: FR-28, FR-30, US-2
#[test]
fn only_an_ok_after_the_half_close_delivers_what_is_left() {
    let refusal = || Ended(End::Refused("no".into()));
    for (half_closes, end, delivered) in [
        (true, Ended(End::Ok), 1),
        (false, Ended(End::Ok), 0),
        (true, gone(), 0),
        (true, refusal(), 0),
    ] {
        let mut script = Script::up(silent(), "a");
        script.write(1.0);
        if half_closes {
            script.event(GoAway, 1.0);
            assert_eq!([script.next(1.0), script.next(2.0)], ["HalfClose", ""]);
        }

        script.event(end, 2.0);

        assert_eq!(script.delivered(), delivered);
        assert_eq!([script.next(7.0), script.next(7.0)], ["Close", "Open"]);
        script.event(Up, 7.0);
        assert_eq!(script.next(7.0) == "a", delivered == 0);
    }
}

/// Verifies: FR-28, FR-30
#[test]
fn a_write_that_is_blocked_times_out() {
    let mut script = Script::up(silent(), "a");

    assert_eq!([script.next(1.0), script.next(30.999), script.next(31.0)], ["a", "", "Close"]);
    assert!(script.trouble(31.0).contains("did not read a request within 30 s"));
}

/// Verifies: NFR-8
#[test]
fn samples_that_only_wait_for_the_timeout_are_not_overdue_and_not_synced() {
    let mut bench = Bench::new(silent());

    bench.poll_for(60.0, 1, 100);

    let status = bench.hsp.status(bench.now);
    assert!(status.samples.oldest_pending_seconds >= 30.0 && status.overdue.is_zero());
    assert_eq!(bench.disk.state().synced_bytes, 0);
    assert_eq!((bench.stop(), bench.samples().pending, bench.core.streams), (0, 0, 1));
}

/// Verifies: US-2
#[test]
fn a_refused_sample_is_found_and_set_aside_also_without_acknowledgements() {
    let mut bench = Bench::new(silent());
    (bench.core.aborts, bench.core.refused) = (true, [25].into());

    bench.poll_for(200.0, 1, 100);

    assert_eq!((bench.stop(), bench.spool().set_aside), (0, 1));
    assert_eq!(bench.core.missing(), [25]);
}

/// Verifies: US-2
#[test]
fn a_set_aside_sample_is_tried_again_on_a_stream_that_ends_with_it() {
    let mut bench = Bench::new(silent());
    (bench.core.aborts, bench.core.refused) = (true, [25].into());
    bench.poll_for(70.0, 1, 100);
    assert_eq!(bench.spool().set_aside, 1);
    bench.core.refused.clear();

    bench.poll_for(70.0, 1, 100);

    assert_eq!((bench.spool().set_aside, bench.stop(), bench.core.missing()), (0, 0, vec![]));
}
