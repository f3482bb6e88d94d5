//! The most memory that a configuration can need, against what the host allows.

use std::fs;
use std::path::Path;

use rustix::process::{Resource, getrlimit};

use crate::config::Config;
use crate::{backlog, text};

/// Upper estimates of what is there before the first body.
const PROCESS_BYTES: usize = 32 << 20;
const WORKER_BYTES: usize = 192 << 10;
const ENDPOINT_BYTES: usize = 2 << 10;

/// The ring, one sample per busy worker, the backlog, and the copies that pass to gRPC and the disk.
pub fn worst_case_memory(config: &Config) -> u64 {
    let polling = &config.polling;
    let busy_workers = polling.most_busy_workers();
    let bodies = (config.ring_capacity + busy_workers) * polling.common.max_body_bytes;
    let sender = 2 * backlog::MEMORY_BYTES + 3 * config.grpc.max_request_bytes;
    let fleet = busy_workers * WORKER_BYTES + polling.endpoints.len() * ENDPOINT_BYTES;
    (PROCESS_BYTES + bodies + sender + fleet) as u64
}

/// A warning if the worst case is over the limit in force.
pub fn memory_warning(config: &Config) -> Option<String> {
    let ulimits = [(Resource::As, "`ulimit -v`"), (Resource::Data, "`ulimit -d`")];
    let ulimits = ulimits
        .into_iter()
        .filter_map(|(resource, name)| Some((getrlimit(resource).current?, name)));
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let cgroup = cgroup_limit(Path::new("/sys/fs/cgroup"), &membership);
    let cgroup = cgroup.map(|limit| (limit, "the cgroup; MemoryMax under systemd"));
    let (needed, (limit, source)) = (worst_case_memory(config), ulimits.chain(cgroup).min()?);
    (needed > limit).then(|| {
        format!(
            "the worst case needs {} of memory, and the limit is {} ({source}); raise it, or lower \
             http_polling.max_body_bytes, http_polling.workers or buffer.max_messages",
            text::size(needed),
            text::size(limit)
        )
    })
}

/// The lowest limit of this process's cgroup and those above it. `membership` is the text of
/// `/proc/self/cgroup`.
pub(super) fn cgroup_limit(mount: &Path, membership: &str) -> Option<u64> {
    let limits = membership.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (mount.join(controllers), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let texts = Path::new(path)
            .ancestors()
            .flat_map(|group| fs::read_to_string(root.join(group).join(file)));
        // No limit reads "max".
        texts.flat_map(|text| text.trim().parse::<u64>()).min()
    });
    limits.min()
}
