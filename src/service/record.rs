//! The lines that put gaps on record: how long HSP was down, and each hour's totals.

use std::time::{Duration, Instant, SystemTime};

use crate::backlog::LastRun;
use crate::status::Snapshot;
use crate::text;

const PERIOD: Duration = Duration::from_secs(3600);

pub fn describe_last_run(last_run: Option<LastRun>, clock: SystemTime) -> String {
    let Some(LastRun { last_seen, stopped_cleanly }) = last_run else {
        return "The spool has no record of an earlier run".to_owned();
    };
    let down = text::duration(clock.duration_since(last_seen).unwrap_or_default());
    let time = text::timestamp(last_seen);
    if stopped_cleanly {
        format!("HSP was down for {down}: the last run stopped cleanly at {time}")
    } else {
        format!(
            "HSP was down for at most {down}: the last run did not end cleanly, and was last seen at {time}"
        )
    }
}

/// The counters at the start of the current period.
pub struct Totals {
    since: Instant,
    before: [u64; 6],
}

impl Totals {
    pub fn new(now: Instant) -> Self {
        Self { since: now, before: [0; 6] }
    }

    pub fn is_due(&self, now: Instant) -> bool {
        self.since + PERIOD <= now
    }

    /// Describes the period that ends now, and begins the next.
    pub fn end_period(&mut self, snapshot: &Snapshot, now: Instant) -> String {
        let Snapshot { samples, polls_skipped: skipped, http_error_count, .. } = snapshot;
        let counts = [
            samples.collected,
            samples.delivered,
            samples.dropped,
            *http_error_count,
            skipped.backpressure,
            skipped.overrun,
        ];
        let [collected, delivered, dropped, failed, held, late] =
            std::array::from_fn(|index| counts[index] - self.before[index]);
        let period = text::duration(now - self.since);
        *self = Self { since: now, before: counts };
        format!(
            "Totals for the last {period}: {} collected, {delivered} delivered, {dropped} dropped, {} \
             pending; {}; {} skipped because the buffer was full, {late} because the previous poll \
             had not finished",
            text::count(collected, "sample"),
            samples.pending,
            text::count(failed, "failed attempt"),
            text::count(held, "poll"),
        )
    }
}
