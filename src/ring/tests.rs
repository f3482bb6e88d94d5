use super::*;
use crate::testing::{Wakes, at, sample};

fn ring(capacity: usize, enabled: bool) -> Ring {
    Ring::new(capacity, Backpressure { enabled, threshold_percent: 80 })
}

fn filled(capacity: usize, enabled: bool, samples: usize) -> Ring {
    let ring = ring(capacity, enabled);
    (0..samples).for_each(|number| ring.push(sample(number.to_string(), at(number as f64))));
    ring
}

fn pop(ring: &Ring) -> Option<usize> {
    ring.pop().map(|sample| String::from_utf8(sample.body).unwrap().parse().unwrap())
}

/// Collected, pending and dropped.
fn counts(ring: &Ring) -> [u64; 3] {
    let Counts { collected, pending, dropped, .. } = ring.counts();
    [collected, pending, dropped]
}

/// Verifies: FR-26, ADR-2, ADR-9
#[test]
fn by_default_it_warns_at_210_and_holds_at_240_of_300() {
    let marks = ring(300, true).marks();
    assert_eq!((marks.warn, marks.hold, marks.capacity), (210, Some(240), 300));
    assert_eq!(ring(300, false).marks().hold, None);

    let tiny = Marks::new(1, Backpressure { enabled: true, threshold_percent: 5 });
    assert_eq!((tiny.warn, tiny.hold), (1, Some(1)));
}

/// Verifies: FR-26, US-2, ADR-9
#[test]
fn in_a_full_ring_samples_wait_for_room_first_come_first_served() {
    let ring = filled(300, true, 303);
    let full = RingStatus { messages: 300, capacity: 300, backpressure: true, waiting_for_room: 3 };
    assert_eq!((ring.status(), counts(&ring)), (full, [300, 300, 0]));

    assert_eq!((pop(&ring), counts(&ring)), (Some(0), [301, 300, 0]));
    assert!(std::iter::from_fn(|| pop(&ring)).eq(1..303));
    assert_eq!(counts(&ring), [303, 0, 0]);
}

/// Verifies: FR-27
#[test]
fn without_backpressure_a_full_ring_discards_its_oldest() {
    let ring = filled(300, false, 320);

    assert_eq!(counts(&ring), [320, 300, 20]);
    assert!(std::iter::from_fn(|| pop(&ring)).eq(20..320));
}

/// Verifies: FR-27, ADR-10
#[test]
fn mcdc_a_push_discards_only_without_backpressure_and_when_full() {
    for (backpressure, fill, dropped) in [(false, 4, 1), (true, 4, 0), (false, 3, 0)] {
        assert_eq!(
            filled(4, backpressure, fill + 1).counts().dropped,
            dropped,
            "{backpressure} {fill}"
        );
    }
}

/// Verifies: Arch-7, ADR-10
#[test]
fn mcdc_a_push_wakes_the_sender_if_it_awaits_the_first_or_enough_has_come() {
    // The samples before the push, its size, and whether the sender has asked for the first.
    for (fill, size, asked, wakes) in [
        (0, 1, false, false),
        (0, 1, true, true),
        (1, 1, true, false),
        (51, 1, false, false),
        (52, 1, false, true),
        (53, 1, false, false),
        (0, WAKE_BYTES - 1, false, false),
        (0, 256 * 1024, false, true),
    ] {
        let ring = filled(300, true, fill);
        let sender = Wakes::of(&ring.sender);
        if asked {
            assert_eq!(ring.oldest_or_wake(), (fill > 0).then(|| at(0.0)));
        }
        ring.push(sample(vec![0; size], at(0.0)));
        assert_eq!(sender.take(), wakes, "{fill} {size} {asked}");
    }
}

/// Verifies: ADR-9, ADR-10
#[test]
fn mcdc_a_pop_wakes_the_scheduler_only_if_it_ends_a_hold() {
    for (fill, wakes) in [(240, true), (239, false), (241, false)] {
        let ring = filled(300, true, fill);
        let scheduler = Wakes::of(&ring.scheduler);
        assert_eq!(ring.is_holding(), fill >= 240);
        pop(&ring);
        assert_eq!(scheduler.take(), wakes, "{fill}");
    }
}

#[test]
fn the_sender_is_woken_again_for_the_bytes_that_come_after_it_has_emptied_the_ring() {
    let ring = ring(300, true);
    let sender = Wakes::of(&ring.sender);

    let wakes = [200_000, 100_000, 100_000, 0, 200_000, 100_000].map(|size| {
        match size {
            0 => while ring.pop().is_some() {},
            _ => ring.push(sample(vec![0; size], at(1.0))),
        }
        sender.take()
    });

    assert_eq!(wakes, [false, true, false, false, false, true]);
}

#[test]
fn bytes_that_were_taken_do_not_count_toward_waking_the_sender() {
    let ring = ring(300, true);
    let sender = Wakes::of(&ring.sender);
    ring.push(sample(vec![0; 1000], at(0.0)));
    ring.pop();

    let wakes = [WAKE_BYTES - 1, 1]
        .map(|size| (ring.push(sample(vec![0; size], at(0.0))), sender.take()).1);

    assert_eq!(wakes, [false, true]);
}

#[test]
fn a_passing_hold_and_the_highest_fill_are_each_told_once() {
    let ring = filled(10, true, 12);
    assert_eq!(
        (ring.take_was_holding(), ring.take_was_holding(), ring.take_high_water()),
        (true, true, 10)
    );

    assert_eq!((0..9).filter_map(|_| pop(&ring)).count(), 9);
    ring.push(sample("0", at(0.0)));

    assert_eq!((ring.take_was_holding(), ring.take_was_holding()), (true, false));
    assert_eq!((ring.take_high_water(), ring.take_high_water()), (10, 4));
}

/// Verifies: US-2, ADR-10
#[test]
fn mcdc_it_is_finished_once_closed_and_empty_and_closing_lets_the_waiting_in() {
    assert!(!ring(2, true).is_finished());
    let ring = filled(2, true, 5);
    let sender = Wakes::of(&ring.sender);

    assert!(!ring.is_closed());
    ring.close();
    assert!(ring.is_closed());
    ring.push(sample("too late", at(9.0)));

    assert_eq!((sender.take(), ring.is_finished(), counts(&ring)), (true, false, [5, 5, 0]));
    assert!(std::iter::from_fn(|| pop(&ring)).eq(0..5));
    assert_eq!((ring.is_finished(), counts(&ring)), (true, [5, 0, 0]));
}
