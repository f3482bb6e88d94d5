//! Every key's default and limits, in the code and in the manual.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::problems;
use crate::config::Config;
use crate::testing::{config, secs};

const MANUAL: &str = include_str!("../../../docs/configuration.md");

/// Verifies: FR-9, FR-11
#[test]
fn the_manual_lists_every_key_with_its_default_and_its_limits() {
    let rows =
        MANUAL.lines().filter(|line| line.starts_with("| `") && line.matches(" | ").count() == 3);
    let mut listed: BTreeMap<_, _> = rows
        .map(|row| {
            let cells = Vec::from_iter(row.split('|').map(|cell| cell.trim().replace('`', "")));
            (cells[1].clone(), (cells[2].clone(), cells[3].clone()))
        })
        .collect();
    for (structured, default) in [
        ("http_polling.endpoints", "[]"),
        ("http_polling.headers", "{}"),
        ("http_polling.columns", "{}"),
        ("http_polling.groups", "{}"),
    ] {
        assert_eq!(listed.remove(structured).unwrap().0, default);
    }

    let actual = config(json!({})).settings.into_iter();
    let actual = actual.map(|(key, setting)| {
        (key, (setting.value.trim_end_matches(".0").to_owned(), setting.allowed))
    });

    assert_eq!(listed, actual.collect());
}

/// Verifies: FR-9
#[test]
fn the_manuals_examples_and_the_shipped_file_load() {
    let examples =
        MANUAL.split("```json\n").skip(1).map(|block| block.split_once("```").unwrap().0);
    let texts = Vec::from_iter(examples.chain([include_str!("../../../hsp.json")]));
    assert!(texts.len() > 1);
    for text in texts {
        assert_eq!(Config::parse(text, Path::new("hsp.json")).unwrap().warnings, [""; 0]);
    }
}

/// Verifies: FR-15, FR-17, FR-21, FR-26, FR-30, FR-31, FR-33, NFR-7
#[test]
fn the_defaults_are_those_of_the_requirements() {
    let Config { grpc, polling, ring_capacity, health, .. } = config(json!({}));
    let (endpoint, retries) = (&polling.endpoints[0], polling.retries);

    assert_eq!(
        (endpoint.interval, endpoint.timeout, endpoint.max_body_bytes),
        (secs(1.0), secs(30.0), 1_048_576)
    );
    assert_eq!((retries.max, retries.delay, retries.backoff_max), (3, secs(5.0), secs(300.0)));
    assert_eq!(
        (grpc.envelope().head(0)[1], grpc.reconnect_delay, grpc.max_request_bytes),
        (99, secs(5.0), 4_194_304)
    );
    assert_eq!((ring_capacity, health.address.to_string().as_str()), (300, "127.0.0.1:8080"));
}

/// Verifies: FR-11
#[test]
fn each_stated_range_is_enforced_at_both_ends() {
    let mut ranges = 0;
    for (key, setting) in config(json!({})).settings {
        let words = Vec::from_iter(setting.allowed.split([' ', ',']));
        let Some([low, _, high]) = words.windows(3).find(|three| three[1] == "to") else {
            continue;
        };
        let [low, high] = [low, high].map(|bound| bound.parse::<f64>().unwrap());
        let step = if setting.allowed.contains("whole") { 1.0 } else { 0.000_01 };
        for (value, is_allowed) in
            [(low - step, false), (low, true), (high, true), (high + step, false)]
        {
            let refusal = format!("{key}: found {}; allowed: {}", json!(value), setting.allowed);
            assert_eq!(
                !problems(json!({ &key: value })).contains(&refusal),
                is_allowed,
                "{key} = {value}"
            );
        }
        ranges += 1;
    }
    assert_eq!(ranges, 18);
}

/// Verifies: FR-11, FR-28
#[test]
fn words_are_checked_for_their_form() {
    let cases: [(&str, Value, Value); 5] = [
        (
            "grpc.method",
            json!(["/collector.v1.TransferService/Transfer", null]),
            json!(["/a", "a/b", "//b", "/a/", "/a/b/c", "/a b/c"]),
        ),
        (
            "grpc.server_address",
            json!(["core-1.plant", "::1", "[::1]"]),
            json!(["", "core:50051", "http://core"]),
        ),
        ("grpc.accepted_codes", json!([[0, -1]]), json!([0, [], [0.5], ["0"]])),
        ("health.address", json!(["localhost:1", "[::]:80"]), json!(["8080", "host:8080"])),
        ("logging.directory", json!([null, "logs"]), json!(["", "a\u{0}b", "\u{fffd}", 1, true])),
    ];
    for (key, good, bad) in cases {
        for (values, is_good) in [(good, true), (bad, false)] {
            for value in values.as_array().unwrap() {
                assert_eq!(problems(json!({ key: value })).is_empty(), is_good, "{key} = {value}");
            }
        }
    }
}

/// Verifies: FR-11, FR-31
#[test]
fn the_largest_message_has_to_fit_one_request() {
    // A body of 3000 bytes makes a message of 4144, and the envelope and the brackets take 7.
    let with = |limit| {
        problems(json!({ "http_polling.max_body_bytes": 3000, "grpc.max_request_bytes": limit }))
    };

    assert_eq!(with(4151), "");
    assert!(with(4150).starts_with(
        "http_polling.max_body_bytes: found 3000, which makes a request of 4151 bytes"
    ));
}

/// Verifies: Arch-6, NFR-1
#[test]
fn the_pool_has_one_worker_per_device_up_to_10000_unless_it_is_set() {
    let urls = json!(["http://a/1", { "url": "http://A:80/2", "interval_seconds": 4 }, "http://b"]);
    let polling = config(json!({ "http_polling.endpoints": urls })).polling;
    assert_eq!(
        (polling.pool_size(), polling.pool_size_for(10_001), polling.polls_per_second()),
        (2, 10_000, 2.25)
    );
    assert_eq!(polling.most_busy_workers(), 2);
    assert_eq!(polling.describe(), "3 endpoints on 2 devices");

    assert_eq!(config(json!({ "http_polling.workers": 7 })).polling.pool_size(), 7);
}

/// Verifies: ADR-8
#[test]
fn a_rate_limit_that_lengthens_a_delay_warns_and_one_that_equals_it_does_not() {
    let warnings = |per_second: f64| {
        let settings = json!({ "http_polling.rate_limiting.requests_per_second": per_second, "http_polling.interval_seconds": 5 });
        config(settings).warnings
    };

    assert_eq!(warnings(0.2), [""; 0]);
    let [interval, retry, step] = warnings(0.1).try_into().unwrap();
    assert!(
        interval.contains(
            "interval_seconds of 1 endpoint, such as http://device/diag, from 5 s to 10 s"
        )
    );
    assert!(
        retry.contains("retry_delay_seconds from 5 s to 10 s")
            && step.contains("backoff_step_seconds")
    );
}

/// Verifies: FR-9
#[test]
fn only_polling_settings_and_the_log_level_change_without_a_restart() {
    let new = config(json!({
        "http_polling.max_retries": 9,
        "logging.level": "warn",
        "logging.directory": "logs",
        "grpc.server_port": 1,
        "buffer.max_messages": 300,
    }));

    assert_eq!(
        config(json!({})).changes_needing_restart(&new),
        ["grpc.server_port", "logging.directory"]
    );
    assert_eq!(new.logging.directory, Path::new("/etc/hsp/logs"));
}

/// Verifies: ADR-8
#[test]
fn a_shared_limit_slows_only_the_frequent_endpoints_and_only_as_far_as_it_must() {
    for (given, expected) in [
        (vec![1.0, 1.0, 1.0], vec![3.0, 3.0, 3.0]),
        (vec![2.0, 4.0, 4.0], vec![2.0, 4.0, 4.0]),
        (vec![5.0, 1.0, 2.0], vec![5.0, 2.5, 2.5]),
    ] {
        let endpoint =
            |(n, interval)| json!({ "url": format!("http://a/{n}"), "interval_seconds": interval });
        let endpoints = Vec::from_iter(given.iter().enumerate().map(endpoint));
        let config = config(
            json!({ "http_polling.endpoints": endpoints, "http_polling.rate_limiting.per_endpoint": false }),
        );

        assert_eq!(
            Vec::from_iter(
                config.polling.endpoints.iter().map(|endpoint| endpoint.interval.as_secs_f64())
            ),
            expected
        );
    }
}

/// Verifies: FR-28
#[test]
fn a_value_of_the_wrong_form_is_refused_once_and_for_its_form() {
    for (key, values, allowed) in [
        ("grpc.method", json!(["/a", "a/b", "//b", "/a/", "/a b/c"]), "/package.Service/Method"),
        ("grpc.receiver_id", json!([1.5, true, [1]]), "a whole number or a string"),
        ("grpc.accepted_codes", json!([[], 0]), "one or more codes"),
    ] {
        for value in values.as_array().unwrap() {
            let problems = problems(json!({ key: value }));

            assert!(problems.contains(allowed) && problems.lines().count() == 1, "{problems}");
        }
    }
}

#[test]
fn names_are_not_checked_against_the_built_in_file_if_another_was_meant() {
    let problems = problems(json!({ "grpc.proto_file": 1, "grpc.data_field": "in_that_file" }));

    assert!(problems.starts_with("grpc.proto_file") && problems.lines().count() == 1, "{problems}");
}

#[test]
fn a_whole_number_may_be_written_with_a_point() {
    let config = config(json!({ "grpc.receiver_id": 7.0, "grpc.accepted_codes": [-200.0] }));

    assert_eq!(config.grpc.envelope().head(0)[1], 7);
}

#[test]
fn the_spool_knows_where_another_way_of_starting_would_have_put_it() {
    let is_listed = |directory: Value, other: &str| {
        let spool = config(json!({ "spool.directory": directory })).spool;
        spool.other_defaults.contains(&other.into())
    };

    assert!(is_listed(json!(null), "/var/lib/hsp/hsp-spool"));
    assert!(is_listed(json!("/data"), "/etc/hsp/hsp-spool"));
    assert!(!is_listed(json!("/data"), "/var/lib/hsp/hsp-spool"));
}
