//! What a fleet needs of the host: open files and threads.

use std::fs;
use std::sync::Arc;

use rustix::process::{Resource, getrlimit};

use crate::config::Polling;
use crate::poll::{Output, Poller, SPARE_THREADS};
use crate::{os, text, threads};

/// For gRPC, the log, the spool and health's clients.
const SPARE_FILES: usize = 128;
/// More than a thread's guard page, signal stack and heap take.
const THREAD_OVERHEAD_BYTES: usize = 64 * 1024;
/// Under a limit on memory, workers leave this much for bodies, or else half of what is free.
const SPARE_MEMORY_BYTES: usize = 256 << 20;

/// With no kept connection, a lower limit only means fewer workers.
pub fn files_needed(polling: &Polling) -> usize {
    let keeps_connections = polling.endpoints.iter().any(|endpoint| endpoint.keep_alive);
    SPARE_FILES + if keeps_connections { polling.devices } else { 1 }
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

/// Starts `wanted` workers, or as many as the host allows. Returns a warning if those are fewer,
/// and fails if there is not even one.
pub fn grow_pool(
    poller: &Arc<Poller<impl Output>>,
    wanted: usize,
) -> Result<Option<String>, String> {
    let by_files = (os::raise_open_file_limit() as usize).saturating_sub(SPARE_FILES).max(1);
    let by_memory = poller.pool_size().saturating_add(threads_within_memory_limits());
    let limit = match poller.grow_pool(wanted.min(by_files).min(by_memory)) {
        Ok(()) if poller.pool_size() >= wanted => return Ok(None),
        Ok(()) if by_files < by_memory => {
            "open files; raise `ulimit -Hn`, or LimitNOFILE under systemd".into()
        }
        Ok(()) => "memory; raise `ulimit -d` or `ulimit -v`".into(),
        Err(error) => {
            format!(
                "threads ({}); raise `ulimit -u`, or TasksMax under systemd",
                text::cause(&error)
            )
        }
    };
    match poller.pool_size() {
        0 => Err(format!("cannot start a worker because of the host's limit on {limit}")),
        size => Ok(Some(format!(
            "Only {size} of {wanted} workers could start, so hung devices can delay healthy ones. \
             The cause is the host's limit on {limit}"
        ))),
    }
}

/// Running into a limit on memory one stack at a time would abort the next allocation, on any thread.
fn threads_within_memory_limits() -> usize {
    let pages = fs::read_to_string("/proc/self/statm").unwrap_or_default();
    let free = |(resource, column): (Resource, usize)| {
        let used = pages.split(' ').nth(column).and_then(|pages| pages.parse().ok()).unwrap_or(0);
        let limit = getrlimit(resource).current? as usize;
        Some(limit.saturating_sub(rustix::param::page_size() * used))
    };
    let Some(free) = [(Resource::As, 0), (Resource::Data, 5)].into_iter().filter_map(free).min()
    else {
        return usize::MAX;
    };
    let threads =
        (free - SPARE_MEMORY_BYTES.min(free / 2)) / (threads::STACK_BYTES + THREAD_OVERHEAD_BYTES);
    threads.saturating_sub(SPARE_THREADS).max(usize::from(threads > 0))
}
