//! The buffers that hold messages.

use std::sync::Arc;

use crate::backlog::Layout;
use crate::backlog::block::Block;
use crate::backlog::memory::Memory;
use crate::backlog::queue::{Limit, Queue};
use crate::testing::at;

const LAYOUT: Layout = Layout { headroom: 4, max_array_bytes: 100 };
const ANY: Limit = Limit { messages: u64::MAX, bytes: usize::MAX };

fn queue_of(lens: &[usize]) -> Queue {
    let mut queue = Queue::new(LAYOUT, 0..lens.len() as u64, at(0.0));
    (0..).zip(lens).for_each(|(number, len)| queue.restore(number, &vec![b'x'; *len], at(0.0)));
    queue
}

/// Verifies: FR-31, ADR-10
#[test]
fn mcdc_a_message_joins_a_block_that_it_continues_and_fits_and_that_is_not_lent() {
    for (number, len, is_lent, joins) in
        [(1, 37, false, true), (2, 37, false, false), (1, 38, false, false), (1, 37, true, false)]
    {
        let mut memory = Memory::new(LAYOUT);
        memory.insert(0, 60, at(0.0), |_| {});
        if is_lent {
            memory.block_mut(0).unwrap().lend(b"");
        }

        memory.insert(number, len, at(0.0), |_| {});

        assert_eq!(memory.blocks_from(0).count() == 1, joins, "{number} {len} {is_lent}");
    }
}

/// Verifies: FR-31
#[test]
fn a_spooled_message_over_the_limit_goes_alone() {
    let batch = queue_of(&[300, 1]).batch(Limit { bytes: 100, ..ANY }).unwrap();

    assert_eq!((batch.numbers, batch.bytes), (0..1, 302));
}

/// Verifies: NFR-2
#[test]
fn only_a_whole_block_of_half_the_limit_or_more_is_lent_and_not_copied() {
    for (lens, messages, is_lent) in [(&[48][..], 1, true), (&[47], 1, false), (&[60, 1], 1, false)]
    {
        let mut queue = queue_of(lens);
        let batch = queue.batch(Limit { messages, ..ANY }).unwrap();

        let (buffer, range) = queue.cut(&batch, b"HD");

        assert_eq!(buffer[range], *format!("HD[{}]", "x".repeat(lens[0])).as_bytes());
        assert_eq!(Arc::strong_count(&buffer) > 1, is_lent, "{lens:?}");
    }
}

/// Verifies: NFR-2
#[test]
fn buffers_are_kept_for_reuse_until_they_have_lain_idle_for_5_s() {
    let mut queue = queue_of(&[60, 60]);
    queue.remove(0..2, at(1.0));

    let spares = [5.999, 6.0].map(|time| {
        queue.memory.release_before(2, at(time));
        queue.memory.spares()
    });

    assert_eq!(spares, [2, 0]);
}

/// Verifies: NFR-2
#[test]
fn a_block_moves_only_into_a_buffer_that_was_used_over_twice_as_far() {
    // Its own buffer is 4 bytes of headroom and "[abcd]".
    for (offered, spare) in [(20, 20), (21, 10)] {
        let mut block = Block::new(0, Vec::new(), 4);
        block.push(4, at(0.0), |out| out.copy_from_slice(b"abcd"));

        assert_eq!(block.swap_into_longer(vec![0; offered]).len(), spare);
        assert_eq!(block.message(0), b"abcd");
    }
}

#[test]
fn a_buffer_that_grpc_still_has_is_not_reused() {
    let mut queue = queue_of(&[60]);
    let (buffer, range) = queue.cut(&queue.batch(ANY).unwrap(), b"");

    queue.remove(0..1, at(0.0));

    assert_eq!((queue.memory.spares(), buffer[range].len()), (0, 62));
}

/// Verifies: ADR-10
#[test]
fn mcdc_a_message_that_was_read_is_kept_if_it_is_undelivered_and_not_in_memory() {
    for (number, bytes) in [(2, 4), (0, 2), (1, 2)] {
        let mut queue = Queue::new(LAYOUT, 1..3, at(0.0));
        queue.restore(1, b"x", at(0.0));

        queue.restore(number, b"y", at(0.0));

        assert_eq!(queue.memory.bytes(), bytes, "{number}");
    }
}

/// Verifies: US-2, NFR-2
#[test]
fn what_is_read_ahead_gives_way_only_if_the_spool_has_everything() {
    for (written, has_room) in [(4, true), (3, false)] {
        let layout = Layout { max_array_bytes: 16 << 20, ..LAYOUT };
        let mut queue = Queue::new(layout, 0..4, at(0.0));
        for (number, len) in [(0, (16 << 20) - 100), (1, 50), (2, 1000), (3, (16 << 20) - 500)] {
            queue.restore(number, &vec![b'x'; len], at(0.0));
        }
        queue.remove(0..1, at(0.0));
        queue.written = written;

        assert_eq!(queue.make_room(0, at(0.0)), has_room);
        assert!(queue.message(1).is_some());
    }
}
