//! Named threads that say what they are doing, for the thread dump.

use std::any::Any;
use std::cell::OnceCell;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::Instant;

use crate::text;

/// Room for a name look-up or a gzip decoder. Only the pages that a thread touches cost memory.
pub const STACK_BYTES: usize = 512 * 1024;

static REGISTRY: Mutex<Vec<Weak<Entry>>> = Mutex::new(Vec::new());

thread_local! {
    static CURRENT: OnceCell<Arc<Entry>> = const { OnceCell::new() };
}

#[derive(Default)]
struct Entry {
    name: String,
    thread: OnceLock<Thread>,
    heartbeat: AtomicBool,
    task: Mutex<Option<Task>>,
}

#[derive(Clone)]
struct Task {
    step: &'static str,
    subject: Arc<str>,
    since: Instant,
}

/// Starts a thread that the dump knows. Each thread's loop is `#[inline(never)]`, so that a
/// debugger shows its name.
pub fn spawn<T: Send + 'static>(
    name: &str,
    body: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let entry = Arc::new(Entry { name: name.to_owned(), ..Entry::default() });
    lock(&REGISTRY).push(Arc::downgrade(&entry));
    thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES).spawn(move || {
        entry.thread.get_or_init(thread::current);
        CURRENT.with(|current| {
            current.get_or_init(|| entry);
        });
        body()
    })
}

/// Shows this thread as busy with `subject` until the result is dropped.
pub fn busy(step: &'static str, subject: &Arc<str>) -> Busy {
    edit_task(|task| *task = Some(Task { step, subject: subject.clone(), since: Instant::now() }));
    Busy
}

/// Says how far a busy thread has come.
pub fn step(step: &'static str) {
    edit_task(|task| task.iter_mut().for_each(|task| task.step = step));
}

#[must_use]
pub struct Busy;

impl Drop for Busy {
    fn drop(&mut self) {
        edit_task(|task| *task = None);
    }
}

fn edit_task(edit: impl FnOnce(&mut Option<Task>)) {
    CURRENT.with(|current| current.get().map(|entry| edit(&mut lock(&entry.task))));
}

/// Tells the watchdog that this thread's loop is running.
pub fn heartbeat() {
    CURRENT
        .with(|current| current.get().map(|entry| entry.heartbeat.store(true, Ordering::Relaxed)));
}

/// Whether the thread has had a heartbeat since the last call. Also wakes it, so that an idle
/// thread has one by the next.
pub fn take_heartbeat(name: &str) -> bool {
    // From the end, since thousands of workers start first.
    let entry = lock(&REGISTRY).iter().rev().filter_map(Weak::upgrade).find(|e| e.name == name);
    entry.is_some_and(|entry| {
        let has_beaten = entry.heartbeat.swap(false, Ordering::Relaxed);
        entry.thread.get().inspect(|thread| thread.unpark());
        has_beaten
    })
}

/// A line for each busy thread, the longest first, and a count of the idle ones.
pub fn dump(now: Instant) -> Vec<String> {
    let entries: Vec<_> = lock(&REGISTRY).iter().filter_map(Weak::upgrade).collect();
    let mut busy: Vec<_> =
        entries.iter().filter_map(|e| Some((&e.name, lock(&e.task).clone()?))).collect();
    busy.sort_by_key(|(_, task)| task.since);

    let describe = |(name, task): &(&String, Task)| {
        let taken = text::duration(now.saturating_duration_since(task.since));
        format!("{name} for {taken}: {} {}", task.step, task.subject)
    };
    let mut lines = vec!["Thread dump, longest busy first".to_owned()];
    lines.extend(busy.iter().map(|thread| format!("  {}", describe(thread))));
    // A terminal shows the end of a long dump, so the likeliest culprit stands there too.
    let longest = busy.first().map(|thread| format!("; longest is {}", describe(thread)));
    let idle = entries.len() - busy.len();
    lines.push(format!("{} busy, {idle} idle{}", busy.len(), longest.unwrap_or_default()));
    lines
}

/// Locks, also after a panic elsewhere: the stop still has to count and save what is there.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Wakes the thread that has claimed it.
#[derive(Default)]
pub struct Wakeup(OnceLock<Waker>);

impl Wakeup {
    /// A thread claims its wakeup before it first looks for work, so that it misses no call.
    pub fn claim(&self) -> &Waker {
        self.0.get_or_init(current_waker)
    }

    #[cfg(test)]
    pub fn claim_for(&self, waker: Waker) {
        self.0.get_or_init(|| waker);
    }

    pub fn wake(&self) {
        self.0.get().inspect(|waker| waker.wake_by_ref());
    }
}

/// A waker that unparks the calling thread.
pub fn current_waker() -> Waker {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    Arc::new(Unpark(thread::current())).into()
}

/// Sleeps until this thread is unparked or the deadline, if there is one, has come.
pub fn park_until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => thread::park_timeout(deadline.saturating_duration_since(Instant::now())),
        None => thread::park(),
    }
}

pub fn panic_message(payload: &(dyn Any + Send)) -> &str {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    formatted.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no message")
}
