use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::task::Context;
use std::time::Instant;

use grpcio::{RpcStatus, RpcStatusCode as Code};
use serde_json::json;

use super::{End, Event, Route, cause, probe};
use crate::stand_in::core::Core;
use crate::testing::{config, secs};
use crate::threads;
use crate::wire::{Definition, Shape};

fn status(code: Code, message: &str) -> RpcStatus {
    RpcStatus::with_message(code, message.to_owned())
}

/// Verifies: FR-30, Norm-3
#[test]
fn only_what_the_core_says_about_a_request_is_a_refusal_and_each_cause_names_its_setting() {
    let reset = |code| format!("Received RST_STREAM with error code {code}");
    let http = |code| format!("Received http2 header with status: {code}");
    let goaway = "GOAWAY received; Error code: 11; Debug Text: too_many_pings";
    let wrapped =
        |reason| format!("failed to connect to all addresses; last error: UNKNOWN: {reason}");
    for (code, message, is_going_away, is_refusal, words) in [
        (Code::INVALID_ARGUMENT, "Bad@1f\n", false, true, "Bad@1f\\n); see the Core's log"),
        (Code::RESOURCE_EXHAUSTED, "too large", false, true, "; see grpc.max_request_bytes"),
        (Code::CANCELLED, &reset(8), false, true, "; see grpc.max_request_bytes"),
        (Code::CANCELLED, &reset(8), true, false, "grace period"),
        (Code::CANCELLED, "by the Core", true, true, "it answered with an error"),
        (Code::UNAVAILABLE, "proxy: no upstream", false, false, "(proxy: no upstream)"),
        (Code::INTERNAL, &reset(2), false, false, "grpc_read_timeout"),
        (Code::UNKNOWN, "Stream removed", false, false, "client_max_body_size 0"),
        (Code::UNKNOWN, &http(413), false, false, "client_max_body_size 0"),
        (Code::UNAVAILABLE, &http(502), false, false, "a proxy or a web server"),
        (Code::UNIMPLEMENTED, &http(404), false, false, "a proxy or a web server"),
        (Code::UNIMPLEMENTED, "", false, false, "; see grpc.proto_file and grpc.method"),
        (Code::INTERNAL, "Too many requests", false, false, "exactly one request"),
        (Code::RESOURCE_EXHAUSTED, "Too many requests", false, true, "Too many requests"),
        (Code::DEADLINE_EXCEEDED, "", false, false, "time limit"),
        (Code::UNAVAILABLE, &wrapped("Connection refused"), false, false, "(Connection refused)"),
        (Code::UNAVAILABLE, &wrapped(goaway), false, false, &format!("({goaway})")),
    ] {
        let end = cause::of_status(&status(code, message), is_going_away);
        let (End::Refused(text) | End::Failed(text)) = &end else { panic!("{code} is no OK") };
        assert_eq!(matches!(end, End::Refused(_)), is_refusal, "{text}");
        assert!(text.contains(words), "{text}");
    }
}

/// Verifies: FR-28
#[test]
fn a_probe_takes_a_complaint_about_the_missing_request_as_proof_of_the_method() {
    let python = "\"/a/b\" requires exactly one request message.";
    for (code, message, shape, has_method) in [
        (Code::UNIMPLEMENTED, python, Shape::Unary, true),
        (Code::UNIMPLEMENTED, python, Shape::Bidirectional, false),
        (Code::UNIMPLEMENTED, "Method not found: a/SendRequest", Shape::Unary, false),
        (Code::UNKNOWN, "EOF", Shape::Unary, true),
        (Code::UNKNOWN, "Stream removed", Shape::Unary, false),
        (Code::INTERNAL, "a fault", Shape::Bidirectional, false),
        (Code::INVALID_ARGUMENT, "an empty upload", Shape::ClientStreaming, true),
        (Code::UNAUTHENTICATED, "", Shape::Unary, false),
    ] {
        assert_eq!(
            probe::check_error(&status(code, message), shape).is_ok(),
            has_method,
            "{message}"
        );
    }
}

/// The first event of a stream to a Core with these addresses.
fn first_event(route: &Route) -> Event {
    let (mut stream, waker) = (route.open().unwrap(), threads::current_waker());
    let deadline = Instant::now() + secs(15.0);
    loop {
        if let Some(event) = stream.poll(&mut Context::from_waker(&waker)) {
            return event;
        }
        assert!(Instant::now() < deadline, "no event");
        threads::park_until(stream.next_poll(Instant::now()).or(Some(deadline)));
    }
}

/// Verifies: FR-6, FR-30
#[test]
fn a_name_connects_if_any_of_its_addresses_answers_also_while_the_name_server_fails() {
    let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
    let core = Core::start(any_port, Definition::built_in().into(), |_| true).unwrap();
    let silent = TcpListener::bind(any_port).unwrap();
    let closed = TcpListener::bind(any_port).unwrap().local_addr().unwrap();
    let route = Route::new(&config(json!({})).grpc);

    route.resolver.store(Ok(vec![closed, closed]));
    let Event::Ended(End::Failed(cause)) = first_event(&route) else { panic!("no failure") };
    assert!(cause.contains("(Connection refused)"), "{cause}");

    route.resolver.store(Ok(vec![silent.local_addr().unwrap(), closed, core.address]));
    assert_eq!(first_event(&route), Event::Up);

    route.resolver.store(Err("the name server is down".to_owned()));
    assert_eq!(first_event(&route), Event::Up);
}
