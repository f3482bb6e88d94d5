mod files;
mod generated;
mod mapping;
mod verdicts;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::config::Grpc;
use crate::testing::{scratch_directory, try_config};
use crate::wire::Definition;

/// A file with one bidirectional method, and messages with these fields.
fn proto(syntax: &str, request: &str, response: &str) -> String {
    format!(
        "syntax = \"{syntax}\";
        package plant;
        service Ingest {{ rpc Push(stream Request) returns (stream Response); }}
        message Request {{ {request} }}
        message Response {{ {response} }}
        enum Status {{ UNKNOWN = 0; TAKEN = 1; QUEUED = 2; FULL = -3; }}"
    )
}

/// The `grpc` section with these settings and this file, or its problems as lines.
fn load_file(path: &Path, mut settings: Value) -> Result<Grpc, String> {
    settings["proto_file"] = json!(path);
    match try_config(json!({ "grpc": settings })) {
        Ok(config) => Ok(config.grpc),
        Err(refusal) => Err(refusal.problems.join("\n")),
    }
}

fn load(text: impl AsRef<[u8]>, settings: Value) -> Result<Arc<Definition>, String> {
    let directory = scratch_directory();
    let path = directory.path().join("core.proto");
    fs::write(&path, text).unwrap();
    load_file(&path, settings).map(|grpc| grpc.definition)
}

fn request_with(definition: &Definition, data: &[u8]) -> Vec<u8> {
    [&definition.request.envelope().head(data.len()), data].concat()
}

#[track_caller]
fn assert_says(text: &str, words: &[&str]) {
    assert!(words.iter().all(|word| text.contains(word)), "expected {words:?} in: {text}");
}
