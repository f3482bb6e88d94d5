//! Names, groups, and the order in which settings apply.

use serde_json::json;

use super::{problems, urls, with_file};
use crate::testing::{config, secs};

/// Verifies: FR-9
#[test]
fn settings_apply_in_the_order_common_group_endpoint() {
    let config = config(json!({
        "http_polling.interval_seconds": 2,
        "http_polling.timeout_seconds": 20,
        "http_polling.path": "/common",
        "http_polling.headers": { "A": "common", "B": "common", "C": "common" },
        "http_polling.groups": { "Line  4": {
            "interval_seconds": 3, "enabled": false, "path": "/group",
            "headers": { "B": "group", "C": "group" },
        } },
        "http_polling.endpoints": [
            { "url": "http://a", "group": "Line 3", "name": "" },
            { "url": "http://b", "group": "Line 4", "name": " Pump\n2 " },
            { "url": "http://c/own", "group": "Line 4", "interval_seconds": 4, "enabled": true,
              "headers": { "C": "own" } },
        ],
    }));

    let described = config.polling.endpoints.iter().map(|endpoint| {
        assert_eq!(endpoint.timeout, secs(20.0));
        let headers = Vec::from_iter(endpoint.headers().map(|header| &*header.value)).join(" ");
        format!("{} {:?} {} {headers}", endpoint.title(), endpoint.interval, endpoint.enabled)
    });
    assert_eq!(
        Vec::from_iter(described),
        [
            "http://a/common (Line 3) 2s true common common common",
            "Pump 2 (Line 4, http://b/group) 3s false common group group",
            "http://c/own (Line 4) 4s true common group own",
        ]
    );
    assert_eq!(config.polling.describe(), "3 endpoints (1 paused) on 3 devices");
    assert_eq!(config.warnings, [""; 0]);
}

/// Verifies: FR-11
#[test]
fn a_group_with_no_endpoint_gets_a_warning() {
    for (table, advice) in [
        ("url,group\nhttp://a/,Line 4", "did you mean \"Line 4\"?"),
        ("url,group\nhttp://a/,Boiler", "check the spelling"),
        ("url,Line\nhttp://a/,line 4", "no endpoint has a group; see http_polling.columns"),
    ] {
        let config = with_file("t.csv", table, json!({ "http_polling.groups": { "line 4": {} } }));

        let config = config.unwrap();
        assert_eq!(urls(&config), ["http://a/"]);
        assert_eq!(
            config.warnings,
            [format!("http_polling.groups: no endpoint is in \"line 4\"; {advice}")]
        );
    }
}

/// Verifies: FR-11
#[test]
fn a_bad_group_name_or_path_is_refused_by_its_key() {
    let long = "x".repeat(201);
    for (key, value, expected) in [
        ("groups", json!([]), "groups: found an array; allowed: an object"),
        ("groups", json!({ "a b": {}, "a  b": {} }), "appears twice"),
        ("groups", json!({ &long: {} }), "at most 200 characters"),
        ("groups", json!({ "g": { "interval": 1 } }), "did you mean \"interval_seconds\""),
        ("endpoints", json!([{ "url": "http://a", "name": long }]), "[0].name: found"),
        ("endpoints", json!([{ "url": "http://a", "group": 3 }]), "[0].group: found 3"),
        ("columns", json!({ "grupo": "Line" }), "columns.grupo: unknown key"),
        ("columns", json!({ "group": 2 }), "columns.group: found 2; allowed: a heading"),
        ("path", json!("/a b"), "path: found \"/a b\""),
        ("path", json!("http://a/diag"), "allowed: a URL's path"),
    ] {
        let found = problems(json!({ format!("http_polling.{key}"): value }));
        assert!(found.contains(expected), "{found}");
    }
}

/// Verifies: ADR-8
#[test]
fn a_paused_endpoint_takes_no_share_of_its_devices_rate_limit() {
    let config = config(json!({
        "http_polling.rate_limiting.per_endpoint": false,
        "http_polling.endpoints": ["http://a/1", { "url": "http://a/2", "enabled": false }],
    }));

    assert_eq!((config.polling.endpoints[0].interval, config.warnings.len()), (secs(1.0), 0));
}
