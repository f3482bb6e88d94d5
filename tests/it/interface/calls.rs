//! What counts as an acknowledgement, in each shape of call.

use grpcio::RpcStatusCode;

use super::scripted::{Call, Ending, ScriptedCore};
use super::{CLIENT_STREAMING, UNARY, with_shape};
use crate::support::*;

/// Verifies: FR-28, US-2
#[test]
fn a_response_that_the_built_in_definition_does_not_know_delivers_nothing() {
    let core = ScriptedCore::start(|call| {
        while call.discard() {
            call.respond(b"\x12\x0dempty content\x18\x02");
        }
        None
    });
    let device = Device::counting();
    let hsp = core.site(&device).start();

    hsp.wait_for_reason(&["empty content", "grpc.proto_file"]);
    wait_until("three streams", || core.calls() >= 3);

    assert_eq!(hsp.count("samples.delivered"), 0);
}

/// Verifies: FR-28, FR-29
#[test]
fn a_method_with_one_response_gets_one_call_per_request_on_one_connection() {
    for_each_case([("unary", UNARY), ("client-streaming", CLIENT_STREAMING)], |shape| {
        let core = ScriptedCore::start(|call| {
            let has_one_request = call.keep() && !call.discard();
            call.answer(if has_one_request { 0 } else { 1 });
            None
        });
        let device = Device::counting();
        let site = with_shape(core.site(&device), shape);
        let mut hsp = site.with("grpc.reconnect_delay_seconds", 600).start();

        wait_until("five calls", || core.calls() >= 5);
        hsp.stop();

        core.assert_has_each_once(&device);
        assert_eq!(core.connections(), 1);
        assert_lacks(&hsp.site.log(), "WARN");
    });
}

/// Verifies: FR-28, FR-30, US-2
#[test]
fn a_unary_call_delivers_only_with_one_accepting_response_and_an_ok() {
    let failure = Some((RpcStatusCode::ABORTED, "rolled back"));
    let cases: [(&str, &[i32], Ending); 4] = [
        ("\"response_code\":7", &[7], None),
        ("rolled back", &[0], failure),
        ("no response", &[], None),
        ("several responses", &[0, 0], None),
    ];
    for_each_case(cases.map(|case| (case.0, case)), |(cause, codes, ending)| {
        let core = ScriptedCore::start(move |call: &mut Call| {
            if call.number > 1 {
                return call.accept_all();
            }
            call.discard();
            codes.iter().for_each(|code| call.answer(*code));
            ending
        });
        let device = Device::counting();
        let mut hsp = with_shape(core.site(&device), UNARY).start();

        hsp.wait_for_log(&["WARN", cause]);
        hsp.wait_for_count("samples.delivered", 5);
        hsp.stop();

        core.assert_has_each_once(&device);
    });
}

/// Verifies: FR-30, US-2
#[test]
fn acknowledgements_count_although_an_error_follows_them_at_once() {
    let core = ScriptedCore::start(|call| {
        if call.keep() {
            call.answer(0);
        }
        Some((RpcStatusCode::INTERNAL, "one request per stream"))
    });
    let device = Device::counting();
    let mut hsp = core.site(&device).start();

    wait_until("ten streams", || core.calls() >= 10);
    hsp.kill();

    let kept = core.kept();
    assert!(kept.len() >= 9 && kept.iter().copied().eq(0..kept.len()), "{kept:?}");
}

/// Verifies: FR-29, FR-30
#[test]
fn a_goaway_costs_no_warning_no_duplicate_and_no_reconnect_delay() {
    for_each_case([("acknowledged", true), ("unacknowledged", false)], |acknowledgements| {
        let core = ScriptedCore::with_max_age(300, Call::accept_all);
        let device = Device::counting();
        let site = core.site(&device).with("grpc.acknowledgements", acknowledgements);
        let mut hsp = site.with("grpc.reconnect_delay_seconds", 600).start();

        wait_until("four connections", || core.connections() >= 4);
        let polls = device.polls();
        hsp.wait_for_count("samples.delivered", polls);
        hsp.kill();

        let kept = core.kept();
        assert!(kept.len() >= polls && kept.iter().copied().eq(0..kept.len()), "{kept:?}");
        assert_lacks(&hsp.site.log(), "WARN");
    });
}

/// Verifies: FR-28, US-2, ADR-7
#[test]
fn without_acknowledgements_an_error_at_the_streams_end_loses_nothing() {
    let cases: [(&str, (&[i32], Ending)); 2] = [
        ("a refusal", (&[7], None)),
        ("an error", (&[], Some((RpcStatusCode::ABORTED, "rolled back")))),
    ];
    for_each_case(cases, |(codes, ending)| {
        let core = ScriptedCore::start(move |call| {
            if call.number > 1 {
                while call.keep() {}
                call.answer(0);
                return None;
            }
            while call.discard() {}
            codes.iter().for_each(|code| call.answer(*code));
            ending
        });
        let device = Device::counting();
        let site = with_shape(core.site(&device), CLIENT_STREAMING)
            .with("grpc.acknowledgements", false)
            .with("grpc.reconnect_delay_seconds", 600);
        let mut hsp = site.start();
        device.wait_for_polls(5);

        hsp.stop();
        assert!(core.kept().is_empty() && site.spool_bytes() > 0);
        site.start().stop();

        core.assert_has_each_once(&device);
    });
}
