//! All that the sender thread decides, with no socket and no clock: events in, actions out.

use std::sync::Arc;
use std::time::Instant;

use super::delivery::Delivery;
use super::event::{Action, Event};
use super::feed::Feed;
use super::outbox::Outbox;
use super::spool::Spool;
use crate::config::Config;
use crate::ring::Ring;
use crate::status::StreamStatus;

pub struct Courier {
    delivery: Delivery,
    outbox: Outbox,
    feed: Feed,
    /// When delivery ends, once a stop has begun.
    stop_by: Option<Instant>,
}

impl Courier {
    pub fn new(config: &Config, ring: Arc<Ring>, spool: Spool, now: Instant) -> Self {
        Self {
            delivery: Delivery::new(&config.grpc, now),
            outbox: Outbox::new(&config.grpc),
            feed: Feed::new(ring, spool, config.spool.mode),
            stop_by: None,
        }
    }

    pub fn on_event(&mut self, event: Event, now: Instant) {
        let delivered = self.delivery.on_event(event, &mut self.outbox, now);
        self.feed.release(delivered);
    }

    /// Ask until it says `None`, then wait for an event or the [`Self::deadline`].
    pub fn next_action(&mut self, now: Instant) -> Option<Action> {
        if self.delivery.is_up() {
            self.feed.fill(&mut self.outbox, now);
        }
        let action = self.delivery.next_action(&mut self.outbox, self.stop_by.is_some(), now);
        self.feed.spill(&self.outbox, self.delivery.is_flowing(now), now);
        self.feed.settle(&self.outbox);
        for (level, line) in self.delivery.outage.take_lines(now) {
            log::log!(level, "{line}");
        }
        action.or_else(|| {
            let deadline = self.stop_by?;
            let is_finished = self.feed.is_finished(&self.outbox, !self.delivery.is_up());
            is_finished.then(|| self.delivery.finish(deadline, now))?
        })
    }

    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let deadlines = [
            self.delivery.deadline(&self.outbox, now),
            self.delivery.outage.next_reminder(),
            self.feed.deadline(&self.outbox, self.delivery.is_up(), now),
            self.stop_by,
        ];
        deadlines.into_iter().flatten().min()
    }

    pub fn status(&self, now: Instant) -> StreamStatus {
        self.delivery.status(now)
    }

    /// From now on nothing waits for a fuller batch, and at `deadline` delivery ends.
    pub fn stop_by(&mut self, deadline: Instant) {
        self.stop_by = Some(deadline);
    }

    /// Whether a stop has delivered all that it will.
    pub fn is_done(&self, now: Instant) -> bool {
        self.stop_by.is_some_and(|deadline| {
            deadline <= now || self.delivery.is_finished() || self.delivery.is_down_until(deadline)
        })
    }

    /// Hands the spool what is undelivered, once the ring has closed. Returns how many samples that
    /// leaves without a place.
    pub fn save(mut self) -> u64 {
        self.feed.save(&self.outbox)
    }
}
