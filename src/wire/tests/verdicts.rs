//! Responses, by their exact bytes.

use serde_json::{Value, json};

use super::{assert_says, load, proto, request_with};
use crate::wire::{Definition, Verdict};

fn verdict(
    syntax: &str,
    fields: &str,
    settings: Value,
    response: &[u8],
) -> Result<Verdict, String> {
    let text = proto(syntax, "optional bytes a = 1;", fields);
    load(text, settings).unwrap().response.verdict(response)
}

fn refused(text: &str) -> Result<Verdict, String> {
    Ok(Verdict::Refused(text.to_owned()))
}

/// Verifies: FR-28, US-2
#[test]
fn the_built_in_definition_takes_no_other_field_for_an_acknowledgement() {
    let verdict = |response| Definition::built_in().response.verdict(response);

    assert_eq!(
        [verdict(b""), verdict(b"\x08\x00")],
        [Ok(Verdict::Accepted), Ok(Verdict::Accepted)]
    );
    assert_eq!(verdict(b"\x08\x2a"), refused(r#"{"response_code":42}"#));
    for (response, words) in [
        (&b"\x12\x05empty\x18\x02"[..], "x05empty"),
        (b"\x08\x00\x10\x01", "no field 2"),
        (b"\x0a\x02no", "field 1 is not of the type int32"),
        (b"\x0d\x00\x00\x00\x00", "field 1 is not of the type int32"),
        (b"\x08", "not a protobuf message"),
        (b"\x00", "grpc.proto_file"),
    ] {
        assert_says(&verdict(response).unwrap_err(), &[words, "; set grpc.proto_file"]);
    }
}

/// Verifies: FR-28
#[test]
fn a_refusal_shows_the_cores_words_printable_and_bounded() {
    let answer = |response: &[u8]| {
        let settings = json!({ "accepted_codes": ["TAKEN", 2] });
        verdict("proto3", "string why = 1; Status status = 2;", settings, response)
    };

    assert_eq!(answer(b"\x10\x02\x48\x01"), Ok(Verdict::Accepted), "a newer Core's field");
    assert_eq!(
        answer(b"\x0a\x07\xc3\xbc@b\n\xc2\x9b"),
        refused(r#"{"why":"ü@b\n\u{9b}","status":"UNKNOWN"}"#)
    );
    assert_eq!(
        answer(b"\x10\x07\x48\x01"),
        refused(r#"{"why":"","status":7} in the bytes "\x10\x07H\x01""#)
    );
    assert_eq!(answer(b"\x0a\x01\xfc"), refused(r#""\n\x01\xfc""#));
    assert_says(&answer(b"\x12\x00").unwrap_err(), &["type Status", "grpc.proto_file"]);
    for head in [&b"\x0a\x80\x80\x01"[..], b"\x0a\x80\x80\x40"] {
        let long = [head, &vec![b'x'; usize::from(head[3]) << 14]].concat();
        let Ok(Verdict::Refused(text)) = answer(&long) else { panic!("not refused") };
        assert!(text.ends_with("xxx...") && text.len() == 1003);
    }
}

/// Verifies: FR-28, US-2
#[test]
fn an_absent_code_accepts_only_where_the_definition_gives_it_a_value() {
    let oneof = "oneof o { int32 c = 1; string error = 2; }";
    let nested = "message In { int32 c = 1; } In r = 1;";
    let cases: [(&str, &str, &str, &[u8], bool); 12] = [
        ("proto3", "int32 c = 1;", "c", b"", true),
        ("proto3", "optional int32 c = 1;", "c", b"", false),
        ("proto2", "optional int32 c = 1;", "c", b"", false),
        ("proto2", "optional int32 c = 1 [default = 0];", "c", b"", true),
        ("proto2", "optional int32 c = 1 [default = 5];", "c", b"", false),
        ("proto2", "oneof o { int32 c = 1 [default = 0]; }", "c", b"", false),
        ("proto3", oneof, "c", b"\x12\x00", false),
        ("proto3", oneof, "c", b"\x08\x00\x12\x00", false),
        ("proto3", oneof, "c", b"\x12\x00\x08\x00", true),
        ("proto3", nested, "r.c", b"", false),
        ("proto3", nested, "r.c", b"\x0a\x00", true),
        ("proto3", nested, "r.c", b"\x0a\x02\x08\x01\x0a\x00", false),
    ];
    for (syntax, fields, code, response, accepts) in cases {
        let settings = json!({ "code_field": code, "accepted_codes": [0] });
        let verdict = verdict(syntax, fields, settings, response).unwrap();
        assert_eq!(verdict == Verdict::Accepted, accepts, "{syntax} {fields} {response:?}");
    }
}

#[test]
fn a_response_with_no_fields_accepts_by_arriving() {
    let definition = load(proto("proto3", "bytes a = 1;", ""), json!({})).unwrap();

    assert_eq!(definition.response.verdict(b""), Ok(Verdict::Accepted));
    assert_eq!(definition.response.verdict(b"\x08\x01"), Ok(Verdict::Accepted));
    assert!(definition.response.verdict(b"<html>").is_err());
    assert_eq!(definition.response.example(false), None);
}

#[test]
fn the_sink_reads_the_data_of_each_kind_of_field_and_answers_in_a_nested_code() {
    let response = "message In { Status s = 1; } In r = 1;";
    for field in ["bytes a = 1;", "string a = 1;", "repeated bytes a = 1;"] {
        let settings = json!({ "data_field": "a", "code_field": "r.s", "accepted_codes": [1, 2] });
        let definition = load(proto("proto3", field, response), settings).unwrap();
        let data_of = |request: &[u8]| definition.request.data_of(request.to_vec());

        assert_eq!(data_of(&request_with(&definition, b"[]")).unwrap(), "[]");
        assert_eq!(data_of(b"").unwrap_err(), "Request.a is empty");
        assert_says(&data_of(b"\x08\x01").unwrap_err(), &["not a Request"]);
        assert_eq!(definition.response.example(true).unwrap(), b"\x0a\x02\x08\x01");
        assert_eq!(definition.response.describe(), "Response: accepts if r.s is TAKEN or QUEUED");
    }
}
