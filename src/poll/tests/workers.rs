//! How workers are woken, and what a panic does to one.

use crate::poll::scheduler::contain_panic;
use crate::poll::wake_policy::{NewJobs, WakePolicy};
use crate::testing::{at, secs};

/// A slot of 100 polls that took `before` seconds the last time, and take `now` this time.
/// Returns the workers that were woken, and the milliseconds until the last poll started.
fn slot(before: f64, now: f64) -> (usize, u32) {
    let (mut policy, mut added, mut queued) = (WakePolicy::default(), jobs(100, before), 100);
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

fn jobs(count: usize, took_before: f64) -> NewJobs {
    let mut added = NewJobs::default();
    (0..count).for_each(|_| added.count(secs(took_before)));
    added
}

fn quick(count: usize) -> NewJobs {
    jobs(count, 0.0)
}

fn slow(count: usize) -> NewJobs {
    jobs(count, 0.05)
}

#[test]
fn a_queue_that_moves_gets_no_more_workers_and_one_that_stands_still_gets_one_per_job() {
    // 60 jobs, and 41 more before the check. Two of them have gone to the workers that were woken.
    for (left, woken) in [(0, 0..=0), (49, 0..=0), (75, 40..=60), (99, 99..=99)] {
        let mut policy = WakePolicy::default();
        assert_eq!(policy.workers_to_wake(at(0.0), 60, quick(60)), 1);
        let check = policy.next_check().unwrap();
        let earlier = check - secs(0.001);
        assert_eq!(policy.workers_to_wake(earlier, 59, quick(0)), 0);
        assert_eq!(policy.workers_to_wake(earlier, 100, quick(41)), 1);
        assert_eq!(policy.next_check(), Some(check), "new jobs do not put the check off");

        assert!(woken.contains(&policy.workers_to_wake(check, left, quick(0))), "{left}");

        assert_eq!(policy.next_check() > Some(check), left > 0);
    }
}

#[test]
fn a_queue_that_was_held_gets_a_worker_at_once() {
    let mut policy = WakePolicy::default();
    policy.workers_to_wake(at(0.0), 10, quick(10));
    policy.stop_checking();
    assert_eq!(policy.next_check(), None);

    assert_eq!(policy.workers_to_wake(at(5.0), 10, quick(0)), 1);
}

#[test]
fn jobs_that_are_known_to_take_time_get_their_workers_at_once() {
    let mut policy = WakePolicy::default();

    assert_eq!([0.0, 0.01].map(|time| policy.workers_to_wake(at(time), 100, slow(100))), [100; 2]);
}

#[test]
fn slow_jobs_that_come_just_after_others_get_workers_only_if_none_has_taken_them_by_the_check() {
    for (left, woken) in [(0, 0), (99, 99)] {
        let mut policy = WakePolicy::default();
        policy.workers_to_wake(at(0.0), 100, slow(100));

        assert_eq!(policy.workers_to_wake(at(0.002), 100, slow(100)), 1);

        let check = policy.next_check().unwrap();
        assert_eq!(policy.workers_to_wake(check, left, slow(0)), woken);
    }
}

/// Verifies: Arch-5, Norm-3
#[test]
fn a_panic_in_a_poll_is_a_failed_attempt_and_the_worker_goes_on() {
    let attempt = contain_panic(|| panic!("bad {}", "\u{1b}[2J"));

    assert_eq!(&*attempt.body.unwrap_err().cause, "internal error: bad \\u{1b}[2J");
}
