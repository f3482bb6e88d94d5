//! The window of requests that do not count as delivered yet.

use crate::send::in_flight::{Content, InFlight};
use crate::testing::{at, secs};
use crate::wire::WINDOW_BYTES;

fn retry() -> Content {
    Content::Retry(0, String::new())
}

/// Verifies: NFR-2
#[test]
fn a_request_has_room_if_it_fits_the_window_with_those_under_way() {
    let mut in_flight = InFlight::default();
    in_flight.push(retry(), WINDOW_BYTES - 100);

    assert_eq!([100, 101].map(|bytes| in_flight.has_room_for(bytes)), [true, false]);
    assert!(!in_flight.pop().unwrap().is_batch());
    assert!(in_flight.has_room_for(WINDOW_BYTES));
}

/// Verifies: FR-28
#[test]
fn only_requests_that_are_written_count_towards_the_window_that_delivers_the_oldest() {
    for (written, is_delivered) in [(WINDOW_BYTES - 1, false), (WINDOW_BYTES, true)] {
        let mut in_flight = InFlight::default();
        for bytes in [100, written] {
            in_flight.push(retry(), bytes);
            in_flight.mark_written(at(0.0));
        }
        in_flight.push(retry(), 1000);

        assert_eq!(in_flight.pop_outlived(secs(30.0), at(1.0)).is_some(), is_delivered);
    }
}
