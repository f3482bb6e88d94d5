//! What health and the log say while nothing is delivered: each cause at once, then a reminder per
//! minute, however often the stream is tried.

use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;

use crate::config::Device;
use crate::logging::LogThrottle;
use crate::text;

pub struct Outage {
    core: String,
    trouble: Option<Arc<str>>,
    since: Option<Instant>,
    reminder: LogThrottle,
    /// The Core can refuse a sample every second and take all the others.
    refusals: LogThrottle,
    /// The ends of the lines that this outage has logged.
    logged: Vec<String>,
    /// The next stream replaces one that ended well, which is no news.
    is_routine: bool,
    lines: Vec<(Level, String)>,
}

impl Outage {
    pub fn new(core: &Device) -> Self {
        Self {
            core: core.to_string(),
            trouble: Some(format!("connecting to the Core at {core}").into()),
            since: None,
            reminder: LogThrottle::default(),
            refusals: LogThrottle::default(),
            logged: Vec::new(),
            is_routine: false,
            lines: Vec::new(),
        }
    }

    pub fn trouble(&self) -> Option<Arc<str>> {
        self.trouble.clone()
    }

    pub fn note_failure(&mut self, cause: &str, now: Instant) {
        self.set_trouble(cause);
        self.goes_on(now);
    }

    /// A refusal by code is an outage only if it [goes on](Self::goes_on).
    pub fn note_refusal(&mut self, cause: &str, now: Instant) {
        self.set_trouble(cause);
        if self.since.is_none() && self.refusals.allows(now) {
            self.lines
                .push((Level::Warn, format!("The Core at {} is there, but {cause}", self.core)));
        }
    }

    /// The stream is given up.
    pub fn goes_on(&mut self, now: Instant) {
        if self.since.is_none() {
            (self.since, self.reminder) = (Some(now), LogThrottle::default());
            self.reminder.allows(now);
        }
        self.is_routine = false;
        self.log_once(Level::Warn, format!("HSP {}", self.trouble.as_deref().unwrap_or_default()));
    }

    pub fn stream_is_replaced(&mut self) {
        self.is_routine = true;
    }

    /// The first stream ends the wait for the Core. A later one proves nothing until it delivers.
    pub fn stream_is_up(&mut self, is_first: bool) {
        if is_first {
            self.forget();
        }
        if !self.is_routine {
            self.log_once(Level::Info, format!("The stream to the Core at {} is up", self.core));
        }
    }

    /// A request has been delivered.
    pub fn end(&mut self, now: Instant) {
        if let Some(lasted) = self.lasted(now) {
            self.lines.push((
                Level::Info,
                format!("Delivery has resumed after {}", text::duration(lasted)),
            ));
        }
        self.forget();
    }

    pub fn next_reminder(&self) -> Option<Instant> {
        self.since.and(self.reminder.next())
    }

    /// The lines for the log.
    pub fn take_lines(&mut self, now: Instant) -> Vec<(Level, String)> {
        if let Some((lasted, trouble)) = self.lasted(now).zip(self.trouble.as_ref())
            && self.reminder.allows(now)
        {
            let lasted = text::duration(lasted);
            self.lines.push((Level::Warn, format!("Nothing delivered for {lasted}: {trouble}")));
        }
        std::mem::take(&mut self.lines)
    }

    fn lasted(&self, now: Instant) -> Option<Duration> {
        self.since.map(|since| now - since)
    }

    fn set_trouble(&mut self, cause: &str) {
        self.trouble = Some(format!("cannot deliver to the Core at {}: {cause}", self.core).into());
    }

    /// A cause ends with the setting to look at, in our words. What comes before can vary at every
    /// try, and is no news.
    fn log_once(&mut self, level: Level, line: String) {
        let advice = line.rsplit("; ").next().unwrap_or_default().to_owned();
        if !self.logged.contains(&advice) {
            self.logged.push(advice);
            self.lines.push((level, line));
        }
    }

    fn forget(&mut self) {
        (self.trouble, self.since) = (None, None);
        self.logged.clear();
    }
}
