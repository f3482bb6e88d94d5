//! A bad configuration ends the start with 1, and says what to mend on stderr and in the log.

use serde_json::{Value, json};

use crate::support::*;

const SECRET: &str = "hunter2";

/// Starts the service on the file as saved, and returns its stderr.
#[track_caller]
fn assert_refused_as_saved(site: &Site, words: &[&str]) -> String {
    let outcome = Process::spawn(site.command_as_saved(&[])).outcome();
    let printed = outcome.expect(1);
    assert_says(&outcome.stderr, words);
    assert_says(&site.log(), words);
    assert_lacks(&(printed + &site.log()), SECRET);
    outcome.stderr
}

#[track_caller]
fn assert_refused(site: &Site, words: &[&str]) -> String {
    site.save();
    assert_refused_as_saved(site, words)
}

fn values_out_of_range() -> Vec<(&'static str, Value)> {
    vec![
        ("grpc.server_address", json!("not a host")),
        ("grpc.server_port", json!(70_000)),
        ("grpc.method", json!("Transfer")),
        ("grpc.receiver_id", json!(3_000_000_000_u64)),
        ("grpc.accepted_codes", json!([])),
        ("grpc.timeout_seconds", json!(-31)),
        ("grpc.reconnect_delay_seconds", json!(-32)),
        ("grpc.max_request_bytes", json!(7)),
        ("grpc.max_batch_delay_seconds", json!(-33)),
        ("http_polling.interval_seconds", json!(0)),
        ("http_polling.timeout_seconds", json!(999_999_999)),
        ("http_polling.max_body_bytes", json!(-34)),
        ("http_polling.max_retries", json!(-35)),
        ("http_polling.retry_delay_seconds", json!(-36)),
        ("http_polling.backoff_strategy", json!("random")),
        ("http_polling.backoff_step_seconds", json!(-37)),
        ("http_polling.backoff_max_seconds", json!(-38)),
        ("http_polling.rate_limiting.requests_per_second", json!(0)),
        ("http_polling.workers", json!(0)),
        ("buffer.max_messages", json!(0)),
        ("backpressure.buffer_threshold_percent", json!(101)),
        ("spool.mode", json!("sometimes")),
        ("spool.max_bytes", json!(-39)),
        ("health.address", json!("nowhere")),
        ("health.max_failed_percent", json!(102)),
        ("logging.level", json!("loud")),
    ]
}

/// Verifies: FR-2, FR-11, FR-12, FR-13
#[test]
fn all_values_out_of_range_are_refused_in_one_go_each_with_its_path_and_value() {
    let cases = values_out_of_range();
    let spoil = |site: Site, (path, value): &(&str, Value)| site.with(path, value.clone());
    let site = cases.iter().fold(Site::deserted(), spoil);

    let stderr = assert_refused(&site, &Vec::from_iter(cases.iter().map(|case| case.0)));

    for (path, value) in cases {
        assert_says(line_with(&stderr, &[path]).unwrap(), &[&value.to_string()]);
    }
}

/// Verifies: FR-11, FR-12, FR-13
#[test]
fn a_refusal_says_what_is_allowed() {
    let cases: [(&str, Value, &[&str]); 14] = [
        ("grpc.server_port", json!(0), &["65535"]),
        ("grpc.server_port", json!("50051"), &["number", "without quotes"]),
        ("grpc.acknowledgements", json!("yes"), &["true", "false"]),
        ("grpc.method", json!(5), &["string"]),
        ("buffer", json!(300), &["object"]),
        ("buffer.max_messages", json!(1.5), &["whole number"]),
        ("spool.mode", json!("off"), &["on_stop", "on_outage", "never"]),
        ("http_polling.endpoints", json!([]), &["endpoint"]),
        ("http_polling.endpoints", json!("one"), &["array"]),
        ("http_polling.endpoints_file", json!("gone.txt"), &["gone.txt"]),
        ("http_polling.max_body_bytes", json!(3_200_000), &["grpc.max_request_bytes"]),
        ("http_polling.intervall_seconds", json!(1), &["interval_seconds"]),
        ("loging", json!({}), &["logging"]),
        ("grpc.colour", json!("blue"), &["unknown"]),
    ];
    for_each_case(cases.map(|case| (case.0, case)), |(path, value, words)| {
        let site = Site::deserted().with(path, value);
        assert_refused(&site, &[&[path], words].concat());
    });
}

/// Verifies: FR-11, FR-12, FR-13, NFR-3
#[test]
fn a_bad_endpoint_is_refused_by_its_index_and_no_password_is_shown() {
    let host = unused_address();
    let (ip, url) = (host.ip(), url_at(host));
    let cases: [(Value, &[&str]); 14] = [
        (json!(format!("ftp://{host}/")), &["http://"]),
        (json!(format!("{host}/diag")), &["http://"]),
        (json!("http:///diag"), &["host"]),
        (json!(format!("http://{ip}:99999/")), &["port", "99999"]),
        (json!(format!("http://{ip}:0/")), &["port"]),
        (json!(format!("http://{ip}:eighty/")), &["port"]),
        (json!(format!("http://{host}/a b")), &["/a b"]),
        (json!(format!("http://admin:{SECRET}@{host}/")), &["password"]),
        (json!(format!("ftp://admin:{SECRET}@{host}/")), &[]),
        (json!(17), &["URL"]),
        (json!({ "interval_seconds": 1 }), &["url"]),
        (json!({ "url": url, "interval_seconds": -1 }), &[".interval_seconds"]),
        (json!({ "url": url, "keepalive": true }), &["keep_alive"]),
        (json!({ "url": url, "headers": { "authorization": SECRET } }), &["authorization"]),
    ];
    for_each_case(cases.map(|case| (case.0.clone(), case)), |(entry, words)| {
        let site = Site::deserted().with_endpoint(entry);
        assert_refused(&site, &[&["http_polling.endpoints[1]"], words].concat());
    });
}

/// Verifies: FR-11, NFR-3, ADR-1
#[test]
fn a_bad_header_is_refused_by_its_name_and_its_value_is_not_shown() {
    let cases = [
        ("Authorization", json!(format!("Bearer {SECRET}"))),
        ("X-Token", json!(format!("{SECRET}\r\nX-Forged: 1"))),
        ("X-List", json!([SECRET])),
    ];
    for_each_case(cases.map(|case| (case.0, case)), |(name, value)| {
        let site = Site::deserted().with("http_polling.headers", json!({ name: value }));
        assert_refused(&site, &["http_polling.headers", name]);
    });
}

/// Verifies: FR-11, NFR-3
#[test]
fn a_secret_pasted_as_a_headers_name_is_not_shown() {
    let headers = json!({ format!("Bearer {SECRET}"): "" });

    assert_refused(&Site::deserted().with("http_polling.headers", headers), &["headers, header 1"]);
}

/// Verifies: FR-11, FR-19
#[test]
fn the_same_url_twice_is_refused_with_both_places() {
    let url = url_at(unused_address());
    let site = Site::deserted()
        .with_endpoint(url.clone())
        .with_endpoint(json!({ "url": format!(" {}", url.replace("http", "HTTP")) }));

    assert_refused(&site, &["http_polling.endpoints[2]", "endpoints[1]"]);
}

/// Verifies: FR-11, FR-13
#[test]
fn a_bad_line_of_the_endpoints_file_is_refused_by_its_number() {
    let site = Site::deserted().with("http_polling.endpoints_file", "fleet.txt");
    let host = unused_address();
    site.write("fleet.txt", format!("# hall 1\n\nhttp://me:{SECRET}@{host}/\n"));

    assert_refused(&site, &["fleet.txt", "line 3"]);
}

/// Verifies: FR-11
#[test]
fn more_than_fifty_thousand_endpoints_are_refused() {
    let site = Site::deserted().with("http_polling.endpoints_file", "fleet.txt");
    let url = url_at(unused_address());
    let urls = |count| String::from_iter((0..count).map(|n| format!("{url}/{n}\n")));

    site.write("fleet.txt", urls(49_999));
    site.run(&["check"]).expect(0);

    site.write("fleet.txt", urls(50_000));
    assert_refused(&site, &["http_polling.endpoints", "50001", "50000"]);
}

/// Verifies: FR-11, FR-12, FR-13
#[test]
fn a_file_that_is_not_a_configuration_is_refused_with_the_place_of_the_fault() {
    type Damage = fn(String) -> Vec<u8>;
    let cases: [(&str, (Damage, &[&str])); 7] = [
        ("empty", (|_| Vec::new(), &["hsp.json"])),
        ("an array", (|_| b"[]".into(), &["object"])),
        ("cut short", (|text| text[..40].into(), &["line 3", "column"])),
        ("no colon", (|text| text.replacen(':', "", 1).into(), &["line 2", "column"])),
        ("not text", (|_| b"{\"\xff\xff\": 1}".into(), &["UTF-8"])),
        ("over 16 MiB", (|text| (text + &" ".repeat(16 << 20)).into(), &["16 MiB"])),
        (
            "a repeated key",
            (
                |text| text.replace(r#""grpc": {"#, r#""grpc": { "server_port": 1,"#).into(),
                &["grpc.server_port", "twice"],
            ),
        ),
    ];
    for_each_case(cases, |(damage, words)| {
        let site = Site::deserted();
        site.write("hsp.json", damage(site.config_text()));
        assert_refused_as_saved(&site, words);
    });
}

/// Verifies: FR-13, Arch-3
#[test]
fn a_refusal_is_logged_in_the_directory_that_the_bad_file_names() {
    let site = Site::deserted().with("logging.directory", "logs").with("buffer.max_messages", 0);

    assert_refused(&site, &["buffer.max_messages"]);
}
