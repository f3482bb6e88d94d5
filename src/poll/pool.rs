//! The worker threads, and the stack of those that are idle.
//!
//! The last worker to become idle is the first to be woken, so a few threads stay warm and the
//! others never touch their stacks.

use std::io;
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::{self, Thread};

use crate::os;
use crate::threads::{self, lock};

/// Left for gRPC, the resolver and the service's other threads.
pub const SPARE_THREADS: usize = 64;

/// What the workers do.
pub trait Work: Send + Sync + 'static {
    /// What a worker keeps between jobs.
    type Buffers: Default;

    fn has_job(&self) -> bool;

    /// Returns when there is no job left.
    fn run_jobs(&self, buffers: &mut Self::Buffers);
}

#[derive(Default)]
pub struct Pool {
    /// Also held while the pool grows.
    size: Mutex<usize>,
    workers: Arc<Mutex<Workers>>,
}

#[derive(Default)]
struct Workers {
    all: Vec<Worker>,
    /// Indices into `all`.
    idle: Vec<usize>,
}

struct Worker {
    thread: Thread,
    is_idle: bool,
}

impl Pool {
    pub fn size(&self) -> usize {
        *lock(&self.size)
    }

    /// Starts workers until there are `wanted`. If the host refuses a thread, the pool keeps as
    /// many as leave some for the rest of the process, and returns the host's error.
    pub fn grow(&self, wanted: usize, work: &Arc<impl Work>) -> io::Result<()> {
        let mut size = lock(&self.size);
        if wanted <= *size {
            return Ok(());
        }
        // Several limits apply to threads, and only starting the spare ones shows that they fit.
        let (mut started, final_size) = (Vec::new(), Arc::new(OnceLock::new()));
        let result = (*size..wanted + SPARE_THREADS).try_for_each(|index| {
            let (workers, work, size) = (self.workers.clone(), work.clone(), final_size.clone());
            let run = move || run_worker(index, &size, &workers, &*work);
            threads::spawn(&format!("poll-{index}"), run).map(|thread| started.push(thread))
        });
        let total = *size + started.len();
        let spare = if result.is_ok() { SPARE_THREADS } else { SPARE_THREADS.min(total / 2) };
        let new_size = (total - spare).clamp(*size, wanted);
        let surplus = started.split_off(new_size - *size);

        let mut workers = lock(&self.workers);
        let threads = started.into_iter().map(|handle| handle.thread().clone());
        workers.all.extend(threads.map(|thread| Worker { thread, is_idle: true }));
        workers.idle.splice(..0, (*size..new_size).rev());
        drop(workers);
        *size = *final_size.get_or_init(|| new_size);
        for handle in surplus {
            handle.thread().unpark();
            let _ = handle.join();
        }
        if new_size == wanted { Ok(()) } else { result }
    }

    /// Wakes `count` workers. Returns false if not that many were idle.
    pub fn wake(&self, count: usize) -> bool {
        (0..count).all(|_| {
            let thread = lock(&self.workers).pop_idle();
            thread.inspect(|thread| thread.unpark()).is_some()
        })
    }
}

impl Workers {
    fn pop_idle(&mut self) -> Option<Thread> {
        let worker = &mut self.all[self.idle.pop()?];
        worker.is_idle = false;
        Some(worker.thread.clone())
    }

    /// Makes a worker idle unless there is a job. Returns whether it is idle.
    fn rest(&mut self, index: usize, work: &impl Work) -> bool {
        // Asked under the lock, so that a job which comes meanwhile finds this worker on the stack.
        if !self.all[index].is_idle && !work.has_job() {
            self.all[index].is_idle = true;
            self.idle.push(index);
        }
        self.all[index].is_idle
    }
}

#[inline(never)]
fn run_worker(index: usize, size: &OnceLock<usize>, workers: &Mutex<Workers>, work: &impl Work) {
    // Until its first job, or until the pool has found that it is one too many.
    thread::park();
    if index >= *size.wait() {
        return;
    }
    os::stop_preempting();
    let mut buffers = Default::default();
    loop {
        let is_idle = lock(workers).rest(index, work);
        if is_idle { thread::park() } else { work.run_jobs(&mut buffers) }
    }
}
