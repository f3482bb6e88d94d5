//! `hsp reload`: signals the running service, and reports what it did with the file.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, kill_process};

use super::client::{Cause, HealthClient, NoAnswer};
use super::terminal::{Page, Tone};
use super::{CommandResult, Exit, Fault};
use crate::config::Config;
use crate::service::SIGNAL_THREAD;
use crate::status::{Reload, ReloadResult};
use crate::text;

/// Under systemd's 90 s for a reload.
const TIMEOUT: Duration = Duration::from_secs(30);
const ASK_EVERY: Duration = Duration::from_millis(20);

pub fn run(path: &Path) -> CommandResult {
    // The service judges the file. Here it only says where the service is.
    let (config, problems) = match Config::load(path) {
        Ok(config) => (config, Vec::new()),
        Err(refusal) => {
            let problems = refusal.lines();
            (*refusal.rest, problems)
        }
    };
    let client = HealthClient::new(config.health.address);
    let before = client.snapshot(path, None).map_err(|no_answer| match no_answer.cause {
        Cause::Frozen | Cause::OtherVersion(_) => Fault::from(no_answer.to_string()),
        _ if !problems.is_empty() => Fault::Said(problems),
        _ => format!("{no_answer}; a new health.address needs a restart").into(),
    })?;
    signal(before.pid)?;
    let reload = wait_for_result(&client, path, before.config.reloads_begun)?;

    if reload.result == ReloadResult::Refused {
        let heading = format!("HSP refused {}, and nothing has changed", path.display());
        return Err(Fault::Said([heading].into_iter().chain(reload.problems).collect()));
    }
    let mut page = Page::new();
    page.marked(Tone::Good, "Reloaded: ", &path.display().to_string());
    reload.changes.iter().for_each(|change| page.marked(Tone::Plain, "  ", change));
    reload.warnings.iter().for_each(|warning| page.marked(Tone::Warning, "warning: ", warning));
    page.print_if_wanted()?;
    Ok(Exit::Good)
}

/// SIGHUP ends most programs, and the PID that health gives can be one of a container or of
/// another host. So it goes only to a process with HSP's threads.
fn signal(pid: u32) -> Result<(), String> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let mut names = threads.flat_map(|thread| fs::read_to_string(thread.path().join("comm")));
    let is_hsp = names.any(|name| name.trim_end() == SIGNAL_THREAD);
    let process =
        i32::try_from(pid).ok().and_then(Pid::from_raw).filter(|_| is_hsp).ok_or_else(|| {
            format!(
                "HSP's process {pid} is not visible here; run this as root where the service runs"
            )
        })?;
    kill_process(process, Signal::HUP).map_err(|error| match error {
        Errno::PERM => format!("not allowed to signal HSP (process {pid}); use sudo"),
        other => format!("cannot signal HSP (process {pid}): {}", text::cause(&other.into())),
    })
}

/// A reload that had begun before ours may have read the file before it was changed.
fn wait_for_result(
    client: &HealthClient,
    path: &Path,
    begun_before: u64,
) -> Result<Reload, String> {
    let deadline = Instant::now() + TIMEOUT;
    while Instant::now() < deadline {
        thread::sleep(ASK_EVERY);
        match client.snapshot(path, None).map(|snapshot| snapshot.config.last_reload) {
            Ok(Some(reload)) if reload.number > begun_before => return Ok(reload),
            Ok(_) | Err(NoAnswer { cause: Cause::Frozen, .. }) => {}
            Err(no_answer) => return Err(format!("the reload did not finish: {no_answer}")),
        }
    }
    Err(format!(
        "the reload has not finished after {}; `hsp status` shows its result when it does",
        text::duration(TIMEOUT)
    ))
}
