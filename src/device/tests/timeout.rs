use crate::device::timeout::Timeout;
use crate::testing::{at, secs};

/// Verifies: FR-15
#[test]
fn the_timeout_is_30_s_of_waiting_however_long_the_process_was_stopped() {
    for (stopped, ends) in [(0.0, 30.0), (3600.0, 3629.0)] {
        let (mut timeout, mut now) = (Timeout::new(secs(30.0), at(0.0)), at(0.0));
        now += timeout.next_wait(now).unwrap() + secs(stopped);

        while let Some(wait) = timeout.next_wait(now) {
            now += wait;
        }

        assert_eq!(now, at(ends));
    }
}
