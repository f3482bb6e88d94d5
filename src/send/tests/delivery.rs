use serde_json::{Value, json};

use super::decode;
use crate::send::delivery::Delivery;
use crate::send::event::Event::{Ended, Response, Up, Written};
use crate::send::event::{Action, End, Event};
use crate::send::outbox::Outbox;
use crate::status::Traffic;
use crate::testing::{at, config, seconds_of};

struct Bench {
    delivery: Delivery,
    outbox: Outbox,
}

impl Bench {
    fn new(settings: Value) -> Self {
        let grpc = config(settings).grpc;
        Self { delivery: Delivery::new(&grpc, at(0.0)), outbox: Outbox::new(&grpc) }
    }

    /// A stream that came up at 0 s, and a sealed request for each of `names`.
    fn up(settings: Value, names: &str) -> Self {
        let mut bench = Self::new(settings);
        assert_eq!(bench.next(0.0), "Open");
        bench.event(Up, 0.0);
        for name in names.bytes() {
            bench.add(name, 0.0);
            bench.outbox.seal();
        }
        bench
    }

    /// The same, after the Core has accepted a request.
    fn proven(settings: Value, names: &str) -> Self {
        let mut bench = Self::up(settings, &format!("0{names}"));
        assert_eq!(bench.write(0.0), "[0]");
        bench.event(Response(crate::wire::Verdict::Accepted), 0.0);
        bench
    }

    fn add(&mut self, name: u8, time: f64) {
        self.outbox.push(1, at(time), |out| out[0] = name);
    }

    fn event(&mut self, event: Event, time: f64) -> usize {
        self.delivery.on_event(event, &mut self.outbox, at(time))
    }

    fn ask(&mut self, flush: bool, time: f64) -> String {
        match self.delivery.next_action(&mut self.outbox, flush, at(time)) {
            Some(Action::Send(request)) => String::from_utf8(decode(&request).data).unwrap(),
            Some(action) => format!("{action:?}"),
            None => String::new(),
        }
    }

    fn next(&mut self, time: f64) -> String {
        self.ask(false, time)
    }

    /// The next action, whose write completes at once.
    fn write(&mut self, time: f64) -> String {
        let action = self.next(time);
        self.event(Written, time);
        action
    }

    fn deadline(&self, time: f64) -> Option<f64> {
        self.delivery.deadline(&self.outbox, at(time)).map(seconds_of)
    }

    fn trouble(&self, time: f64) -> String {
        self.delivery.status(at(time)).trouble.unwrap_or_default().to_string()
    }
}

fn ended() -> Event {
    Ended(End::Failed("gone".to_owned()))
}

/// Verifies: FR-6, FR-30
#[test]
fn a_stream_is_tried_every_5_s_for_ever() {
    let mut bench = Bench::new(json!({}));
    assert_eq!(bench.trouble(0.0), "connecting to the Core at 127.0.0.1:50051");

    for time in (0..86_400).step_by(5).map(f64::from) {
        assert_eq!(bench.next(time), "Open");
        bench.event(ended(), time);
        assert_eq!(bench.deadline(time), Some(time + 5.0));
        assert_eq!([bench.next(time), bench.next(time + 4.999)], ["Close", ""]);
        assert_eq!(bench.deadline(time), Some(time + 5.0));
    }

    assert!(!bench.delivery.status(at(86_400.0)).connected);
    bench.next(86_400.0);
    bench.event(Up, 86_400.0);
    assert!(bench.delivery.status(at(86_400.0)).connected);
    assert_eq!(bench.trouble(86_400.0), "");
}

/// Verifies: FR-30
#[test]
fn a_connection_that_never_comes_is_given_up_after_30_s() {
    let mut bench = Bench::new(json!({}));
    bench.next(1.0);

    assert_eq!((bench.deadline(1.0), bench.next(30.999)), (Some(31.0), String::new()));
    assert_eq!(bench.next(31.0), "Close");
    assert!(bench.trouble(31.0).ends_with("no connection within 30 s; see grpc.timeout_seconds"));
}

/// Verifies: FR-30, US-2
#[test]
fn the_timeout_runs_from_when_a_request_became_the_oldest() {
    let mut bench = Bench::proven(json!({}), "ab");
    assert_eq!([bench.write(1.0), bench.write(2.0)], ["[a]", "[b]"]);
    assert_eq!([bench.deadline(2.0), bench.deadline(4.0)], [Some(4.0), Some(31.0)]);

    assert_eq!(bench.event(Response(crate::wire::Verdict::Accepted), 29.0), 1);

    assert_eq!([bench.next(58.999), bench.next(59.0)], ["", "Close"]);
    assert!(bench.trouble(59.0).contains("no acknowledgement within 30 s"));
}

/// Verifies: FR-30, US-2
#[test]
fn after_a_failure_the_unacknowledged_go_first_and_one_at_a_time() {
    let mut bench = Bench::proven(json!({}), "abc");
    assert_eq!([bench.write(0.0), bench.write(0.0)], ["[a]", "[b]"]);
    bench.event(Response(crate::wire::Verdict::Refused("code 7".into())), 1.0);
    assert!(bench.trouble(1.0).ends_with("code 7; see grpc.accepted_codes"));
    // Whatever else the failed stream says does not count.
    assert_eq!(bench.event(Response(crate::wire::Verdict::Accepted), 1.0), 0);
    assert_eq!([bench.next(1.0), bench.next(6.0)], ["Close", "Open"]);
    bench.event(Up, 6.0);

    assert_eq!([bench.write(6.0), bench.next(6.0)], ["[a]", ""]);
    assert_ne!(bench.trouble(6.0), "");
    bench.event(Response(crate::wire::Verdict::Accepted), 7.0);

    assert_eq!([bench.write(7.0), bench.write(7.0), bench.trouble(7.0)], ["[b]", "[c]", ""]);
    let traffic = Traffic {
        streams_opened: 2,
        requests_delivered: 2,
        bytes_delivered: 14,
        requests_resent: 2,
    };
    assert_eq!(bench.delivery.status(at(7.0)).traffic, traffic);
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
        let mut bench =
            if proven { Bench::proven(json!({}), "ab") } else { Bench::up(json!({}), "ab") };
        if under_way {
            bench.next(0.0);
        }
        if !writing {
            bench.event(Written, 0.0);
        }
        assert_eq!(!bench.next(0.0).is_empty(), sends, "{writing} {proven} {under_way}");
    }
}

/// Verifies: FR-32, ADR-10
#[test]
fn mcdc_a_batch_is_sealed_if_it_is_old_or_flushed_and_no_request_waits() {
    for (time, flush, waiting, seals) in [
        (0.95, false, "", true),
        (0.949, false, "", false),
        (0.949, true, "", true),
        (0.95, false, "w", false),
    ] {
        let mut bench = Bench::up(json!({}), waiting);
        bench.add(b'a', 0.0);
        assert_eq!(bench.deadline(0.0), Some(0.95));
        bench.ask(flush, time);
        assert_eq!(!bench.outbox.has_batch(), seals, "{time} {flush} {waiting}");
    }
}

/// Verifies: FR-32
#[test]
fn nothing_is_sent_empty_and_a_batch_that_cannot_leave_sets_no_deadline() {
    let mut bench = Bench::up(json!({}), "");
    assert_eq!((bench.ask(true, 100.0), bench.deadline(100.0)), (String::new(), None));

    bench.add(b'a', 100.0);
    bench.write(101.0);
    bench.add(b'b', 101.0);

    assert_eq!(bench.deadline(101.0), Some(104.0));
}

/// Verifies: FR-28, FR-30, ADR-10
#[test]
fn mcdc_a_response_delivers_if_its_code_is_accepted_and_awaited() {
    for (code, acknowledgements, under_way, outcome) in [
        (200, true, true, (1, true)),
        (0, true, true, (0, false)),
        (200, false, true, (0, true)),
        (0, false, true, (0, false)),
        (200, true, false, (0, false)),
    ] {
        let settings =
            json!({ "grpc.accepted_codes": [200], "grpc.acknowledgements": acknowledgements });
        let mut bench = Bench::up(settings, "a");
        if under_way {
            bench.next(0.0);
        }
        let delivered = bench.event(
            if code == 200 {
                Response(crate::wire::Verdict::Accepted)
            } else {
                Response(crate::wire::Verdict::Refused("code 0".into()))
            },
            0.0,
        );
        assert_eq!(
            (delivered, bench.delivery.is_up()),
            outcome,
            "{code} {acknowledgements} {under_way}"
        );
    }
}

/// Verifies: FR-28
#[test]
fn without_acknowledgements_a_write_delivers_and_a_blocked_one_times_out() {
    let mut bench = Bench::up(json!({ "grpc.acknowledgements": false }), "ab");
    bench.next(0.0);

    assert_eq!(bench.event(Written, 1.0), 1);

    assert_eq!([bench.next(1.0), bench.next(30.999), bench.next(31.0)], ["[b]", "", "Close"]);
    assert!(bench.trouble(31.0).contains("did not read a request within 30 s"));
}

/// Verifies: NFR-8, ADR-10
#[test]
fn mcdc_a_stream_is_stalled_if_it_is_up_and_a_request_has_waited_3_s() {
    for (is_up, sent, time, is_flowing, is_stalled) in [
        (true, true, 3.0, false, true),
        (true, true, 2.999, true, false),
        (true, false, 3.0, true, false),
        (false, true, 3.0, false, false),
    ] {
        let mut bench = Bench::up(json!({}), "a");
        if sent {
            bench.write(0.0);
        }
        if !is_up {
            bench.event(ended(), 0.0);
        }
        assert_eq!(bench.delivery.is_flowing(at(time)), is_flowing);
        assert_eq!(
            bench.trouble(time).contains("has not taken a request for over 3 s"),
            is_stalled
        );
    }
}

/// Verifies: ADR-7
#[test]
fn a_stop_half_closes_and_waits_longer_if_nothing_was_acknowledged() {
    for (acknowledgements, until) in [(true, 1.2), (false, 5.0)] {
        for core_ends_it in [false, true] {
            let mut bench = Bench::up(json!({ "grpc.acknowledgements": acknowledgements }), "");
            assert!(matches!(bench.delivery.finish(at(5.0), at(1.0)), Some(Action::HalfClose)));
            assert!(bench.delivery.finish(at(5.0), at(1.1)).is_none());
            bench.next(until - 0.001);
            assert_eq!((bench.deadline(1.0), bench.delivery.is_finished()), (Some(until), false));

            if core_ends_it {
                bench.event(ended(), 1.1);
            } else {
                bench.next(until);
            }

            assert_eq!((bench.deadline(until), bench.delivery.is_finished()), (None, true));
        }
    }
}
