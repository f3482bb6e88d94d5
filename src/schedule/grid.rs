//! The fixed times at which an endpoint falls due, and how a fleet is spread over them.

use std::time::{Duration, Instant};

/// Polls that share a slot share one wake-up, which costs more than the request does.
const LONGEST_SLOT: Duration = Duration::from_millis(100);
const SHORTEST_SLOT: Duration = Duration::from_millis(5);
/// One worker gets through this many before the last of them is noticeably late.
const POLLS_A_SLOT: f64 = 100.0;

#[derive(Clone, Copy, Debug)]
pub struct Grid {
    origin: Instant,
    pub interval: Duration,
}

impl Grid {
    /// The grid of the endpoint at `rank`. The first endpoint falls due at `epoch`.
    pub fn spread(epoch: Instant, interval: Duration, rank: Rank) -> Self {
        let slot = Duration::from_secs_f64(POLLS_A_SLOT / rank.polls_per_second)
            .clamp(SHORTEST_SLOT, LONGEST_SLOT);
        let slots = interval.as_nanos().div_ceil(slot.as_nanos());
        // Neighbours in the list, often URLs of one device, go to different slots.
        let used = slots.min(rank.count as u128);
        let own_slot = rank.index as u128 % used * slots / used;
        Self { origin: epoch + nanos(interval.as_nanos() * own_slot / slots), interval }
    }

    /// The first start of a slot at or after `time`, for endpoints that join a running fleet.
    pub fn slot_from(epoch: Instant, time: Instant) -> Instant {
        Self { origin: epoch, interval: LONGEST_SLOT }.tick_from(time)
    }

    pub fn postpone(&mut self, by: Duration) {
        self.origin += by;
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

    /// How many ticks there are from tick `first` up to, but without, tick `end`.
    pub fn ticks_between(&self, first: Instant, end: Instant) -> u64 {
        ((end - first).as_nanos() / self.interval.as_nanos()) as u64
    }
}

/// Where an endpoint stands in the fleet.
#[derive(Clone, Copy)]
pub struct Rank {
    pub index: usize,
    pub count: usize,
    pub polls_per_second: f64,
}

fn nanos(nanos: u128) -> Duration {
    Duration::from_nanos(nanos as u64)
}
