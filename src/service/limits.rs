//! What a fleet needs of the host: open files and threads.

use std::io;
use std::sync::{Arc, RwLock};
use std::thread;

use rustix::process::{Resource, getrlimit};

use crate::config::Polling;
use crate::poll::Poller;
use crate::{os, text, threads};

/// For gRPC, the log, the spool and health's clients.
const SPARE_FILES: usize = 64;
const SPARE_THREADS: usize = 64;
/// More than a thread's guard page, signal stack and heap take.
const THREAD_OVERHEAD_BYTES: usize = 64 * 1024;

pub fn files_needed(polling: &Polling) -> usize {
    let keeps_connections = polling.endpoints.iter().any(|endpoint| endpoint.keep_alive);
    SPARE_FILES + if keeps_connections { polling.devices } else { polling.most_busy_workers() }
}

/// Raises the soft limit, and fails if the hard one is too low.
pub fn require_files(needed: usize) -> Result<(), String> {
    match os::raise_open_file_limit() {
        limit if limit >= needed as u64 => Ok(()),
        limit => Err(format!(
            "this fleet needs {needed} open files, and the hard limit is {limit}; \
             raise it with `ulimit -Hn`, or LimitNOFILE under systemd"
        )),
    }
}

pub fn grow_pool(poller: &Arc<Poller>, size: usize) -> Result<(), String> {
    let grown = match size.saturating_sub(poller.pool_size()) {
        0 => Ok(()),
        // Workers never end, so a pool that stopped halfway would leave no thread for the rest.
        more => try_threads(more + SPARE_THREADS).and_then(|()| poller.grow_pool(size)),
    };
    grown.map_err(|error| {
        format!(
            "this fleet needs {size} threads for its workers and {SPARE_THREADS} more ({}); \
             raise `ulimit -u`, or TasksMax under systemd, or set http_polling.workers",
            text::cause(&error)
        )
    })
}

/// Several limits apply to threads, and only starting them shows whether all allow it.
fn try_threads(count: usize) -> io::Result<()> {
    // Running into a limit on memory a stack at a time would abort the next allocation, on any
    // thread. One request for all of it fails cleanly.
    if [Resource::Data, Resource::As].iter().any(|memory| getrlimit(*memory).current.is_some()) {
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(count * (threads::STACK_BYTES + THREAD_OVERHEAD_BYTES))
            .map_err(|_| io::Error::other("`ulimit -d` or `ulimit -v` is too low"))?;
        std::hint::black_box(room);
    }
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let closed = gate.write();
        let start = |_| {
            thread::Builder::new()
                .stack_size(threads::STACK_BYTES)
                .spawn_scoped(scope, || drop(gate.read()))
        };
        let mut started = Vec::new();
        let result =
            (0..count).map(start).try_for_each(|thread| thread.map(|thread| started.push(thread)));
        drop(closed);
        started.into_iter().for_each(|thread| drop(thread.join()));
        result
    })
}
