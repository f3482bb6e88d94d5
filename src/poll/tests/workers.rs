//! How workers are woken, and what a panic does to one.

use crate::poll::scheduler::contain_panic;
use crate::poll::wake_policy::{NewJobs, WakePolicy};
use crate::testing::{at, secs};

/// A slot of 100 polls that took `before` seconds the last time, and take `now` this time.
/// Returns the workers that were woken, and the milliseconds until the last poll started.
fn slot(before: f64, now: f64) -> (usize, u32) {
    let (mut policy, mut added, mut queued) = (WakePolicy::default(), NewJobs::default(), 100);
    (0..queued).for_each(|_| added.count(secs(before)));
    let mut free_at = Vec::new();
    for step in 0.. {
        let time = at(f64::from(step) / 10_000.0);
        if step == 0 || policy.next_check() == Some(time) {
            free_at.extend(vec![
                time;
                policy.workers_to_wake(time, queued, std::mem::take(&mut added))
            ]);
        }
        for free in free_at.iter_mut().filter(|free| **free <= time).take(queued) {
            (*free, queued) = (time + secs(now), queued - 1);
        }
        if queued == 0 {
            assert_eq!((policy.workers_to_wake(time, 0, added), policy.next_check()), (0, None));
            return (free_at.len(), step / 10);
        }
    }
    unreachable!()
}

/// Verifies: FR-20, NFR-1
#[test]
fn quick_devices_share_a_few_workers_and_slow_or_hanging_ones_soon_have_one_each() {
    let (workers, millis) = slot(0.0001, 0.0001);
    assert!(workers <= 8 && millis <= 10, "{workers} workers, {millis} ms");
    let (workers, millis) = slot(0.002, 0.002);
    assert!(workers <= 50 && millis <= 10, "{workers} workers, {millis} ms");
    // Known to be slow, and suddenly hanging.
    assert!(slot(0.05, 0.05).1 <= 10);
    assert!(slot(0.0001, 30.0).1 <= 20);
}

/// Verifies: Arch-5, Norm-3
#[test]
fn a_panic_in_a_poll_is_a_failed_attempt_and_the_worker_goes_on() {
    let attempt = contain_panic(|| panic!("bad {}", "\u{1b}[2J"));

    assert_eq!(&*attempt.body.unwrap_err().cause, "internal error: bad \\u{1b}[2J");
}
