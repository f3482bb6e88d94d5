//! URLs, the devices behind them, and headers.

use serde_json::json;

use super::problems;
use crate::config::Endpoint;
use crate::testing::{URL, config};

/// Verifies: FR-19
#[test]
fn a_device_is_one_however_it_is_spelt() {
    for (url, device) in [
        (" HTTP://Host-7_a.Plant./x?y#z ", "host-7_a.plant.:80"),
        ("http://h:0080", "h:80"),
        ("http://h?a=b:c@d", "h:80"),
        ("http://10.0.0.1:65535/", "10.0.0.1:65535"),
        ("http://7.plant/", "7.plant:80"),
        ("http://[::ffff:10.0.0.1]/", "10.0.0.1:80"),
        ("http://[0:0::1]:1/", "[::1]:1"),
    ] {
        assert_eq!(Endpoint::new(url).unwrap().device.to_string(), device);
    }
    let identities = ["http://H", "http://h:80/#top", "http://h/?a"]
        .map(|url| Endpoint::new(url).unwrap().identity());
    assert!(identities[0] == identities[1] && identities[1] != identities[2]);
}

/// Verifies: FR-11, NFR-3
#[test]
fn a_url_that_could_reach_the_wrong_device_or_none_is_refused() {
    let long = |len: usize| format!("http://h/{}", "x".repeat(len - 9));
    assert!(Endpoint::new(&long(2048)).is_ok());
    for (url, problem) in [
        ("htps://h/", "starts with http:// or https://"),
        ("http://[2001:db8::1%25eth0]/", "bad zone"),
        ("http://[fe80::1%]/", "bad zone"),
        ("http://[fe80::1%25a%20b]/", "bad zone"),
        ("htt", "starts with http://"),
        (&long(2049), "at most 2048"),
        ("http://user@h/", "no HTTP authentication"),
        ("http://h/ä", "ASCII"),
        ("http://h:/", "bad port"),
        ("http://h:+80/", "bad port"),
        ("http://h:0/", "bad port"),
        ("http://h:65536/", "bad port"),
        ("http://192.168.0.010/", "bad host"),
        ("http://10.1/", "bad host"),
        ("http://0x7f.1/", "bad host"),
        ("http://10.0.0.256/", "bad host"),
        ("http://a..b/", "bad host"),
        ("http://a,b/", "bad host"),
        ("http://[::1/", "bad host"),
        ("http://h/<", "not a valid URL"),
    ] {
        assert!(
            Endpoint::new(url).is_err_and(|found| found.contains(problem)),
            "{url}: {:?}",
            Endpoint::new(url).err()
        );
    }
}

#[test]
fn an_endpoints_own_headers_are_added_to_the_common_ones_and_none_shows_its_value() {
    let config = config(json!({
        "http_polling.headers": { "X-API-Key": "hunter2", "x-site": "north" },
        "http_polling.endpoints": [{ "url": URL, "headers": { "x-SITE": " south\t1 " } }],
    }));

    let headers = config.polling.endpoints[0]
        .headers()
        .map(|header| format!("{}: {}", header.name, header.value));

    assert!(headers.eq(["X-API-Key: hunter2", "x-SITE: south\t1"]));
    assert_eq!(config.polling.common.headers().last().unwrap().name, "X-Site");
    assert!(
        format!("{config:?}").contains("X-API-Key") && !format!("{config:?}").contains("hunter2")
    );
}

/// Verifies: FR-11, NFR-3
#[test]
fn a_header_that_would_break_the_request_is_refused_without_its_value() {
    assert_eq!(problems(json!({ "http_polling.headers": { "A": "x".repeat(8187) } })), "");
    for (headers, problem) in [
        (json!({ "A": "x".repeat(8188) }), "too long"),
        (json!("Key: hunter2"), "found a string"),
        (json!({ "Key: hunter2": "" }), "not a header name"),
        (json!({ "A": "", "Bearer hunter2": "" }), "headers, header 2: not a header name"),
        (json!({ "hunter2==": "" }), "not a header name"),
        (json!({ "hunter2": "", "Hunter2": "" }), "repeated"),
        (json!({ "": "hunter2" }), "not a header name"),
        (json!({ "Proxy-Authorization": "hunter2" }), "no HTTP authentication"),
        (json!({ "Content-Length": "hunter2" }), "manages the connection"),
        (json!({ "A": "hunter2", "a": "hunter2" }), "repeated"),
        (json!({ "A": "hunter2\n" }), "line break"),
        (json!({ "A": "hunter2\u{fffd}" }), "not UTF-8"),
    ] {
        let found = problems(json!({ "http_polling.headers": headers }));
        assert!(found.contains(problem) && !found.contains("hunter2"), "{found}");
    }
}

/// Verifies: FR-11
#[test]
fn a_flood_of_problems_is_cut_short() {
    let keys = serde_json::Map::from_iter((0..130).map(|n| (format!("key{n}"), json!(1))));

    let found = problems(json!({ "buffer": keys }));

    assert_eq!((found.lines().count(), found.lines().last()), (101, Some("and 30 more")));
}

/// Verifies: FR-11
#[test]
fn a_mistake_that_many_entries_repeat_is_reported_once() {
    let entry = |n: i32| json!({ "url": format!("http://a/{n}"), "timeout_seconds": -n });

    let found = problems(json!({ "http_polling.endpoints": Vec::from_iter((1..=130).map(entry)) }));

    assert_eq!(
        found,
        "http_polling.endpoints[0].timeout_seconds: found -1; allowed: 0.001 to 86400 \
         (130 times: also [1], [2], [3], [4] and 125 more)"
    );
}

#[test]
fn labels_and_the_urls_spelling_are_no_settings() {
    let endpoint = |entry| {
        let config = config(json!({ "http_polling.endpoints": [entry] }));
        config.polling.endpoints[0].clone()
    };
    let plain = endpoint(json!("http://a/"));

    assert!(
        plain
            .has_settings_of(&endpoint(json!({ "url": "http://A:80", "name": "n", "group": "g" })))
    );
    assert!(!plain.has_settings_of(&endpoint(json!({ "url": "http://a/", "keep_alive": false }))));
}
