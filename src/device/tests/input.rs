//! The buffer that a worker reads replies into.

use crate::device::reply::Input;

/// Receives `len` bytes, and returns how much room there was.
fn receive(input: &mut Input, len: usize) -> usize {
    let mut offered = 0;
    let receive = |room: &mut [u8]| {
        offered = room.len();
        Ok(len)
    };
    input.fill(receive).unwrap();
    offered
}

/// Verifies: NFR-2
#[test]
fn a_reply_that_fills_the_buffer_gets_a_large_one_and_the_next_reply_starts_small_and_empty() {
    let mut input = Input::default();
    assert_eq!([8192, 1].map(|len| receive(&mut input, len)), [8 << 10, 120 << 10]);

    input.clear();

    assert_eq!((input.unread().len(), receive(&mut input, 0)), (0, 8 << 10));
}
