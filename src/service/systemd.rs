//! Tells systemd that HSP is ready, how it is, and that it is not stuck.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use log::Level;
use sd_notify::NotifyState;

use crate::health::Reporter;
use crate::status::ServiceStatus;
use crate::{logging, text, threads};

const REPORT_EVERY: Duration = Duration::from_secs(1);
/// These have to keep running their loops for the watchdog to be fed.
const WATCHED_THREADS: [&str; 2] = ["scheduler", "grpc-sender"];
/// HSP ends a stop that makes no progress by itself, so one that goes on deserves more time.
const STOP_EXTENSION: Duration = Duration::from_secs(30);

/// Does nothing unless systemd listens. It has a thread of its own, since a send can block.
pub fn start(reporter: Arc<impl Reporter>) -> io::Result<()> {
    if env::var_os("NOTIFY_SOCKET").is_some() {
        threads::spawn("systemd", move || report(&*reporter, sd_notify::watchdog_enabled()))?;
    }
    Ok(())
}

#[inline(never)]
fn report(reporter: &impl Reporter, watchdog_limit: Option<Duration>) {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        log::warn!("Cannot notify systemd: {}; see NOTIFY_SOCKET", text::cause(&error));
    }
    let mut watchdog = watchdog_limit.map(|limit| Watchdog::new(limit, Instant::now()));
    loop {
        let snapshot = reporter.snapshot();
        // A line break would begin another instruction.
        let summary = text::printable(&snapshot.summary());
        let mut states = vec![NotifyState::Status(&summary)];
        if snapshot.service_status == ServiceStatus::Stopping {
            let extension = NotifyState::ExtendTimeoutUsec(STOP_EXTENSION.as_micros() as u32);
            states.extend([NotifyState::Stopping, extension]);
        } else if let Some(watchdog) = &mut watchdog {
            let stuck =
                WATCHED_THREADS.map(|name| (!threads::take_heartbeat(name)).then_some(name));
            match watchdog.review(stuck.into_iter().flatten().next(), Instant::now()) {
                Verdict::Feed => states.push(NotifyState::Watchdog),
                Verdict::Wait => {}
                Verdict::Report(name) => log_stuck(name),
            }
        }
        let _ = sd_notify::notify(&states);
        thread::sleep(watchdog_limit.map_or(REPORT_EVERY, |limit| REPORT_EVERY.min(limit / 4)));
    }
}

fn log_stuck(thread: &str) {
    log::error!("The {thread} thread is stuck, and systemd will restart HSP unless it recovers");
    threads::dump(Instant::now()).iter().for_each(|line| logging::always(Level::Info, line));
}

pub(super) struct Watchdog {
    limit: Duration,
    /// When to log that it is not being fed. `None` once that is done.
    report_at: Option<Instant>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    Feed,
    Wait,
    /// Half of the time is up, and the log should say why before systemd ends HSP.
    Report(&'static str),
}

impl Watchdog {
    pub fn new(limit: Duration, now: Instant) -> Self {
        Self { limit, report_at: Some(now + limit / 2) }
    }

    /// `stuck` is a thread that has not run its loop since the last call.
    pub fn review(&mut self, stuck: Option<&'static str>, now: Instant) -> Verdict {
        match stuck {
            None => {
                *self = Self::new(self.limit, now);
                Verdict::Feed
            }
            Some(name) if self.report_at.take_if(|time| *time <= now).is_some() => {
                Verdict::Report(name)
            }
            Some(_) => Verdict::Wait,
        }
    }
}
