use serde_json::json;

use crate::send::outbox::Outbox;
use crate::testing::{at, config};

/// With the envelope and the brackets, a request of exactly 4 MiB.
const FULL: usize = (4 << 20) - 9;

fn outbox(message_lens: &[usize]) -> Outbox {
    let mut outbox = Outbox::new(&config(json!({})).grpc);
    message_lens.iter().for_each(|len| outbox.push(*len, at(10.0), |_| {}));
    outbox
}

/// Verifies: FR-32
#[test]
fn a_batch_is_due_in_time_to_be_sent_within_the_delay() {
    assert_eq!((outbox(&[]).batch_due(), outbox(&[5]).batch_due()), (None, Some(at(10.95))));

    let quick = Outbox::new(&config(json!({ "grpc.max_batch_delay_seconds": 0.1 })).grpc);
    assert_eq!(quick.due_for(at(0.0)), at(0.09));
}

/// Verifies: FR-31, NFR-2, ADR-10
#[test]
fn mcdc_there_is_room_in_the_batch_or_else_in_the_window_or_else_for_a_lone_request() {
    for (lens, next, has_room) in [
        (&[FULL, FULL, FULL, FULL, 10][..], 10, true),
        (&[FULL, FULL, FULL, FULL, 10], FULL, false),
        (&[FULL, FULL, FULL, FULL], FULL, true),
        (&[FULL, FULL, FULL, FULL + 1], FULL, false),
        (&[17 << 20], 10, true),
    ] {
        assert_eq!(outbox(lens).has_room_for(next), has_room, "{lens:?} {next}");
    }
}

#[test]
fn a_delivery_makes_room_in_the_window_for_the_batch() {
    let mut outbox = outbox(&[FULL, FULL, FULL, FULL, 10, 10]);
    assert_eq!((outbox.len(), outbox.requests(), outbox.batch_due()), (6, 4, None));

    assert_eq!(outbox.pop(at(11.0)), (1, 4 << 20));

    assert_eq!((outbox.len(), outbox.requests(), outbox.batch_due()), (5, 3, Some(at(10.95))));
    outbox.push(FULL, at(11.0), |_| {});
    assert_eq!((outbox.requests(), outbox.batch_due()), (4, None));
}

#[test]
fn messages_are_listed_oldest_first_across_requests_and_the_batch() {
    let mut outbox = outbox(&[1, 2, FULL, 3, 4]);
    assert!(outbox.messages(1).map(<[u8]>::len).eq([2, FULL, 3, 4]) && outbox.has_batch());

    outbox.seal();

    assert!(outbox.messages(3).map(<[u8]>::len).eq([3, 4]) && !outbox.has_batch());
}

/// Verifies: NFR-2
#[test]
fn whole_buffers_are_kept_for_reuse_until_they_have_lain_idle_for_5_s() {
    let mut outbox = outbox(&[FULL, FULL, 10, FULL, 10, FULL, FULL - 100]);

    let spares = [0.0, 1.0, 4.9, 5.0, 6.0].map(|time| {
        outbox.pop(at(time));
        outbox.spares.len()
    });
    assert_eq!(spares, [1, 2, 2, 2, 1]);

    outbox.seal();
    assert_eq!(outbox.spares.len(), 0);
}
