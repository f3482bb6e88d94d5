//! Why a call failed, in plain words, and the setting to look at.

use grpcio::{RpcStatus, RpcStatusCode};

use super::End;
use crate::wire::Shape;
use crate::{logging, text};

const MAX_MESSAGE_CHARS: usize = 500;
const PROXY_LIMITS: &str = "behind nginx, set client_max_body_size 0 and see grpc_read_timeout";

pub const ENDED_UNREAD: &str =
    "it ended the stream before it had read all requests; see grpc.acknowledgements";

/// `is_going_away` says that the Core had asked for a new connection.
pub fn of_status(status: &RpcStatus, is_going_away: bool) -> End {
    let message = status.message();
    let detail = format!("{} {}", status.code(), text::shorten(message, MAX_MESSAGE_CHARS));
    let say = |what: &str, advice: &str| format!("{what} ({}); {advice}", detail.trim_end());
    // gRPC makes up these statuses itself, for what arrives in place of the Core's.
    let reset_code = message.strip_prefix("Received RST_STREAM with error code ");
    let http_status = message.strip_prefix("Received http2 header with status: ");
    let has_no_status = ["Stream removed", "No status received"].contains(&message);

    match status.code() {
        RpcStatusCode::UNAVAILABLE if http_status.is_none() => End::Failed(unavailable(message)),
        _ if has_no_status || http_status == Some("413") => End::Failed(say(
            "a proxy has cut the stream, probably at its limit on a stream's total size",
            PROXY_LIMITS,
        )),
        _ if http_status.is_some() => End::Failed(say(
            "a proxy or a web server answered in its place",
            "check what runs at grpc.server_address and grpc.server_port, and what it forwards to",
        )),
        _ if reset_code.is_some() && is_going_away => End::Failed(say(
            "it asked for a new connection, and reset the stream before that had ended",
            "see the Core's grace period for old connections",
        )),
        RpcStatusCode::CANCELLED if reset_code.is_some() => End::Refused(say(
            "it reset the stream, as grpc-java does when a request is over its size limit",
            "see grpc.max_request_bytes",
        )),
        _ if reset_code.is_some() => {
            End::Failed(say("the stream was reset, perhaps by a proxy", PROXY_LIMITS))
        }
        _ if is_about_the_request_count(status) => End::Failed(say(
            "its method takes exactly one request per call",
            "check that grpc.proto_file is the file that the Core was built from",
        )),
        RpcStatusCode::UNIMPLEMENTED => {
            End::Failed(say("it does not have the method", "see grpc.proto_file and grpc.method"))
        }
        RpcStatusCode::DEADLINE_EXCEEDED => {
            End::Failed(say("it ran into a time limit of its own", "see the Core's log"))
        }
        RpcStatusCode::RESOURCE_EXHAUSTED => {
            End::Refused(say("it does not take this much", "see grpc.max_request_bytes"))
        }
        _ => End::Refused(say("it answered with an error", "see the Core's log")),
    }
}

/// What a unary method says to a call with no request, or with several. Libraries differ in the
/// code, and some use the one for a missing method.
pub fn is_about_the_request_count(status: &RpcStatus) -> bool {
    const PHRASES: [&str; 4] = [
        "requires exactly one request message", // Python
        "Half-closed without a request",        // Java
        "cardinality violation",                // Go
        "No payload",                           // C++ and Rust
    ];
    let is_from_java =
        (status.code(), status.message()) == (RpcStatusCode::INTERNAL, "Too many requests");
    is_from_java || PHRASES.iter().any(|phrase| status.message().contains(phrase))
}

pub fn unavailable(message: &str) -> String {
    // After a GOAWAY, the status often says no more than "Socket closed".
    let goaway = logging::take_goaway_reason();
    let message = goaway.as_deref().unwrap_or(message);
    // gRPC wraps "Connection refused" in a line about its own layers.
    let reason = match message.find("GOAWAY received") {
        Some(start) => &message[start..],
        None if message.starts_with("failed to connect") => {
            message.rsplit(": ").next().unwrap_or(message)
        }
        None => message,
    };
    let reason = text::shorten(reason, MAX_MESSAGE_CHARS);
    format!(
        "it is unavailable ({reason}); check that it runs at grpc.server_address and grpc.server_port"
    )
}

pub fn wrong_shape(what: &str, shape: Shape) -> String {
    format!(
        "it {what}, which a {shape} method cannot do; check that grpc.proto_file is the file \
         that the Core was built from"
    )
}
