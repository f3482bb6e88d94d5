//! The rate limit as a floor under each endpoint's interval.

use std::collections::HashMap;
use std::time::Duration;

use super::endpoint::{Device, Endpoint};
use super::reader::Section;
use crate::text;

#[derive(Clone, Copy, Debug)]
pub struct RateLimit {
    /// The least time between requests. Zero if the limit is off.
    pub period: Duration,
    pub per_endpoint: bool,
}

impl RateLimit {
    /// The least time between two requests to one device.
    pub fn device_spacing(self) -> Duration {
        if self.per_endpoint { Duration::ZERO } else { self.period }
    }
}

pub(super) fn read(mut section: Section) -> RateLimit {
    let enabled = section.flag("enabled", true);
    let per_second = section.number("requests_per_second", 1.0, 0.0001..=10_000.0);
    RateLimit {
        period: if enabled { Duration::from_secs_f64(1.0 / per_second) } else { Duration::ZERO },
        per_endpoint: section.flag("per_endpoint", true),
    }
}

pub(super) fn lengthened(what: &str, from: Duration, to: Duration) -> String {
    format!(
        "the rate limit lengthens {what} from {} to {}; \
         see http_polling.rate_limiting.requests_per_second",
        text::duration(from),
        text::duration(to),
    )
}

/// Lengthens the intervals that the limit does not allow. Returns the number of devices.
pub(super) fn apply(
    endpoints: &mut [Endpoint],
    limit: RateLimit,
    warnings: &mut Vec<String>,
) -> usize {
    let mut intervals: HashMap<Device, Vec<Duration>> = HashMap::new();
    for endpoint in &*endpoints {
        let of_device = intervals.entry(endpoint.device.clone()).or_default();
        of_device.extend(endpoint.enabled.then_some(endpoint.interval));
    }
    let floor_of = |intervals| {
        if limit.per_endpoint { limit.period } else { shared_floor(intervals, limit.period) }
    };
    let floors: HashMap<Device, Duration> =
        intervals.into_iter().map(|(device, intervals)| (device, floor_of(intervals))).collect();
    let mut changed = Vec::new();
    for endpoint in endpoints.iter_mut().filter(|endpoint| endpoint.enabled) {
        let floor = floors[&endpoint.device];
        if endpoint.interval < floor {
            changed.push((endpoint.url.clone(), endpoint.interval, floor));
            endpoint.interval = floor;
        }
    }
    if let Some((url, from, to)) = changed.first() {
        let what = format!(
            "interval_seconds of {}, such as {url},",
            text::count(changed.len(), "endpoint")
        );
        warnings.push(lengthened(&what, *from, *to));
    }
    floors.len()
}

/// The least interval at which one device's endpoints keep to a limit that they share. The rare
/// ones keep theirs, and the frequent ones divide what is left.
fn shared_floor(mut intervals: Vec<Duration>, period: Duration) -> Duration {
    intervals.sort_unstable();
    let mut share_left = 1.0;
    while let Some(longest) = intervals.pop() {
        let floor = period.mul_f64((intervals.len() + 1) as f64 / share_left);
        if longest < floor {
            return floor;
        }
        share_left -= period.div_duration_f64(longest);
    }
    period
}
