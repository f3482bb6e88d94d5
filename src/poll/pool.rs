//! The workers' idle stack. The last to fall idle is the first to be woken, so a few threads stay
//! warm and the others' stacks are never touched.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};

use crate::threads::lock;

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
    /// that work which arrives meanwhile finds this worker on the stack.
    pub fn sleep(&self, me: &Arc<Sleeper>, has_work: impl FnOnce() -> bool) {
        {
            let mut stack = lock(&self.0);
            if has_work() {
                return;
            }
            stack.push(me.clone());
        }
        while !me.woken.swap(false, Ordering::Acquire) {
            thread::park();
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
