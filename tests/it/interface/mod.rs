//! The Core's gRPC interface: its definition, the shapes of call, and how a stream ends.

mod calls;
mod commands;
mod connecting;
mod scripted;

use serde_json::json;

use crate::support::*;

const UNARY: &str = "(TransferRequest) returns (TransferResponse)";
const CLIENT_STREAMING: &str = "(stream TransferRequest) returns (TransferResponse)";
const BIDIRECTIONAL: &str = "(stream TransferRequest) returns (stream TransferResponse)";
const SHAPES: [(&str, &str); 3] =
    [("unary", UNARY), ("client-streaming", CLIENT_STREAMING), ("bidirectional", BIDIRECTIONAL)];

/// Gives the site the built-in definition as a file of its own, with the method in this shape.
fn with_shape(site: Site, shape: &str) -> Site {
    let built_in = include_str!("../../../proto/collector.proto");
    site.write("core.proto", built_in.replace(BIDIRECTIONAL, shape));
    site.with("grpc.proto_file", "core.proto").with("grpc.accepted_codes", json!([0]))
}
