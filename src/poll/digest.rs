//! Turns endpoints' changes of state into log lines: the first few of a minute by name, and the
//! rest as one line, so that a fleet that dies at once does not flood the log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;

use crate::status::EndpointState;
use crate::text;

const PERIOD: Duration = Duration::from_secs(60);
const NAMED_A_PERIOD: usize = 10;
/// Devices choose the causes, so their number needs a bound.
const MAX_CAUSES: usize = 8;

pub type Line = (Level, String);

#[derive(Default)]
pub struct Digest {
    /// Each kind of news has a period of its own, so that a flood of one hides no other.
    periods: BTreeMap<News, Period>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum News {
    Retrying,
    Failed,
    Rejected,
    Recovered,
}

struct Period {
    end: Instant,
    changes: usize,
    unnamed_causes: BTreeMap<Arc<str>, usize>,
}

impl News {
    fn of(before: EndpointState, after: EndpointState) -> Option<Self> {
        match after {
            _ if before == after => None,
            EndpointState::Retrying => Some(Self::Retrying),
            EndpointState::Failed => Some(Self::Failed),
            EndpointState::Rejected => Some(Self::Rejected),
            EndpointState::Ok | EndpointState::Pending => {
                before.is_failing().then_some(Self::Recovered)
            }
        }
    }

    fn words(self) -> (Level, &'static str) {
        match self {
            Self::Retrying => (Level::Warn, "failed an attempt and will be retried"),
            Self::Failed => (Level::Warn, "failed and will be tried after each backoff"),
            Self::Rejected => (Level::Warn, "had a reply rejected"),
            Self::Recovered => (Level::Info, "recovered"),
        }
    }
}

impl Digest {
    /// The line for an attempt that took `url` from one state to another, if it gets its own.
    pub fn note(
        &mut self,
        url: &str,
        (before, after): (EndpointState, EndpointState),
        cause: Option<&Arc<str>>,
        now: Instant,
    ) -> Option<Line> {
        let news = News::of(before, after)?;
        let new_period =
            || Period { end: now + PERIOD, changes: 0, unnamed_causes: BTreeMap::new() };
        let period = self.periods.entry(news).or_insert_with(new_period);
        period.changes += 1;
        if period.changes <= NAMED_A_PERIOD {
            let (level, words) = news.words();
            let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
            return Some((level, format!("Endpoint {url} {words}{cause}")));
        }
        let causes = &mut period.unnamed_causes;
        if let Some(cause) = cause.filter(|c| causes.len() < MAX_CAUSES || causes.contains_key(*c))
        {
            *causes.entry(cause.clone()).or_default() += 1;
        }
        None
    }

    /// Sums up the periods that have ended by `now`, or all of them.
    pub fn sum_up(&mut self, now: Option<Instant>) -> Vec<Line> {
        let ended =
            self.periods.extract_if(.., |_, period| now.is_none_or(|now| period.end <= now));
        let flooded = ended.filter(|(_, period)| period.changes > NAMED_A_PERIOD);
        flooded
            .map(|(news, period)| {
                let (level, words) = news.words();
                let more = text::count(period.changes - NAMED_A_PERIOD, "more endpoint");
                let causes =
                    period.unnamed_causes.iter().map(|(cause, n)| format!("; {n} x {cause}"));
                (level, format!("In the last minute {more} {words}{}", causes.collect::<String>()))
            })
            .collect()
    }
}
