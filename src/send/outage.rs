//! What health and the log say while nothing is delivered: each remedy at once, then a reminder a
//! minute, however often the stream is tried.

use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;

use crate::config::Device;
use crate::text;

const REMIND_EVERY: Duration = Duration::from_secs(60);

pub struct Outage {
    core: String,
    trouble: Option<Arc<str>>,
    /// When it began, and when the next reminder is due.
    times: Option<(Instant, Instant)>,
    /// The ends of the lines that this outage has logged.
    told: Vec<String>,
    lines: Vec<(Level, String)>,
}

impl Outage {
    pub fn new(core: &Device) -> Self {
        let trouble = Some(format!("connecting to the Core at {core}").into());
        Self { core: core.to_string(), trouble, times: None, told: Vec::new(), lines: Vec::new() }
    }

    pub fn trouble(&self) -> Option<Arc<str>> {
        self.trouble.clone()
    }

    pub fn note_failure(&mut self, cause: &str, now: Instant) {
        let trouble = format!("cannot deliver to the Core at {}: {cause}", self.core);
        self.times.get_or_insert((now, now + REMIND_EVERY));
        self.tell(Level::Warn, format!("HSP {trouble}"));
        self.trouble = Some(trouble.into());
    }

    /// The first stream ends the wait for the Core. A later one proves nothing until it delivers.
    pub fn stream_is_up(&mut self, is_first: bool) {
        if is_first {
            self.forget();
        }
        self.tell(Level::Info, format!("The stream to the Core at {} is up", self.core));
    }

    /// A request has been delivered.
    pub fn end(&mut self, now: Instant) {
        if let Some((since, _)) = self.times {
            let lasted = text::duration(now - since);
            self.lines.push((Level::Info, format!("Delivery has resumed after {lasted}")));
        }
        self.forget();
    }

    pub fn next_reminder(&self) -> Option<Instant> {
        self.times.map(|(_, reminder)| reminder)
    }

    /// The lines for the log.
    pub fn take_lines(&mut self, now: Instant) -> Vec<(Level, String)> {
        if let Some(((since, reminder), trouble)) = self.times.as_mut().zip(self.trouble.as_ref())
            && *reminder <= now
        {
            *reminder = now + REMIND_EVERY;
            let lasted = text::duration(now - *since);
            self.lines.push((Level::Warn, format!("Nothing delivered for {lasted}: {trouble}")));
        }
        std::mem::take(&mut self.lines)
    }

    /// A cause ends with the setting to look at, in our words. What comes before can vary at every
    /// try, and is no news.
    fn tell(&mut self, level: Level, line: String) {
        let remedy = line.rsplit("; ").next().unwrap_or_default().to_owned();
        if !self.told.contains(&remedy) {
            self.told.push(remedy);
            self.lines.push((level, line));
        }
    }

    fn forget(&mut self) {
        (self.trouble, self.times) = (None, None);
        self.told.clear();
    }
}
