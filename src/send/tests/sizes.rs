//! How full a request is, and a Core that takes less.

use serde_json::json;

use crate::send::End;
use crate::simulation::{Bench, CoreState};
use crate::testing::for_each_seed;

fn too_large() -> End {
    End::Refused("it is too large; see grpc.max_request_bytes".into())
}

/// The bytes of each request from `first` on.
fn bytes(bench: &Bench, first: usize) -> Vec<usize> {
    bench.core.requests[first..].iter().map(|request| request.bytes).collect()
}

/// Verifies: FR-31, FR-33, ADR-3
#[test]
fn no_request_passes_its_limit_and_none_could_have_held_the_next_message() {
    for_each_seed(100, |random| {
        let (receiver, limit) = (random.i32(..) >> random.u32(..32), random.usize(2000..20_000));
        let mut bench = Bench::new(json!({
            "grpc.receiver_id": receiver,
            "grpc.max_request_bytes": limit,
            "http_polling.max_body_bytes": limit / 4,
        }));
        (0..60).for_each(|_| bench.fetch(1, random.usize(..=limit / 4)));

        bench.wait(2.0);

        assert_eq!(bench.core.missing(), [0; 0]);
        let envelope = bench.config.grpc.envelope();
        let array_len = |serials: &[u32]| {
            1 + serials
                .iter()
                .map(|serial| bench.core.samples[*serial as usize].message_len + 1)
                .sum::<usize>()
        };
        for pair in bench.core.requests.windows(2) {
            let with_next = [&pair[0].serials[..], &pair[1].serials[..1]].concat();
            assert_eq!(pair[0].bytes, envelope.request_len(array_len(&pair[0].serials)));
            assert!(pair[0].bytes <= limit && envelope.request_len(array_len(&with_next)) > limit);
        }
    });
}

/// Verifies: FR-30, FR-31
#[test]
fn a_request_is_halved_from_its_third_failure_on_and_doubles_back() {
    let mut bench = Bench::new(json!({}));
    bench.core.state = CoreState::Forgetful;
    bench.fetch(64, 100);
    bench.wait(4.5 * 35.0);
    assert_eq!(bench.request_sizes(0), [64, 64, 64, 32, 16]);

    bench.core.state = CoreState::Prompt;
    bench.fetch(100, 100);
    bench.wait(35.0);

    assert_eq!(bench.request_sizes(5), [8, 15, 31, 63, 47]);
    assert_eq!(bench.logged("Requests are now limited"), 0);
}

/// Verifies: FR-31
#[test]
fn an_outage_does_not_shrink_requests() {
    let mut bench = Bench::in_outage(json!({}));
    bench.poll_for(60.0, 10, 1000);

    bench.core.state = CoreState::Prompt;
    bench.wait(6.0);

    assert!(bytes(&bench, 0)[0] > 4_190_000, "{:?}", bytes(&bench, 0));
}

/// Verifies: FR-31, US-2
#[test]
fn a_lower_limit_of_the_core_or_a_slow_link_becomes_a_standing_limit_that_is_logged_once() {
    for end in [too_large(), End::Failed("timed out".into())] {
        let mut bench = Bench::in_outage(json!({}));
        bench.poll_for(20.0, 10, 1000);
        (bench.core.state, bench.core.size_limit) = (CoreState::Prompt, Some((200_000, end)));

        bench.poll_for(60.0, 20, 1000);
        assert!(bench.samples().oldest_pending_seconds < 1.1, "{:?}", bytes(&bench, 0));
        let streams = bench.core.streams;
        bench.poll_for(60.0, 20, 1000);

        assert_eq!((bench.core.streams, bench.spool().set_aside), (streams, 0));
        assert_eq!(bench.logged("Requests are now limited"), 1);
    }
}

/// Verifies: FR-31
#[test]
fn a_standing_limit_is_tested_again_after_15_minutes() {
    for is_lifted in [false, true] {
        let mut bench = Bench::new(json!({}));
        bench.core.size_limit = Some((1500, too_large()));
        bench.poll_for(100.0, 1, 100);
        let streams = bench.core.streams;
        if is_lifted {
            bench.core.size_limit = None;
        }

        bench.poll_for(750.0, 1, 100);
        assert_eq!((bench.core.streams, bench.logged("larger requests again")), (streams, 0));
        bench.poll_for(150.0, 1, 100);

        assert_eq!(bench.core.streams, streams + usize::from(!is_lifted));
        assert_eq!(bench.logged("larger requests again"), usize::from(is_lifted));
        assert_eq!(bench.logged("Requests are now limited"), 1);
    }
}

/// Verifies: FR-31, NFR-8, US-2
#[test]
fn a_core_that_needs_2_s_per_request_gets_fewer_and_fuller_ones() {
    let mut bench = Bench::new(json!({}));
    bench.core.seconds_per_request = 2.0;

    bench.poll_for(120.0, 10, 100);

    assert!(bench.request_sizes(1).iter().all(|samples| (190..=210).contains(samples)));
    assert!(bench.core.longest_delay() < 2.1 && bench.samples().oldest_pending_seconds < 4.1);
}

/// Verifies: NFR-8, US-3
#[test]
fn a_core_that_cannot_keep_up_makes_samples_overdue() {
    let mut bench =
        Bench::new(json!({ "grpc.max_request_bytes": 2000, "http_polling.max_body_bytes": 100 }));
    bench.core.seconds_per_request = 2.0;

    bench.poll_for(20.0, 1, 100);

    assert!(bench.hsp.status(bench.now).overdue.as_secs() >= 5);
}
