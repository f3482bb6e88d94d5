//! Which messages stay in memory, which are read next, and how old the oldest is.

use std::ops::Range;

use crate::backlog::Layout;
use crate::backlog::queue::{Limit, Queue};
use crate::testing::{at, sample};

const MIB: usize = 1 << 20;
const ONE: Limit = Limit { messages: 1, bytes: usize::MAX };

/// 30 messages on disk, of 1 MiB each. Memory has these, and room for 17.
fn holding(numbers: impl IntoIterator<Item = u64>) -> Queue {
    let mut queue = Queue::new(Layout { headroom: 0, max_array_bytes: MIB }, 0..30, at(0.0));
    let message = vec![b'x'; MIB - ",".len()];
    numbers.into_iter().for_each(|number| queue.restore(number, &message, at(0.0)));
    queue
}

/// Three new messages, fetched at 1, 2 and 3 s, of which this one is only on disk.
fn three_without(number: u64) -> Queue {
    let mut queue = Queue::new(Layout { headroom: 0, max_array_bytes: 0 }, 0..0, at(0.0));
    [1.0, 2.0, 3.0].into_iter().for_each(|time| queue.push(&sample("a", at(time))));
    assert!(queue.memory.evict(number..number + 1, at(3.0)));
    queue
}

/// Verifies: NFR-2
#[test]
fn room_is_made_from_what_is_needed_last_and_then_from_what_is_under_way() {
    for (in_memory, sent, bytes, evicted) in [
        (0..16, 0, 0, 0..0),
        (0..17, 0, 0, 16..17),
        (0..16, 0, 2 * MIB, 14..16),
        (13..30, 23, 0, 22..23),
        // 8 MiB are kept free for what has to be read.
        (20..28, 0, 0, 0..0),
        (20..29, 0, 0, 28..29),
    ] {
        let mut queue = holding(in_memory.clone());
        queue.sent = sent;

        assert!(queue.make_room(bytes, at(0.0)));

        let gone = in_memory.clone().filter(|number| queue.message(*number).is_none());
        assert_eq!(Vec::from_iter(gone), Vec::from_iter(evicted), "{in_memory:?} {sent}");
    }
}

/// Verifies: US-2
#[test]
fn what_is_not_on_disk_and_what_is_sent_next_never_give_way() {
    let mut unwritten = holding(0..17);
    unwritten.written = 0;
    assert!(!unwritten.make_room(0, at(0.0)) && unwritten.memory.bytes() == 17 * MIB);

    let mut huge = holding([]);
    huge.sent = 5;
    huge.restore(5, &vec![b'x'; 17 * MIB], at(0.0));
    assert!(!huge.make_room(0, at(0.0)) && huge.message(5).is_some());
}

#[test]
fn reading_stays_8_mib_ahead_and_with_memory_full_brings_only_what_is_sent_next() {
    let to_read = |first: Range<u64>, later: Range<u64>| holding(first.chain(later)).to_read();

    assert_eq!(to_read(0..7, 0..0), Some(7..30));
    assert_eq!(to_read(0..8, 0..0), None);
    assert_eq!(to_read(0..1, 10..25), Some(1..10));
    assert_eq!(to_read(0..1, 10..26), None);
    assert_eq!(to_read(0..0, 10..27), Some(0..10));
}

/// Verifies: NFR-8
#[test]
fn the_oldest_sample_on_disk_counts_as_old_as_the_last_one_before_it() {
    for (on_disk, delivered, oldest) in [(1, 0, 1.0), (0, 1, 0.0)] {
        let mut queue = three_without(on_disk);
        queue.sent = delivered;
        let batch = queue.batch(ONE).unwrap();

        queue.note_delivered(&batch);
        queue.remove(batch.numbers, at(3.0));

        assert_eq!(queue.fetched(0), Some(at(oldest)));
    }
}

/// Verifies: NFR-8
#[test]
fn the_age_of_the_oldest_sample_is_remembered_when_it_leaves_memory() {
    let mut queue = three_without(0);
    queue.remove(0..1, at(3.0));

    queue.memory.evict(1..2, at(3.0));

    assert_eq!([queue.fetched(0), queue.fetched(3)], [Some(at(2.0)), None]);
}

/// Verifies: FR-32
#[test]
fn a_batch_is_full_if_it_has_all_that_it_may_hold_or_other_messages_follow() {
    for (sent, messages, is_full) in [(2, 2, false), (2, 1, true), (1, 2, true)] {
        let mut queue = three_without(0);
        queue.sent = sent;

        assert_eq!(queue.batch(Limit { messages, ..ONE }).unwrap().is_full, is_full);
    }
}
