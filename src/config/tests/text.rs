//! Whatever a file holds, it loads or is refused in printable words.

use std::path::Path;

use crate::config::Config;
use crate::testing::for_each_seed;

const SOUND: &str = r#"{
  "grpc": { "server_address": "core", "accepted_codes": [0, 1], "timeout_seconds": 2.5, "fields": { "receiver_id": 7 } },
  "http_polling": {
    "endpoints": ["http://a:80/x?y", { "url": "http://[::1]/", "interval_seconds": 1e1, "headers": { "x-a": "b" } }],
    "rate_limiting": { "requests_per_second": 0.5, "per_endpoint": false }, // a comment
    "workers": null, "max_body_bytes": 1000
  },
  "buffer": { "max_messages": 300 }, "spool": { "mode": "never", "directory": "s" },
}"#;

const SPLINTERS: [&str; 24] = [
    "{",
    "}",
    "[",
    "]",
    ",",
    ":",
    "\"",
    "\\",
    "\\u001b",
    "\\ud800",
    "/*",
    "//",
    "\n",
    "-",
    "0",
    "1e999",
    "-0.0",
    "99999999999999999999",
    "null",
    "é",
    "\u{feff}",
    "@",
    "%",
    "--",
];

/// Verifies: FR-11, Arch-5
#[test]
fn no_configuration_text_causes_a_panic() {
    assert!(Config::parse(SOUND, Path::new("hsp.json")).is_ok());
    for_each_seed(2000, |random| {
        let mut text = Vec::from_iter(SOUND.chars());
        for _ in 0..random.usize(1..4) {
            let start = random.usize(..text.len());
            let end = (start + random.usize(..4)).min(text.len());
            text.splice(start..end, random.choice(SPLINTERS).unwrap().chars());
        }

        if let Err(refusal) = Config::parse(&String::from_iter(text), Path::new("hsp.json")) {
            assert!(
                !refusal.problems.is_empty()
                    && !refusal.problems.concat().contains(char::is_control)
            );
        }
    });
}

/// Verifies: FR-11
#[test]
fn endless_nesting_is_refused() {
    for opener in ["[", "{\"a\":"] {
        assert!(Config::parse(&opener.repeat(1_000_000), Path::new("hsp.json")).is_err());
    }
}
