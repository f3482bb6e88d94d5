//! Turns endpoints' changes of state into log lines. Every endpoint is named: the first few of a
//! minute at once, and the rest many to a line, so that a fleet that fails does not flood the log.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;

use crate::config::Endpoint;
use crate::logging::LogThrottle;
use crate::status::EndpointState;
use crate::text;

const OWN_LINES_PER_MINUTE: u32 = 10;
/// Enough for a fleet's first failures, the end of its retries, and its recovery.
const SUMMARIES_PER_MINUTE: u32 = 3;
/// Devices that fail together do so within about one interval.
const GATHER_FOR: Duration = Duration::from_secs(2);
/// Devices choose the causes, so their number needs a bound.
const MAX_CAUSES: usize = 8;
const MAX_NAMES_BYTES: usize = 4000;

pub type Line = (Level, String);

#[derive(Default)]
pub struct StateLog {
    /// One for each kind of change, so that a flood of one delays no other.
    own_lines: HashMap<Kind, LogThrottle>,
    summaries: LogThrottle,
    /// Each endpoint's latest change that is not logged yet, by URL.
    waiting: BTreeMap<Arc<str>, Change>,
    waiting_since: Option<Instant>,
}

/// Changes that are due for the log. Their lines can be made outside the scheduler's lock.
#[derive(Default)]
pub struct Summary {
    changes: BTreeMap<Arc<str>, Change>,
    period: Duration,
}

struct Change {
    endpoint: Arc<Endpoint>,
    kind: Kind,
    cause: Option<Arc<str>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Kind {
    Retrying,
    Failed,
    Rejected,
    FailedAndRecovered,
    Recovered,
}

impl Kind {
    fn of(before: EndpointState, after: EndpointState) -> Option<Self> {
        match after {
            _ if before == after => None,
            EndpointState::Retrying => Some(Self::Retrying),
            EndpointState::Failed => Some(Self::Failed),
            EndpointState::Rejected => Some(Self::Rejected),
            EndpointState::Ok => before.is_failing().then_some(Self::Recovered),
            EndpointState::Pending | EndpointState::Paused => None,
        }
    }

    fn words(self) -> (Level, &'static str) {
        match self {
            Self::Retrying => (Level::Warn, "failed and will be retried"),
            Self::Failed => (Level::Warn, "failed every retry and will be tried less often"),
            Self::Rejected => (Level::Warn, "had a reply rejected"),
            Self::FailedAndRecovered => (Level::Warn, "failed and recovered"),
            Self::Recovered => (Level::Info, "recovered"),
        }
    }
}

impl StateLog {
    /// The line for an attempt that changed an endpoint's state, if it gets one of its own.
    pub fn note(
        &mut self,
        endpoint: &Arc<Endpoint>,
        (before, after): (EndpointState, EndpointState),
        cause: Option<Arc<str>>,
        now: Instant,
    ) -> Option<Line> {
        let kind = Kind::of(before, after)?;
        let change = Change { endpoint: endpoint.clone(), kind, cause };
        // A line of its own would come before the earlier change that is still waiting.
        if let Some(waiting) = self.waiting.get_mut(&endpoint.url) {
            match kind {
                Kind::Recovered => waiting.kind = Kind::FailedAndRecovered,
                _ => *waiting = change,
            }
            return None;
        }
        if self.own_lines.entry(kind).or_default().allows_up_to(OWN_LINES_PER_MINUTE, now) {
            let (level, words) = kind.words();
            let cause = change.cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            return Some((level, format!("Endpoint {} {words}{cause}", endpoint.title())));
        }
        self.waiting.insert(endpoint.url.clone(), change);
        self.waiting_since.get_or_insert(now);
        None
    }

    /// The waiting changes if they are due, which they are at a stop.
    pub fn take_summary(&mut self, now: Instant, is_stopping: bool) -> Summary {
        let is_due = |since: &mut Instant| {
            is_stopping
                || *since + GATHER_FOR <= now
                    && self.summaries.allows_up_to(SUMMARIES_PER_MINUTE, now)
        };
        let Some(since) = self.waiting_since.take_if(is_due) else { return Summary::default() };
        let period = now.saturating_duration_since(since);
        Summary { changes: std::mem::take(&mut self.waiting), period }
    }
}

impl Summary {
    pub fn lines(&self) -> Vec<Line> {
        let mut by_kind = BTreeMap::<Kind, Vec<_>>::new();
        for Change { endpoint, kind, cause } in self.changes.values() {
            let cause = cause.as_deref().unwrap_or_default();
            by_kind.entry(*kind).or_default().push((cause, endpoint.title()));
        }
        let (mut lines, period) = (Vec::new(), text::duration(self.period));
        for (kind, changes) in by_kind {
            let (level, words) = kind.words();
            let mut causes = text::by_cause(changes.into_iter());
            let rare = causes.split_off(causes.len().min(MAX_CAUSES));
            causes.push(("other causes", rare.into_iter().flat_map(|cause| cause.1).collect()));
            for (cause, titles) in causes {
                let cause = if cause.is_empty() { String::new() } else { format!(" ({cause})") };
                lines.extend(fill_lines(&titles).map(|titles| {
                    let (count, titles) =
                        (text::count(titles.len(), "endpoint"), titles.join(", "));
                    (level, format!("In the last {period}, {count} {words}{cause}: {titles}"))
                }));
            }
        }
        lines
    }
}

fn fill_lines(mut titles: &[String]) -> impl Iterator<Item = &[String]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fitting = titles.iter().take_while(|title| {
            bytes += title.len();
            bytes <= MAX_NAMES_BYTES
        });
        let count = fitting.count().max(1);
        titles.split_off(..count)
    })
}
