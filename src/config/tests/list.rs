//! `endpoints_file`, and the limit on the number of endpoints.

use serde_json::json;

use super::problems;
use crate::testing::{config, scratch_directory};

fn problems_of(list: impl AsRef<[u8]>) -> String {
    let directory = scratch_directory();
    std::fs::write(directory.path().join("list"), list).unwrap();
    problems(
        json!({ "http_polling.endpoints": [], "http_polling.endpoints_file": directory.path().join("list") }),
    )
}

/// Verifies: FR-9
#[test]
fn a_list_adds_a_url_a_line_and_skips_comments() {
    let (directory, text) =
        (scratch_directory(), "# hall 1\r\n\r\n http://a/#x  # pump\rhttp://b\n#http://c\n");
    std::fs::write(directory.path().join("list"), text).unwrap();

    let polling =
        config(json!({ "http_polling.endpoints_file": directory.path().join("list") })).polling;

    assert!(polling.endpoints.iter().map(|endpoint| &*endpoint.url).eq([
        "http://device/diag",
        "http://a/#x",
        "http://b"
    ]));
}

/// Verifies: FR-11
#[test]
fn a_list_with_one_fault_gets_one_message() {
    for (found, expected) in [
        (
            problems_of("\nhttp://a http://b"),
            "endpoints_file list, line 2: found \"http://a http://b\"",
        ),
        (problems_of("h\0t\0t\0p\0"), "holds NUL bytes; save it as UTF-8"),
        (problems_of("# none yet"), "found 0 endpoints"),
        (problems(json!({ "http_polling.endpoints": "http://a" })), "allowed: an array"),
    ] {
        assert!(found.contains(expected) && found.lines().count() == 1, "{found}");
    }
}

/// Verifies: FR-11
#[test]
fn entries_past_the_50000th_are_only_counted() {
    let found = problems_of("x\n".repeat(50_007));

    assert_eq!(found.lines().last(), Some("and 49901 more"));
}
