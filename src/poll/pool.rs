//! The workers' idle stack. The last to fall idle is the first to be woken, so a few threads stay
//! warm and the others' stacks are never touched.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::os;
use crate::threads::{self, lock};

/// After hung devices have kept every worker busy, memory is back to normal this much later.
const COOLS_AFTER: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct IdleWorkers(Mutex<Vec<Arc<Sleeper>>>);

pub struct Sleeper {
    thread: Thread,
    woken: AtomicBool,
}

impl Sleeper {
    pub fn current() -> Arc<Self> {
        Arc::new(Self { thread: thread::current(), woken: AtomicBool::new(false) })
    }
}

impl IdleWorkers {
    /// Sleeps until woken, unless there is work. `has_work` is asked under the stack's lock, so
    /// that work which arrives meanwhile finds this worker on the stack. If the sleep lasts, the
    /// worker gives back its `tools` and the stack that it used.
    pub fn sleep<T>(
        &self,
        me: &Arc<Sleeper>,
        tools: &mut Option<T>,
        has_work: impl FnOnce() -> bool,
    ) {
        {
            let mut stack = lock(&self.0);
            if has_work() {
                return;
            }
            stack.push(me.clone());
        }
        let mut cools = tools.is_some().then(|| Instant::now() + COOLS_AFTER);
        while !me.woken.swap(false, Ordering::Acquire) {
            if cools.take_if(|time| *time <= Instant::now()).is_some() {
                *tools = None;
                os::release_unused_stack();
            }
            threads::park_until(cools);
        }
    }

    /// Wakes `count` workers. Returns false if there were not that many.
    pub fn wake(&self, count: usize) -> bool {
        (0..count).all(|_| {
            let Some(sleeper) = lock(&self.0).pop() else { return false };
            sleeper.woken.store(true, Ordering::Release);
            sleeper.thread.unpark();
            true
        })
    }
}
