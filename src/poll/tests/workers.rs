//! How workers are woken, how long they wait, and what a panic does to one.

use crate::poll::patience::Patience;
use crate::poll::ramp::Ramp;
use crate::poll::scheduler::contain_panic;
use crate::testing::{at, secs};

/// The workers woken at each check of a queue of 1000, from which each takes `pace` jobs a check.
fn wakes(pace: usize) -> Vec<usize> {
    let (mut ramp, mut queued) = (Ramp::default(), 1000_usize);
    let mut wakes = vec![ramp.workers_to_wake(at(0.0), queued, queued)];
    while let Some(check) = ramp.next_check() {
        let working =
            if pace == 0 { wakes[wakes.len() - 1] } else { wakes.iter().sum::<usize>() * pace };
        queued = queued.saturating_sub(working);
        wakes.push(ramp.workers_to_wake(check, queued, 0));
    }
    wakes.retain(|count| *count > 0);
    wakes
}

/// Verifies: FR-20, NFR-1
#[test]
fn quick_devices_share_one_worker_and_hanging_ones_soon_have_one_each() {
    assert_eq!(wakes(300), [1]);

    let hanging = wakes(0);
    assert!(hanging.iter().sum::<usize>() == 1000 && hanging.len() <= 8, "{hanging:?}");
}

/// Verifies: FR-15
#[test]
fn the_timeout_is_30_s_of_waiting_however_long_the_process_was_stopped() {
    for (stopped, ends) in [(0.0, 30.0), (3600.0, 3629.0)] {
        let (mut patience, mut now) = (Patience::new(secs(30.0), at(0.0)), at(0.0));
        now += patience.next_wait(now).unwrap() + secs(stopped);

        while let Some(wait) = patience.next_wait(now) {
            now += wait;
        }

        assert_eq!(now, at(ends));
    }
}

/// Verifies: Arch-5, Norm-3
#[test]
fn a_panic_in_a_poll_is_a_failed_attempt_and_the_worker_goes_on() {
    let mut fetcher = None;

    let failure = contain_panic(&mut fetcher, |_| panic!("bad {}", "\u{1b}[2J")).unwrap_err();

    assert_eq!((&*failure.cause, fetcher.is_none()), ("internal error: bad \\u{1b}[2J", true));
    assert_eq!(contain_panic(&mut fetcher, |_| Ok(vec![7])), Ok(vec![7]));
}
