//! `endpoints_file`, and the limit on the number of endpoints.

use serde_json::json;

use super::{problems, urls, with_file};
use crate::testing::{config, scratch_directory};

fn problems_of(list: impl AsRef<[u8]>) -> String {
    with_file("list", list, json!({})).unwrap_err()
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
fn a_file_past_the_limit_is_refused_for_that_alone() {
    for name in ["list", "table.csv"] {
        let found = with_file(name, "x y\n".repeat(60_000), json!({})).unwrap_err();

        assert_eq!(
            found,
            "http_polling.endpoints: found 50001 endpoints or more; \
             allowed: 1 to 50000, endpoints_file included"
        );
    }
}

/// Verifies: FR-11
#[test]
fn a_tables_row_in_a_list_is_refused_without_its_other_cells() {
    for line in [
        "http://a/diag;;;",
        "http://a/diag,",
        "http://a/x,http://b/hunter2",
        "http://a/x;HTTP://b/y",
        "http://a/x\thunter2",
        "http://a/x; hunter2",
        "Pump;10.0.0.1;hunter2",
    ] {
        let found = problems_of(line);
        assert!(found.contains("a table's row") && !found.contains("hunter2"), "{found}");
    }
    let kept = ["http://a/x?ids=1,2;v=3", "http://a/y?next=http://b/z"];
    assert_eq!(urls(&with_file("list", kept.join("\n"), json!({})).unwrap()), kept);
}

/// Verifies: FR-9
#[test]
fn a_host_in_a_list_takes_the_common_path() {
    let list = "IP address\n10.0.0.1\npump:81\n::1\n[::2]:82\nhttp://b\nhttp://c/\nd.plant/own\n";

    let config = with_file("list", list, json!({ "http_polling.path": "diag?all" })).unwrap();

    let hosts = ["10.0.0.1", "pump:81", "[::1]", "[::2]:82", "b"];
    assert_eq!(urls(&config)[..5], hosts.map(|host| format!("http://{host}/diag?all")));
    assert_eq!(urls(&config)[5..], ["http://c/", "http://d.plant/own"]);
    assert_eq!(config.warnings, [""; 0]);
}

/// Verifies: FR-11
#[test]
fn without_a_common_path_a_host_gets_a_warning_and_a_word_is_refused() {
    let config = with_file("list", "10.0.0.1\n10.0.0.2\nhttp://a", json!({})).unwrap();

    let [warning] = &config.warnings[..] else { panic!("{:?}", config.warnings) };
    assert!(warning.ends_with("set http_polling.path (2 times: also line 2)"), "{warning}");
    assert!(
        problems_of("Devices\nhttp://a/").contains("line 1: found \"Devices\"; allowed: a URL")
    );
}
