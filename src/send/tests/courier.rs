//! The courier with a real ring and spool: the order of samples, their books, and the stop.

use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::decode;
use crate::ring::Ring;
use crate::send::feed::Feed;
use crate::send::outbox::Outbox;
use crate::send::{Action, Courier, Event, Keeper, Spool};
use crate::stand_in;
use crate::testing::{Wakes, at, config, sample, scratch_directory, seconds_of};

struct Bench {
    courier: Courier,
    keeper: Keeper,
    spool: Spool,
    ring: Arc<Ring>,
    directory: TempDir,
}

impl Bench {
    fn down(settings: Value) -> Self {
        Self::down_in(scratch_directory(), settings)
    }

    fn down_in(directory: TempDir, mut settings: Value) -> Self {
        settings["spool.directory"] = json!(directory.path());
        let config = config(settings);
        let ring = Arc::new(Ring::new(config.ring_capacity, config.backpressure));
        let (spool, keeper) = Spool::open(&config.spool).unwrap();
        let courier = Courier::new(&config, ring.clone(), spool.clone(), at(0.0));
        let mut bench = Self { courier, keeper, spool, ring, directory };
        assert_eq!(bench.run(0.0), ["Open"]);
        bench
    }

    fn up(settings: Value) -> Self {
        let mut bench = Self::down(settings);
        bench.courier.on_event(Event::Up, at(0.0));
        bench
    }

    fn collect(&self, names: &str, time: f64) {
        names.bytes().for_each(|name| self.ring.push(sample([name], at(time))));
    }

    /// Lets the courier and the keeper do all that they can. A request shows as its samples' names.
    fn run(&mut self, time: f64) -> Vec<String> {
        let mut actions = Vec::new();
        loop {
            match self.courier.next_action(at(time)) {
                Some(Action::Send(request)) => {
                    let data = decode(&request).data;
                    let messages = stand_in::core::decode(&data).unwrap();
                    actions
                        .push(messages.iter().map(|message| char::from(message.body[0])).collect());
                    self.courier.on_event(Event::Written, at(time));
                }
                Some(action) => actions.push(format!("{action:?}")),
                None if self.keeper.turn(at(time)) => {}
                None => return actions,
            }
        }
    }

    fn event(&mut self, event: Event, time: f64) -> Vec<String> {
        self.courier.on_event(event, at(time));
        self.run(time)
    }

    fn lose_stream(&mut self, time: f64) {
        assert_eq!(
            self.event(Event::Ended(crate::send::End::Failed("gone".into())), time),
            ["Close"]
        );
    }

    fn reconnect(&mut self, time: f64) -> Vec<String> {
        assert_eq!(self.run(time), ["Open"]);
        self.event(Event::Up, time)
    }

    fn in_ring(&self) -> usize {
        self.ring.status().1.messages
    }

    /// A record of a one-byte sample takes 156 bytes.
    fn on_disk(&self) -> u64 {
        self.spool.status().bytes / 156
    }

    /// Restored, delivered, pending and dropped.
    fn books(&self) -> [u64; 4] {
        let books = self.ring.status().0;
        [books.restored, books.delivered, books.pending, books.dropped]
    }

    fn deadline(&self, time: f64) -> Option<f64> {
        self.courier.deadline(at(time)).map(seconds_of)
    }

    /// Returns how many samples are lost.
    fn save(self) -> (u64, TempDir) {
        self.ring.close();
        (self.courier.save() + self.keeper.close(at(99.0)), self.directory)
    }
}

fn on_outage() -> Value {
    json!({ "spool.mode": "on_outage" })
}

/// A spool that holds the samples "x" and "y".
fn earlier_spool() -> TempDir {
    let bench = Bench::down(json!({}));
    bench.collect("xy", 0.0);
    bench.save().1
}

/// Verifies: FR-25, FR-26, FR-32
#[test]
fn the_ring_is_drained_while_the_stream_is_up_and_left_alone_while_it_is_down() {
    let mut bench = Bench::up(json!({}));
    bench.collect("ab", 0.0);
    assert_eq!((bench.run(0.0).len(), bench.in_ring(), bench.deadline(0.0)), (0, 0, Some(0.95)));
    assert_eq!(bench.run(0.95), ["ab"]);

    bench.lose_stream(1.0);
    bench.collect("c", 1.0);
    assert_eq!((bench.run(2.0).len(), bench.in_ring(), bench.on_disk()), (0, 1, 0));
    assert!(!bench.courier.status(at(2.0)).connected);

    assert_eq!(bench.reconnect(6.0), ["ab"]);
    assert_eq!(bench.event(Event::Response(crate::wire::Verdict::Accepted), 6.0), ["c"]);
    assert_eq!(bench.books(), [0, 2, 1, 0]);
    assert!(bench.courier.status(at(6.0)).connected);
}

/// Verifies: FR-6
#[test]
fn a_long_reconnect_delay_does_not_put_off_the_reminder() {
    let mut bench = Bench::up(json!({ "grpc.reconnect_delay_seconds": 600 }));
    bench.lose_stream(1.0);
    assert_eq!(bench.deadline(1.0), Some(61.0));
}

/// Verifies: FR-32, ADR-10
#[test]
fn mcdc_the_next_sample_is_awaited_if_the_stream_is_up_with_no_batch_and_no_backlog() {
    for (is_up, has_batch, has_backlog, wakes) in [
        (true, false, false, true),
        (false, false, false, false),
        (true, true, false, false),
        (true, false, true, false),
    ] {
        let mut bench = Bench::down_in(
            if has_backlog { earlier_spool() } else { scratch_directory() },
            json!({}),
        );
        if is_up {
            bench.courier.on_event(Event::Up, at(0.0));
        }
        if has_batch {
            bench.collect("a", 0.0);
            bench.run(0.0);
        }
        let sender = Wakes::of(&bench.ring.sender);
        bench.deadline(0.0);
        bench.collect("b", 0.5);
        assert_eq!(sender.take(), wakes, "{is_up} {has_batch} {has_backlog}");
        assert_eq!(bench.deadline(0.5) == Some(1.45), wakes);
    }
}

/// Verifies: US-2
#[test]
fn an_outage_spools_the_unacknowledged_then_the_batch_then_the_ring_and_sends_each_once() {
    let mut bench = Bench::up(on_outage());
    bench.collect("a", 0.0);
    assert_eq!(bench.run(1.0), ["a"]);
    bench.collect("b", 1.0);
    assert_eq!((bench.run(1.0).len(), bench.on_disk(), bench.deadline(1.0)), (0, 0, Some(1.25)));
    bench.collect("c", 1.1);

    bench.lose_stream(1.1);
    assert_eq!((bench.in_ring(), bench.on_disk(), bench.books()), (0, 3, [0, 0, 3, 0]));

    assert_eq!(bench.reconnect(6.1), ["a"]);
    bench.collect("d", 6.1);
    assert_eq!(bench.event(Event::Response(crate::wire::Verdict::Accepted), 6.2), ["bcd"]);
    assert_eq!(bench.on_disk(), 3);
    bench.event(Event::Response(crate::wire::Verdict::Accepted), 6.3);
    assert_eq!((bench.on_disk(), bench.books()), (0, [0, 4, 0, 0]));
}

/// Verifies: US-2, ADR-10
#[test]
fn mcdc_the_ring_is_spooled_if_the_core_stalls_or_a_sample_is_overdue_or_pressure_is_high() {
    // Behind a full window.
    for (mode, samples, age, time, spools) in [
        ("on_outage", 209, 0.249, 2.9, false),
        ("on_outage", 209, 0.249, 3.0, true),
        ("on_outage", 209, 0.25, 2.9, true),
        ("on_outage", 210, 0.249, 2.9, true),
        ("on_stop", 210, 0.25, 3.0, false),
    ] {
        let mut bench = Bench::up(
            json!({ "spool.mode": mode, "grpc.max_request_bytes": 1024, "http_polling.max_body_bytes": 1 }),
        );
        // The second cannot leave, as the window has no room for it behind the first.
        bench.ring.push(sample(vec![0; 6_300_000], at(0.0)));
        bench.ring.push(sample(vec![0; 6_300_000], at(0.0)));
        bench.courier.next_action(at(0.0));
        bench.collect(&"a".repeat(samples), time - age);

        bench.courier.next_action(at(time));

        bench.keeper.turn(at(time));
        assert_eq!(bench.on_disk() > 0, spools, "{mode} {samples} {age} {time}");
    }
}

/// Verifies: US-2, ADR-10
#[test]
fn mcdc_behind_a_backlog_a_crowded_ring_is_spooled_at_once() {
    for (samples, spools) in [(53, true), (52, false)] {
        let mut bench = Bench::down_in(earlier_spool(), on_outage());
        bench.courier.on_event(Event::Up, at(0.0));
        bench.collect(&"a".repeat(samples), 0.0);

        bench.courier.next_action(at(0.0));

        assert_eq!(bench.in_ring() == 0, spools);
    }
}

/// Verifies: US-2, FR-26
#[test]
fn a_full_spool_takes_the_oldest_and_a_stop_adds_the_rest_in_order() {
    let mut bench = Bench::up(json!({ "spool.mode": "on_outage", "spool.max_bytes": 1024 }));
    bench.collect("abcdefgh", 0.0);
    bench.run(0.0);
    bench.collect("ij", 0.0);

    bench.lose_stream(0.0);
    assert_eq!((bench.on_disk(), bench.in_ring()), (6, 2));

    let (lost, directory) = bench.save();
    assert_eq!(lost, 0);
    let mut bench = Bench::down_in(directory, json!({}));
    bench.collect("k", 0.0);
    bench.event(Event::Up, 0.0);
    assert_eq!((bench.run(1.0), bench.books()), (vec!["abcdefghijk".to_owned()], [10, 0, 11, 0]));
}

/// Verifies: US-2, Norm-3
#[test]
fn spooled_samples_that_vanish_are_counted_as_dropped() {
    let mut bench = Bench::down(on_outage());
    bench.collect("abc", 0.0);
    bench.run(0.0);
    std::fs::remove_file(bench.directory.path().join("000000000001.spool")).unwrap();

    bench.event(Event::Up, 1.0);

    bench.collect("d", 1.0);
    assert_eq!((bench.run(2.0), bench.books()), (vec!["d".to_owned()], [0, 0, 1, 3]));
}

/// Verifies: ADR-7
#[test]
fn without_a_spool_a_stop_loses_what_is_not_on_disk_already() {
    let mut bench = Bench::down_in(earlier_spool(), json!({ "spool.mode": "never" }));
    bench.collect("abc", 0.0);
    bench.event(Event::Up, 0.0);
    bench.collect("de", 0.0);

    assert_eq!(bench.save().0, 5);
}

/// Verifies: ADR-7
#[test]
fn what_the_disk_refuses_at_a_stop_is_lost() {
    let bench = Bench::down(json!({}));
    bench.collect("abc", 0.0);
    std::fs::create_dir(bench.directory.path().join("000000000001.spool")).unwrap();

    assert_eq!(bench.save().0, 3);
}

/// Verifies: ADR-7, US-2, ADR-10
#[test]
fn mcdc_a_stop_half_closes_once_the_ring_has_closed_and_all_is_delivered() {
    for (is_closed, undelivered, has_backlog, closes) in [
        (true, "", false, true),
        (false, "", false, false),
        (true, "a", false, false),
        (true, "", true, false),
    ] {
        let mut bench = Bench::down_in(
            if has_backlog { earlier_spool() } else { scratch_directory() },
            json!({}),
        );
        bench.courier.on_event(Event::Up, at(0.0));
        bench.collect(undelivered, 0.0);
        bench.courier.stop_by(at(5.0));
        if is_closed {
            bench.ring.close();
        }

        let actions = Vec::from_iter(std::iter::from_fn(|| bench.courier.next_action(at(0.0))));

        assert_eq!(actions.len(), usize::from(closes) + undelivered.len());
        assert_eq!(matches!(actions[..], [Action::HalfClose]), closes);
    }
}

/// Verifies: ADR-7, ADR-10
#[test]
fn mcdc_a_stop_is_done_at_its_deadline_or_when_all_is_safe_or_no_try_is_left() {
    for (mode, failed_at, time, is_done) in [
        ("on_stop", 9.9, 14.8, false),
        ("on_stop", 9.9, 15.0, true),
        ("on_outage", 9.9, 14.8, true),
        ("on_stop", 10.0, 14.8, true),
    ] {
        let mut bench = Bench::up(json!({ "spool.mode": mode }));
        bench.collect("a", failed_at);
        bench.run(failed_at);
        bench.lose_stream(failed_at);
        assert!(!bench.courier.is_done(at(time)));
        bench.courier.stop_by(at(15.0));
        bench.ring.close();

        bench.run(time);

        assert_eq!(bench.courier.is_done(at(time)), is_done, "{mode} {failed_at} {time}");
        assert!(bench.deadline(time) <= Some(15.05));
    }
}

/// Verifies: US-2, ADR-10
#[test]
fn mcdc_a_sample_that_has_only_just_missed_the_fill_is_not_spooled() {
    let (directory, mut config) = (scratch_directory(), config(on_outage()));
    config.spool.directory = directory.path().to_owned();
    let ring = Arc::new(Ring::new(1, config.backpressure));
    let mut feed =
        Feed::new(ring.clone(), Spool::open(&config.spool).unwrap().0, config.spool.mode);
    let mut outbox = Outbox::new(&config.grpc);
    feed.fill(&mut outbox, at(9.0));
    ring.push(sample("a", at(0.0)));

    feed.spill(&outbox, true, at(9.0));

    assert_eq!(ring.status().1.messages, 1);
}
