//! Waiting on conditions.

use std::thread;
use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(25);

/// What `look` finds, or `None` after the timeout.
pub fn look_for<T>(mut look: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let found = look();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, look: impl FnMut() -> Option<T>) -> T {
    match look_for(look) {
        Some(found) => found,
        None => panic!("waited in vain for {what}"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
