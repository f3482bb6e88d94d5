//! `.proto` files as people have them, and as nobody should.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::{assert_says, load, load_file, proto, request_with};
use crate::testing::{for_each_seed, scratch_directory, try_config};

/// Much of what the language has, and what Java projects use.
const RICH: &str = r#"// Größe in Bytes
syntax = "proto2";
package plant.v1;
import "google/protobuf/descriptor.proto";
import public "google/protobuf/empty.proto";
option java_multiple_files = true;
option java_package = "com.example" ".plant";
message Rule { optional string post = 1; repeated Rule more = 2; repeated int32 in = 3; }
extend google.protobuf.MethodOptions { optional Rule http = 72295728; }
/* The service. */
service Ingest {
  rpc Push(stream Request) returns (google.protobuf.Empty) {
    option (http) = { post: "/v1/größe" more { in: [1, 2] } more: <post: 'b'> };
    option deprecated = true;
  };
}
message Request {
  reserved 2, 9 to 11; reserved "old";
  extensions 100 to max;
  required bytes data = 1 [default = "\x00\377"];
  optional group Extra = 3 { optional sint64 n = 1 [default = -0x10]; }
  map<string, Request> children = 4;
  oneof choice { double d = 5; Kind kind = 6; }
  enum Kind { option allow_alias = true; A = 0; B = 0; C = -1 [deprecated = true]; }
}
"#;

fn write(directory: &Path, name: &str, text: &str) {
    let path = directory.join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

#[test]
fn a_file_saved_on_windows_reads_like_a_clean_one() {
    let windows = RICH.replace('\n', "\r\n");
    let utf_16 = format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let code_page = encoding_rs::WINDOWS_1252.encode(&windows).0.into_owned();
    let with_mark = format!("\u{feff}{windows}").into_bytes();
    for bytes in [RICH.into(), with_mark, utf_16, code_page] {
        let definition = load(bytes, json!({})).unwrap();
        assert_eq!(definition.method, "/plant.v1.Ingest/Push");
        assert_eq!(request_with(&definition, b"[]"), b"\x0a\x02[]");
    }
}

#[test]
fn imports_are_found_beside_the_file_or_from_the_top_of_its_tree() {
    let main = "syntax = 'proto3'; import 'plant/common/types.proto';
        service S { rpc Push(M) returns (E); }";
    let types = "syntax = 'proto3'; message M { bytes a = 1; } message E {}
        service Other { rpc Ping(E) returns (E); }";
    for (main_name, types_name) in [
        ("core.proto", "plant/common/types.proto"),
        ("plant/ingest/core.proto", "plant/common/types.proto"),
        ("copied/core.proto", "copied/types.proto"),
    ] {
        let directory = scratch_directory();
        let path = directory.path().join(main_name);
        write(directory.path(), main_name, main);
        let problem = load_file(&path, json!({})).unwrap_err();
        assert_says(
            &problem,
            &["core.proto: import", "plant/common/types.proto", "copy that file"],
        );

        write(directory.path(), types_name, types);
        assert_eq!(load_file(&path, json!({})).unwrap().definition.method, "/S/Push");
    }
}

/// Verifies: FR-11
#[test]
fn a_file_that_cannot_be_compiled_is_refused_with_its_line() {
    let cases: [(&str, &[&str]); 6] = [
        ("syntax = 'proto3';\nmessage M {\n  bytes a = 1\n}", &["core.proto:4:1", "';'"]),
        ("syntax = 'proto3';\nmessage M {\n  Missing a = 1;\n}", &["core.proto:3:3", "Missing"]),
        ("syntax = 'proto3';\nmessage M { bytes a = 1;\nbool b = 1; }", &["core.proto:3:", "'1'"]),
        ("syntax = 'proto3';\nmessage M { bytes a = 536870912; }", &["core.proto:2:"]),
        ("edition = '2023';", &["core.proto:1:1", "proto2 or proto3"]),
        ("import 'core.proto';", &["cycle"]),
    ];
    for (text, words) in cases {
        assert_says(&load(text, json!({})).unwrap_err(), &[&["grpc.proto_file: "], words].concat());
    }
    let missing = try_config(json!({ "grpc.proto_file": "no/core.proto" })).unwrap_err();
    assert_says(&missing.problems[0], &["grpc.proto_file: cannot read /etc/hsp/no/core.proto"]);
}

#[test]
fn an_endless_chain_of_imports_is_refused() {
    let directory = scratch_directory();
    for n in 0..300 {
        write(directory.path(), &format!("{n}.proto"), &format!("import '{}.proto';", n + 1));
    }
    let problem = load_file(&directory.path().join("0.proto"), json!({})).unwrap_err();
    assert_says(&problem, &["over 200 files"]);
}

/// Verifies: FR-9
#[test]
fn a_change_inside_the_file_needs_a_restart_and_a_new_comment_does_not() {
    let directory = scratch_directory();
    let config_with = |request: &str| {
        write(directory.path(), "core.proto", &proto("proto3", request, ""));
        try_config(json!({ "grpc.proto_file": directory.path().join("core.proto") })).unwrap()
    };
    let old = config_with("bytes a = 1;");

    assert_eq!(old.changes_needing_restart(&config_with("/* data */ bytes a = 1;")), [""; 0]);
    assert_eq!(old.changes_needing_restart(&config_with("bytes a = 2;")), ["grpc.proto_file"]);
}

/// Verifies: FR-11, Arch-5
#[test]
fn no_proto_text_causes_a_panic() {
    const SPLINTERS: &str = "{ } [ ] < > ( ) ; , . = - \" ' \\ \\x \\u /* // \n \r 0 08 0x 1e999 é \
        \u{1b} \u{feff} 4294967296 99999999999999999999 max inf stream group map oneof option \
        extend import repeated required optional default Request Kind bytes proto3 json_name";
    let splinters = Vec::from_iter(SPLINTERS.split(' '));
    let is_edge = |c: char| !c.is_alphanumeric();
    let words = Vec::from_iter(RICH.split_inclusive(is_edge));
    for_each_seed(500, |random| {
        let mut text = words.clone();
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..text.len());
            let end = (start + random.usize(..3)).min(text.len());
            let copied = random.usize(..words.len() - 8);
            let new = match random.u8(..3) {
                0 => words[copied..copied + random.usize(..8)].to_vec(),
                _ => vec![*random.choice(&splinters).unwrap(), " "],
            };
            text.splice(start..end, new);
        }

        match load(text.concat(), json!({})) {
            Ok(definition) => assert!(request_with(&definition, b"[]").ends_with(b"\x02[]")),
            Err(problem) => assert!(problem.starts_with("grpc.") && !problem.contains('\u{1b}')),
        }
    });
}

/// Verifies: FR-11, Arch-5
#[test]
fn endless_nesting_and_endless_tokens_overflow_no_stack() {
    const DEPTH: usize = 20_000;
    let nest = |open: &str, close: &str| open.repeat(DEPTH) + &close.repeat(DEPTH);
    let refused = [
        nest("message M {", "}"),
        format!("message M {{ {} }}", nest("optional group G = 1 {", "}")),
        format!("message M {{ {} }}", nest("oneof o {", "}")),
        format!("message M {{ {} m = 1; }}", nest("map<int32, ", ">")),
        "x".repeat(DEPTH * 10),
    ];
    let read = [
        RICH.replace("more { in: [1, 2] }", &nest("more {", "}")),
        RICH.replace("more { in: [1, 2] }", &nest("more <", ">")),
        RICH.replace("more { in: [1, 2] }", &nest("more { /* } */ post: '}'", "}")),
        RICH.replace("(http) = {", &format!("(http){} = {{", ".more".repeat(DEPTH))),
        format!("//{0}\n/*{0}*/{1}{RICH}", "x ".repeat(DEPTH), " ".repeat(DEPTH)),
    ];
    let check = move || {
        for text in refused {
            assert_says(&load(text, json!({})).unwrap_err(), &["grpc.proto_file"]);
        }
        for text in read {
            assert_eq!(load(text, json!({})).unwrap().method, "/plant.v1.Ingest/Push");
        }
    };
    crate::threads::spawn("reload", check).unwrap().join().unwrap();
}
