//! What the backlog has to tell the log.

use std::time::Instant;

use super::spool::format::FileName;
use crate::logging::LogThrottle;
use crate::text;

/// Of one kind, per minute. A device whose every sample is refused stays below this.
const MAX_LINES: u32 = 100;

#[derive(Debug, PartialEq)]
pub enum Notice {
    /// How many samples the spool has lost, and why.
    Lost(u64, String),
    CannotDelete(FileName, String),
    /// The sample's URL and time, and the Core's answer.
    SetAside {
        sample: String,
        answer: String,
    },
    Paused(String),
    Retrying(usize),
    Dropped(u64),
    DeliveredAfterAll(String),
}

/// Logs notices, within a bound for each kind.
pub struct NoticeLog {
    directory: String,
    throttles: [LogThrottle; 4],
}

impl NoticeLog {
    pub fn new(directory: String) -> Self {
        Self { directory, throttles: Default::default() }
    }

    pub fn line(&mut self, notice: Notice, now: Instant) -> Option<(log::Level, String)> {
        use log::Level::{Info, Warn};
        let directory = &self.directory;
        let samples = |count: u64| text::count(count, "sample");
        let (kind, level, line) = match notice {
            Notice::Lost(0, cause) => {
                (0, Warn, format!("The spool {directory} has lost nothing, but {cause}"))
            }
            Notice::Lost(count, cause) => {
                (0, Warn, format!("The spool {directory} has lost {}: {cause}", samples(count)))
            }
            Notice::CannotDelete(name, cause) => {
                (0, Warn, format!("Cannot delete the spool file {directory}/{name}: {cause}"))
            }
            Notice::SetAside { sample, answer } => (
                1,
                Warn,
                format!(
                    "Set aside the sample {sample}, which the Core refuses; see `hsp spool list`. The answer: {answer}"
                ),
            ),
            Notice::DeliveredAfterAll(sample) => {
                (2, Info, format!("The Core has accepted the set-aside sample {sample}"))
            }
            Notice::Paused(url) => (3, Warn, format!("Paused {url}: {}", super::PAUSE_CAUSE)),
            Notice::Retrying(count) => {
                let samples = samples(count as u64);
                return Some((
                    Info,
                    format!("`hsp spool retry`: sending {samples} again that were set aside"),
                ));
            }
            Notice::Dropped(count) => {
                let samples = samples(count);
                return Some((
                    Warn,
                    format!("`hsp spool drop` has deleted {samples} that were set aside"),
                ));
            }
        };
        self.throttles[kind].allows_up_to(MAX_LINES, now).then_some((level, line))
    }
}
