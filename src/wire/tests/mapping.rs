//! From the settings to a method and its fields.

use serde_json::{Value, json};

use super::{assert_says, load, load_file, proto, request_with};
use crate::testing::{config, scratch_directory, try_config};
use crate::wire::{Definition, Shape};

fn request_of(syntax: &str, fields: &str, settings: Value) -> Result<Vec<u8>, String> {
    load(proto(syntax, fields, ""), settings).map(|definition| request_with(&definition, b"[]"))
}

/// Verifies: FR-28, FR-33
#[test]
fn the_built_in_definition_writes_the_bytes_of_release_0_1() {
    assert_eq!(request_with(&Definition::built_in(), b"[]"), b"\x08\x63\x12\x02[]");
    let head = |id: i32| config(json!({ "grpc.receiver_id": id })).grpc.envelope().head(300);
    assert_eq!(head(0), b"\x12\xac\x02");
    assert_eq!(head(-1), b"\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x12\xac\x02");
}

/// Verifies: FR-28
#[test]
fn another_method_than_the_built_in_one_needs_the_cores_file() {
    assert!(try_config(json!({ "grpc.method": "/collector.v1.TransferService/Transfer" })).is_ok());
    let refusal = try_config(json!({ "grpc.method": "/plant.Ingest/Push" })).unwrap_err();
    assert_eq!(refusal.problems.len(), 1);
    assert!(refusal.problems[0].starts_with("grpc.proto_file: not set"));
}

/// Verifies: FR-28, FR-29
#[test]
fn the_method_is_the_named_one_or_the_only_one_and_decides_the_calls() {
    let text = "syntax = 'proto3'; message M { bytes data = 1; } message E {}
        service A { rpc One(M) returns (E); rpc Many(stream M) returns (E); }
        service B { rpc Both(stream M) returns (stream E); rpc Feed(M) returns (stream E); }";
    let directory = scratch_directory();
    let path = directory.path().join("core.proto");
    std::fs::write(&path, text).unwrap();
    for (method, asked, shape, acknowledgements, one_call_each) in [
        ("/A/One", true, Shape::Unary, true, true),
        ("/A/One", false, Shape::Unary, true, true),
        ("/A/Many", true, Shape::ClientStreaming, true, true),
        ("/A/Many", false, Shape::ClientStreaming, false, false),
        ("/B/Both", true, Shape::Bidirectional, true, false),
        ("/B/Both", false, Shape::Bidirectional, false, false),
    ] {
        let grpc =
            load_file(&path, json!({ "method": method, "acknowledgements": asked })).unwrap();
        assert_eq!((grpc.definition.method.as_str(), grpc.definition.shape), (method, shape));
        assert_eq!(grpc.acknowledgements, acknowledgements);
        assert_eq!(grpc.has_one_call_per_request(), one_call_each);
    }

    let problem = |method: Value| load(text, json!({ "method": method })).unwrap_err();
    let all = "core.proto: /A/One, /A/Many, /B/Both, /B/Feed";
    assert_says(&problem(Value::Null), &["grpc.method: not set", all]);
    assert_says(&problem(json!("/A/Two")), &["grpc.method: found \"/A/Two\"", all]);
    assert_says(&problem(json!("/B/Feed")), &["grpc.method", "one request with a stream"]);
    assert_says(&load("message M {}", json!({})).unwrap_err(), &["grpc.proto_file", "no method"]);
}

/// Verifies: FR-28, FR-33
#[test]
fn the_data_comes_last_behind_the_receiver_and_the_constant_fields() {
    let cases: [(&str, Value, &[u8]); 12] = [
        ("bytes a = 2; string b = 1;", json!({}), b"\x12\x02[]"),
        ("bytes a = 2; string b = 1;", json!({ "data_field": "b" }), b"\x0a\x02[]"),
        ("repeated bytes a = 2;", json!({ "data_field": "a" }), b"\x12\x02[]"),
        ("bytes a = 536870911;", json!({}), b"\xfa\xff\xff\xff\x0f\x02[]"),
        ("bytes a = 1; uint64 receiver_id = 2;", json!({}), b"\x10\x63\x0a\x02[]"),
        ("bytes a = 1; string receiverId = 2;", json!({}), b"\x12\x0299\x0a\x02[]"),
        (
            "bytes a = 1; string receiver_id = 2;",
            json!({ "receiver_id": "x" }),
            b"\x12\x01x\x0a\x02[]",
        ),
        (
            "bytes a = 1; sint32 receiver_id = 2;",
            json!({ "receiver_id": -1.0 }),
            b"\x10\x01\x0a\x02[]",
        ),
        (
            "bytes a = 1; bool receiver_id = 2;",
            json!({ "fields": { "receiverId": true } }),
            b"\x10\x01\x0a\x02[]",
        ),
        (
            "bytes a = 1; optional Status s = 2;",
            json!({ "fields": { "s": "UNKNOWN" } }),
            b"\x10\x00\x0a\x02[]",
        ),
        (
            "bytes a = 1; repeated int32 n = 2;",
            json!({ "fields": { "n": [1, 2] } }),
            b"\x12\x02\x01\x02\x0a\x02[]",
        ),
        (
            "bytes a = 1; float x = 2; string s = 3;",
            json!({ "fields": { "x": 0.5, "s": null } }),
            b"\x15\x00\x00\x00\x3f\x0a\x02[]",
        ),
    ];
    for (fields, settings, expected) in cases {
        assert_eq!(request_of("proto3", fields, settings).unwrap(), expected, "{fields}");
    }
}

#[test]
fn well_known_types_and_maps_are_set_in_their_json_form() {
    let fields = "bytes a = 1; google.protobuf.Duration age = 2; map<string, int32> tags = 3;";
    let text = proto("proto3", fields, "") + "import 'google/protobuf/duration.proto';";
    let definition = load(text, json!({ "fields": { "age": "7s", "tags": { "k": 1 } } })).unwrap();

    assert_eq!(
        request_with(&definition, b""),
        b"\x12\x02\x08\x07\x1a\x05\x0a\x01k\x10\x01\x0a\x00"
    );
    assert_eq!(
        definition.request.describe(),
        r#"Request: the samples in a (bytes, field 1), age = "7s", tags = {"k":1}"#
    );
}

/// Verifies: FR-11, FR-28
#[test]
fn a_request_that_is_ambiguous_or_does_not_fit_is_refused_with_the_candidates() {
    let plain = "bytes a = 1; int32 n = 2; map<string, string> m = 3;";
    let receiver = "bytes a = 1; uint32 receiver_id = 2;";
    let cases: [(&str, Value, &[&str]); 14] = [
        (
            "bytes a = 1; bytes b = 2;",
            json!({}),
            &["grpc.data_field: not set", "a (bytes), b (bytes)"],
        ),
        (
            "string a = 1;",
            json!({}),
            &["grpc.data_field: not set", "Request in core.proto: a (string)"],
        ),
        ("repeated bytes a = 1;", json!({}), &["grpc.data_field", "a (repeated bytes)"]),
        ("int32 a = 1;", json!({}), &["grpc.data_field", "there is none"]),
        (plain, json!({ "data_field": "n" }), &["grpc.data_field: found \"n\"", "a (bytes)"]),
        (
            plain,
            json!({ "fields": { "x": 1 } }),
            &["grpc.fields: found \"x\"", ": n (int32), m (map)"],
        ),
        (plain, json!({ "fields": { "n": "one" } }), &["grpc.fields: \"one\"", "n (int32)"]),
        (plain, json!({ "fields": { "a": "" } }), &["grpc.fields: a carries the samples"]),
        (plain, json!({ "fields": [] }), &["grpc.fields: found []"]),
        (plain, json!({ "receiver_id": 7 }), &["grpc.receiver_id", "grpc.fields", "n (int32)"]),
        (receiver, json!({ "receiver_id": -1 }), &["grpc.receiver_id: -1", "uint32"]),
        (receiver, json!({ "receiver_id": 1, "fields": { "receiver_id": 2 } }), &["set twice"]),
        (
            "oneof o { bytes a = 1; int32 n = 2; }",
            json!({ "fields": { "n": 1 } }),
            &["oneof with a"],
        ),
        (
            "bytes a = 1; oneof o { bool m = 2; bool n = 3; }",
            json!({ "fields": { "m": true, "n": true } }),
            &["oneof with m"],
        ),
    ];
    for (fields, settings, words) in cases {
        assert_says(&request_of("proto3", fields, settings).unwrap_err(), words);
    }
}

#[test]
fn every_required_field_needs_a_value_at_any_depth() {
    let fields = "required bytes a = 1; required int32 n = 2; message In { required bool b = 1; }
        optional In one = 3; repeated In many = 4; map<int32, In> map = 5;";
    let with = |constants| request_of("proto2", fields, json!({ "fields": constants }));

    assert_eq!(with(json!({ "n": 0 })).unwrap(), b"\x10\x00\x0a\x02[]");
    assert_says(&with(json!({})).unwrap_err(), &["grpc.fields", "requires a value for n (int32)"]);
    for (key, value) in [("one", json!({})), ("many", json!([{}])), ("map", json!({ "1": {} }))] {
        assert_says(&with(json!({ "n": 1, key: value })).unwrap_err(), &["value for b (bool)"]);
    }
}

/// Verifies: FR-11, FR-28
#[test]
fn what_means_acceptance_is_never_guessed() {
    let nested = "message In { int32 code = 1; } In result = 1; repeated In more = 2; float f = 3;";
    let cases: [(&str, Value, &[&str]); 13] = [
        ("int32 c = 1;", json!({}), &["grpc.accepted_codes: not set", "values of c", "int32"]),
        (
            "Status s = 1; string m = 2;",
            json!({}),
            &["not set", r#""FULL", "UNKNOWN", "TAKEN", "QUEUED""#],
        ),
        ("bool ok = 1;", json!({ "accepted_codes": [1] }), &["found 1", "true, false"]),
        ("Status s = 1;", json!({ "accepted_codes": ["TAKEN", "OK"] }), &["found \"OK\""]),
        ("Status s = 1;", json!({ "accepted_codes": [7] }), &["found 7"]),
        ("uint32 c = 1;", json!({ "accepted_codes": [-1] }), &["found -1", "uint32"]),
        ("string s = 1;", json!({ "code_field": "s", "accepted_codes": [0] }), &["strings"]),
        ("string s = 1;", json!({}), &["grpc.code_field: not set", "s (string)"]),
        (
            "bool a = 1; int64 b = 2;",
            json!({}),
            &["grpc.code_field: not set", "a (bool), b (int64)"],
        ),
        (nested, json!({}), &["grpc.code_field: not set", "core.proto: result.code (int32)"]),
        (nested, json!({ "code_field": "more.code" }), &["grpc.code_field: found"]),
        ("", json!({ "accepted_codes": [0] }), &["grpc.accepted_codes", "no fields"]),
        ("", json!({ "code_field": "c" }), &["grpc.code_field", "no fields"]),
    ];
    for (fields, settings, words) in cases {
        assert_says(&load(proto("proto3", "bytes a = 1;", fields), settings).unwrap_err(), words);
    }
}

#[test]
fn the_request_and_the_response_are_reported_together_and_no_problem_twice() {
    let text = proto("proto3", "string a = 1;", "int32 c = 1;");
    assert_eq!(load(&text, json!({})).unwrap_err().lines().count(), 2);
    let settings = json!({ "data_field": "a", "accepted_codes": 0 });
    assert_eq!(load(&text, settings).unwrap_err().lines().count(), 1);
}
