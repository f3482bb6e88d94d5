//! The stream's life, event by event.

use serde_json::{Value, json};

use crate::backlog::Backlog;
use crate::ring::Ring;
use crate::send::Event::{Ended, GoAway, Response, Up, Written};
use crate::send::{Action, Delivery, End, Event, backlog_settings};
use crate::simulation::MemoryDisk;
use crate::status::Traffic;
use crate::testing::{at, config, sample, seconds_of};
use crate::wire::Verdict::{Accepted, Refused};

/// Two of these do not fit one request.
const BODY_BYTES: usize = 500;

/// Each sample is named by a letter.
pub struct Script {
    delivery: Delivery,
    backlog: Backlog,
    ring: Ring,
}

impl Script {
    fn new(mut settings: Value) -> Self {
        settings["spool.mode"] = json!("never");
        settings["grpc.max_request_bytes"] = json!(1024);
        settings["http_polling.max_body_bytes"] = json!(BODY_BYTES);
        let config = config(settings);
        let disk = MemoryDisk::default();
        Self {
            delivery: Delivery::new(&config.grpc, at(0.0)),
            backlog: Backlog::open(&backlog_settings(&config), &disk, || Ok(()), at(0.0))
                .unwrap()
                .0,
            ring: Ring::new(config.ring_capacity, config.backpressure),
        }
    }

    /// A stream that came up at 0 s, and a sample of that time for each of `names`. The request of
    /// each but the last is full.
    pub fn up(settings: Value, names: &str) -> Self {
        let mut script = Self::new(settings);
        assert_eq!(script.next(0.0), "Open");
        script.event(Up, 0.0);
        names.bytes().for_each(|name| script.add(name, 0.0));
        script
    }

    /// The same, after the Core has accepted a request.
    fn proven(settings: Value, names: &str) -> Self {
        let mut script = Self::up(settings, &format!("0{names}"));
        assert_eq!(script.write(0.0), "0");
        script.event(Response(Accepted), 0.0);
        script
    }

    fn add(&mut self, name: u8, time: f64) {
        self.ring.push(sample([name; BODY_BYTES], at(time)));
    }

    pub fn event(&mut self, event: Event, time: f64) {
        self.delivery.on_event(event, &mut self.backlog, at(time));
    }

    pub fn next(&mut self, time: f64) -> String {
        match self.delivery.next_action(&mut self.backlog, &self.ring, at(time)) {
            Some(Action::Send(request)) => {
                let data = request.data();
                let messages = crate::stand_in::core::decode(&data).unwrap();
                messages.iter().map(|message| char::from(message.body[0])).collect()
            }
            Some(action) => format!("{action:?}"),
            None => String::new(),
        }
    }

    /// The next action, whose write completes at once.
    pub fn write(&mut self, time: f64) -> String {
        let action = self.next(time);
        self.event(Written, time);
        action
    }

    pub fn stop(&mut self, time: f64) {
        self.ring.close();
        self.delivery.stop_by(at(time + 5.0));
    }

    pub fn is_done(&self, time: f64) -> bool {
        self.delivery.is_done(&self.backlog, &self.ring, at(time))
    }

    pub fn delivered(&self) -> u64 {
        self.backlog.status(&self.ring, at(0.0)).samples.delivered
    }

    pub fn deadline(&self, time: f64) -> Option<f64> {
        self.delivery.deadline(&self.backlog, &self.ring, at(time)).map(seconds_of)
    }

    pub fn trouble(&self, time: f64) -> String {
        self.delivery.status(at(time)).trouble.unwrap_or_default().to_string()
    }

    fn is_up(&self) -> bool {
        self.delivery.status(at(0.0)).connected
    }
}

pub fn gone() -> Event {
    Ended(End::Failed("gone".to_owned()))
}

/// Verifies: FR-6, FR-30
#[test]
fn a_stream_is_tried_every_5_s_for_ever() {
    let mut script = Script::new(json!({}));
    assert_eq!(script.trouble(0.0), "connecting to the Core at 127.0.0.1:50051");

    for time in (0..86_400).step_by(5).map(f64::from) {
        assert_eq!(script.next(time), "Open");
        script.event(gone(), time);
        script.delivery.take_lines(at(time));
        assert_eq!(script.deadline(time), Some(time + 5.0));
        assert_eq!([script.next(time), script.next(time + 4.999)], ["Close", ""]);
        assert_eq!(script.deadline(time), Some(time + 5.0));
    }

    assert!(!script.is_up());
    script.next(86_400.0);
    script.event(Up, 86_400.0);
    assert!(script.is_up());
    assert_eq!(script.trouble(86_400.0), "");
}

#[test]
fn a_long_reconnect_delay_does_not_put_off_the_reminder() {
    let mut script = Script::up(json!({ "grpc.reconnect_delay_seconds": 600 }), "");

    script.event(gone(), 1.0);

    assert_eq!(script.deadline(1.0), Some(61.0));
}

/// Verifies: FR-30
#[test]
fn a_connection_that_never_comes_is_given_up_after_30_s() {
    let mut script = Script::new(json!({}));
    script.next(1.0);

    assert_eq!((script.deadline(1.0), script.next(30.999)), (Some(31.0), String::new()));
    assert_eq!(script.next(31.0), "Close");
    assert!(script.trouble(31.0).contains("no connection within 30 s (grpc.timeout_seconds)"));
}

/// Verifies: FR-30, US-2
#[test]
fn the_timeout_runs_from_when_a_request_became_the_oldest() {
    let mut script = Script::proven(json!({}), "abc");
    assert_eq!([script.write(1.0), script.write(2.0)], ["a", "b"]);
    assert_eq!([script.deadline(2.0), script.deadline(4.0)], [Some(4.0), Some(31.0)]);

    script.event(Response(Accepted), 29.0);

    assert_eq!([script.next(58.999), script.next(59.0)], ["", "Close"]);
    assert!(script.trouble(59.0).contains("no response within 30 s"));
    assert_eq!(script.delivered(), 2);
}

/// Verifies: FR-30, US-2
#[test]
fn after_a_failure_the_unacknowledged_go_first_and_one_at_a_time() {
    let mut script = Script::proven(json!({}), "abcd");
    assert_eq!([script.write(0.0), script.write(0.0)], ["a", "b"]);
    script.event(gone(), 1.0);
    // Whatever else the failed stream says does not count.
    script.event(Response(Accepted), 1.0);
    assert_eq!([script.next(1.0), script.next(6.0)], ["Close", "Open"]);
    script.event(Up, 6.0);

    assert_eq!([script.write(6.0), script.next(6.0)], ["a", ""]);
    assert_ne!(script.trouble(6.0), "");
    script.event(Response(Accepted), 7.0);

    assert_eq!([script.write(7.0), script.write(7.0), script.trouble(7.0)], ["b", "c", ""]);
    let bytes_delivered = 2 * (sample([0; BODY_BYTES], at(0.0)).message_len() as u64 + 7);
    let traffic =
        Traffic { streams_opened: 2, requests_delivered: 2, bytes_delivered, requests_resent: 2 };
    assert_eq!(script.delivery.status(at(7.0)).traffic, traffic);
}

/// Verifies: FR-30, ADR-10
#[test]
fn mcdc_a_request_is_sent_if_no_write_is_open_and_the_stream_is_proven_or_empty() {
    for (writing, proven, under_way, sends) in [
        (false, true, true, true),
        (true, true, true, false),
        (false, false, true, false),
        (false, false, false, true),
    ] {
        let mut script =
            if proven { Script::proven(json!({}), "abc") } else { Script::up(json!({}), "abc") };
        if under_way {
            script.next(0.0);
        }
        if !writing {
            script.event(Written, 0.0);
        }
        assert_eq!(!script.next(0.0).is_empty(), sends, "{writing} {proven} {under_way}");
    }
}

/// Verifies: FR-32, ADR-10
#[test]
fn mcdc_a_batch_that_is_not_full_leaves_if_it_is_old_or_flushed_and_no_answer_is_awaited() {
    for (time, stops, awaits_answer, leaves) in [
        (0.95, false, false, true),
        (0.949, false, false, false),
        (0.949, true, false, true),
        (0.95, false, true, false),
    ] {
        let mut script = Script::proven(json!({}), "ab");
        script.write(0.0);
        if !awaits_answer {
            script.event(Response(Accepted), 0.0);
        }
        if stops {
            script.stop(0.0);
        }
        assert_eq!(script.next(time) == "b", leaves, "{time} {stops} {awaits_answer}");
    }
}

/// Verifies: FR-32
#[test]
fn a_batch_is_due_in_time_to_be_sent_within_the_delay() {
    for (delay, due) in [(1.0, 0.95), (60.0, 59.95), (0.1, 0.09)] {
        let mut script = Script::up(json!({ "grpc.max_batch_delay_seconds": delay }), "a");

        assert_eq!(script.deadline(0.0), Some(due), "while it is in the ring");
        assert_eq!((script.next(0.0), script.deadline(0.0)), (String::new(), Some(due)));
    }
}

/// Verifies: FR-32
#[test]
fn nothing_is_sent_empty() {
    let mut script = Script::up(json!({}), "");

    assert_eq!((script.next(100.0), script.deadline(100.0)), (String::new(), None));
}

/// Verifies: FR-28, FR-30, ADR-10
#[test]
fn mcdc_a_response_delivers_if_its_code_is_accepted_and_awaited() {
    let refused = || Refused("code 7".into());
    for (verdict, acknowledgements, under_way, delivered, stays_up) in [
        (Accepted, true, true, 1, true),
        (refused(), true, true, 0, true),
        (Accepted, false, true, 0, true),
        (refused(), false, true, 0, false),
        (Accepted, true, false, 0, false),
    ] {
        let case = format!("{verdict:?} {acknowledgements} {under_way}");
        let mut script = Script::up(json!({ "grpc.acknowledgements": acknowledgements }), "ab");
        if under_way {
            script.next(0.0);
        }

        script.event(Response(verdict), 0.0);

        assert_eq!((script.delivered(), script.is_up()), (delivered, stays_up), "{case}");
    }
}

/// Verifies: NFR-8, ADR-10
#[test]
fn mcdc_a_stream_is_stalled_if_it_is_up_and_a_request_has_waited_3_s() {
    for (is_up, sent, time, is_stalled) in [
        (true, true, 3.0, true),
        (true, true, 2.999, false),
        (true, false, 3.0, false),
        (false, true, 3.0, false),
    ] {
        let mut script = Script::up(json!({}), "ab");
        if sent {
            script.write(0.0);
        }
        if !is_up {
            script.event(gone(), 0.0);
        }
        assert_eq!(
            script.trouble(time).contains("has not taken a request for over 3 s"),
            is_stalled
        );
    }
}

/// Verifies: FR-29, FR-30
#[test]
fn after_goaway_the_responses_are_collected_and_the_next_stream_follows_at_once() {
    let mut script = Script::proven(json!({}), "abc");
    script.write(0.0);

    script.event(GoAway, 0.1);
    assert_eq!(script.next(0.1), "");
    script.event(Response(Accepted), 0.2);
    assert_eq!(script.next(0.2), "HalfClose");
    script.event(Ended(End::Ok), 0.3);

    assert_eq!([script.next(0.3), script.next(0.3)], ["Close", "Open"]);
    script.event(Up, 0.3);
    assert_eq!([script.next(0.3), script.trouble(0.3)], ["b", ""]);
    assert_eq!(script.delivery.take_lines(at(0.3)).len(), 1, "only the first stream is news");
}

/// Verifies: FR-30, ADR-10
#[test]
fn mcdc_an_ok_end_is_no_failure_if_the_stream_has_delivered_or_had_a_goaway() {
    for (has_delivered, has_goaway, reopen) in
        [(true, false, 0.1), (false, true, 0.25), (false, false, 5.1)]
    {
        let mut script =
            if has_delivered { Script::proven(json!({}), "a") } else { Script::up(json!({}), "") };
        if has_goaway {
            script.event(GoAway, 0.0);
        }

        script.event(Ended(End::Ok), 0.1);

        let actions =
            [script.next(reopen - 0.001), script.next(reopen - 0.001), script.next(reopen)];
        assert_eq!(actions, ["Close", "", "Open"], "{has_delivered} {has_goaway}");
        assert_eq!(script.trouble(0.1).contains("it ended the stream"), reopen > 5.0);
    }
}

/// Verifies: ADR-7
#[test]
fn a_stop_half_closes_once_all_is_delivered_and_waits_briefly_for_the_end() {
    for core_ends_it in [false, true] {
        let mut script = Script::up(json!({}), "a");
        script.stop(0.0);
        assert_eq!([script.write(0.0), script.next(0.0)], ["a", ""]);
        script.event(Response(Accepted), 1.0);
        assert_eq!([script.next(1.0), script.next(1.199)], ["HalfClose", ""]);
        assert_eq!((script.deadline(1.0), script.is_done(1.199)), (Some(1.2), false));

        if core_ends_it {
            script.event(gone(), 1.199);
        }

        assert_eq!([script.next(1.2), script.next(1.2), script.trouble(1.2)], ["Close", "", ""]);
        assert!(script.is_done(1.2));
    }
}

/// Verifies: ADR-7, ADR-10
#[test]
fn mcdc_a_stop_is_done_at_its_deadline_or_when_all_is_safe_or_no_try_is_left() {
    for (names, reconnect_delay, time, is_done) in
        [("a", 1, 0.5, false), ("a", 1, 5.0, true), ("", 1, 0.5, true), ("a", 5, 0.5, true)]
    {
        let mut script =
            Script::up(json!({ "grpc.reconnect_delay_seconds": reconnect_delay }), names);
        script.event(gone(), 0.0);
        script.stop(0.0);
        script.next(0.0);

        assert_eq!(script.is_done(time), is_done, "{names} {reconnect_delay} {time}");
    }
}

/// Verifies: FR-28, FR-30
#[test]
fn a_response_that_comes_before_the_end_of_its_write_leaves_nothing_to_wait_for() {
    let mut script = Script::up(json!({}), "a");
    assert_eq!(script.next(1.0), "a");

    script.event(Response(Accepted), 1.1);
    assert_eq!(script.deadline(1.1), Some(4.1));
    script.event(Written, 1.2);

    assert_eq!([script.next(100.0), script.trouble(100.0)], ["", ""]);
}

/// Verifies: FR-30
#[test]
fn a_stream_that_has_refused_all_there_is_to_try_is_replaced_5_s_after_its_first_refusal() {
    for stops in [false, true] {
        let mut script = Script::up(json!({}), "a");
        for time in [1.0, 2.0] {
            assert_eq!(script.write(time), "a");
            script.event(Response(Refused("code 7".into())), time);
        }
        let cause = "it refused a request with code 7; see grpc.accepted_codes";
        assert!(script.trouble(2.0).ends_with(cause));
        let lines = script.delivery.take_lines(at(2.0));
        assert_eq!(lines.iter().filter(|(_, line)| line.ends_with(cause)).count(), 1);
        if stops {
            script.stop(2.0);
        }

        let actions = [5.999, 5.999, 6.0, 6.0].map(|time| script.next(time));

        assert_eq!(
            actions,
            if stops { ["Close", "", "Open", ""] } else { ["", "", "Close", "Open"] }
        );
    }
}
