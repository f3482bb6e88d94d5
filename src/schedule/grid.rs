//! The fixed times at which an endpoint falls due, and how a fleet is spread over them.

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crate::config::Endpoint;

/// Polls that share a slot share one wake-up, which costs more than the request does.
const LONGEST_SLOT: Duration = Duration::from_millis(100);
/// One worker gets through this many before the last of them is noticeably late.
const POLLS_PER_SLOT: f64 = 100.0;
/// Up to this interval an even load matters more than a phase that survives an edit of the list.
const SPREAD_EVENLY_UP_TO: Duration = Duration::from_secs(1);
/// An endpoint with a longer interval does not wait for its first tick.
const FIRST_POLL_WITHIN: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    origin: Instant,
    pub interval: Duration,
}

/// One moment on both clocks. Grids are laid by the system clock, so that a restart keeps them, and
/// then follow the monotonic one.
#[derive(Clone, Copy)]
pub struct Anchor {
    pub time: Instant,
    pub clock: SystemTime,
}

/// Where an endpoint is in a list.
#[derive(Clone, Copy)]
pub struct Rank {
    pub index: usize,
    pub count: usize,
}

impl Grid {
    pub fn new(endpoint: &Endpoint, rank: Rank, polls_per_second: f64, anchor: Anchor) -> Self {
        let slot = Duration::from_secs_f64(POLLS_PER_SLOT / polls_per_second).min(LONGEST_SLOT);
        let interval = endpoint.interval.as_nanos();
        let slots = interval.div_ceil(slot.as_nanos());
        let own_slot = if endpoint.interval <= SPREAD_EVENLY_UP_TO {
            // Neighbours in the list, often URLs of one device, go to different slots.
            let used = slots.min(rank.count as u128);
            rank.index as u128 % used * slots / used
        } else {
            (u128::from(crc32fast::hash(endpoint.identity().as_bytes())) * slots) >> u32::BITS
        };
        let elapsed =
            anchor.clock.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() % interval;
        let first = (interval * own_slot / slots + interval - elapsed) % interval;
        Self { origin: anchor.time + nanos(first), interval: endpoint.interval }
    }

    pub fn is_long(&self) -> bool {
        self.interval > FIRST_POLL_WITHIN
    }

    /// When an endpoint that starts `now` is first polled. `rank` is among those with long grids.
    pub fn first_poll(&self, now: Instant, rank: Rank) -> Instant {
        let tick = self.tick_from(now);
        // Half of the minute leaves time for the poll itself.
        let spacing = || LONGEST_SLOT.min(FIRST_POLL_WITHIN / 2 / rank.count as u32);
        if self.is_long() { tick.min(now + spacing() * rank.index as u32) } else { tick }
    }

    /// The first tick at or after `time`.
    pub fn tick_from(&self, time: Instant) -> Instant {
        let elapsed = time.saturating_duration_since(self.origin).as_nanos();
        self.origin + nanos(elapsed.next_multiple_of(self.interval.as_nanos()))
    }

    /// The first tick after `time`.
    pub fn tick_after(&self, time: Instant) -> Instant {
        self.tick_from(time + Duration::from_nanos(1))
    }

    /// How many polls fall due from `first` up to, but without, the tick `end`.
    pub fn ticks_between(&self, first: Instant, end: Instant) -> u64 {
        (end - first).as_nanos().div_ceil(self.interval.as_nanos()) as u64
    }
}

fn nanos(nanos: u128) -> Duration {
    Duration::from_nanos(nanos as u64)
}
