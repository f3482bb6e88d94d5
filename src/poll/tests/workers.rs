//! How workers are woken, and what a panic does to one.

use crate::poll::ramp::{Added, Ramp};
use crate::poll::scheduler::contain_panic;
use crate::testing::{at, secs};

/// A slot of 100 polls that took `before` seconds the last time, and take `now` this time.
/// Returns the workers that were woken, and the milliseconds until the last poll started.
fn slot(before: f64, now: f64) -> (usize, u32) {
    let (mut ramp, mut added, mut queued) = (Ramp::default(), Added::default(), 100);
    (0..queued).for_each(|_| added.count(secs(before)));
    let mut free_at = Vec::new();
    for step in 0.. {
        let time = at(f64::from(step) / 10_000.0);
        if step == 0 || ramp.next_check() == Some(time) {
            free_at
                .extend(vec![time; ramp.workers_to_wake(time, queued, std::mem::take(&mut added))]);
        }
        for free in free_at.iter_mut().filter(|free| **free <= time).take(queued) {
            (*free, queued) = (time + secs(now), queued - 1);
        }
        if queued == 0 {
            assert_eq!((ramp.workers_to_wake(time, 0, added), ramp.next_check()), (0, None));
            return (free_at.len(), step / 10);
        }
    }
    unreachable!()
}

/// Verifies: FR-20, NFR-1
#[test]
fn quick_devices_share_a_few_workers_and_slow_or_hanging_ones_soon_have_one_each() {
    assert_eq!(slot(0.0001, 0.0001), (4, 2));
    assert_eq!(slot(0.002, 0.002), (25, 6));
    assert_eq!(slot(0.05, 0.05), (100, 0));
    assert_eq!(slot(0.0001, 30.0), (100, 14));
}

/// Verifies: Arch-5, Norm-3
#[test]
fn a_panic_in_a_poll_is_a_failed_attempt_and_the_worker_goes_on() {
    let mut fetcher = None;

    let failure = contain_panic(&mut fetcher, |_| panic!("bad {}", "\u{1b}[2J")).unwrap_err();

    assert_eq!((&*failure.cause, fetcher.is_none()), ("internal error: bad \\u{1b}[2J", true));
    assert_eq!(contain_panic(&mut fetcher, |_| Ok(vec![7])), Ok(vec![7]));
}
