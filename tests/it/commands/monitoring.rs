//! `hsp status` for groups, and as a monitoring system's check.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Line 3 has two devices down and one paused. Line 4 is healthy, and large enough for the fleet
/// to count as running.
fn plant(core: &Core, healthy: &Device) -> Hsp {
    let site = Site::new(core, []).with("http_polling.endpoints_file", "plant.csv");
    let mut table = "Name;URL;Group;Enabled\n".to_owned();
    for (name, enabled) in [("Kühler Süd", "yes"), ("A|B\x1b[2J 'x'=1", ""), ("Spare", "no")] {
        table += &format!("{name};{};Straße 3 & |co;{enabled}\n", url_at(unused_address()));
    }
    table.extend((0..20).map(|n| format!("Press {n};{}/{n};Line 4;\n", healthy.url())));
    site.write("plant.csv", table);
    let hsp = site.with("http_polling.interval_seconds", 0.5).start();
    hsp.wait_for_count("endpoints_failing", 2);
    hsp.wait_for_count("endpoints_succeeded_last_30s", 20);
    hsp
}

const LINE_3: &str = "Straße 3 & |co";

/// The line and its exit code, with the JSON form's exit code proved to be the same.
#[track_caller]
fn assert_brief(site: &Site, arguments: &[&str], code: i32, words: &[&str]) -> String {
    let json = site.run(&[&["status", "--json"], arguments].concat());
    json.expect(code);
    assert!(json.stdout.parse::<Value>().unwrap().is_object());
    let outcome = site.run(&[&["status", "--brief"], arguments].concat());
    outcome.expect(code);
    let state = ["OK", "WARNING", "CRITICAL", "UNKNOWN"][code as usize];
    assert!(outcome.stdout.starts_with(&format!("HSP {state} - ")), "{}", outcome.stdout);
    assert_eq!(outcome.stdout.lines().count(), 1);
    assert_says(&outcome.stdout, words);
    outcome.stdout
}

/// Verifies: US-3
#[test]
fn a_group_is_judged_alone_and_lists_its_failing_endpoints_by_name_and_time() {
    let (core, healthy) = (Core::start(), Device::counting());
    let hsp = plant(&core, &healthy);
    let since = hsp.endpoints()[0]["failing_since"].as_str().unwrap()[..19].to_owned();

    let whole = hsp.site.run(&["status"]).expect(0);
    let line_3 = hsp.site.run(&["status", "--group", LINE_3]).expect(1);
    let line_4 = hsp.site.run(&["status", "--group", "Line 4"]).expect(0);

    assert_says(&whole, &["23 listed: 20 ok, 2 failing, 1 paused", &format!("{LINE_3}: 2")]);
    assert_says(&line_3, &["degraded", "2 of 2 endpoints", "Paused     Spare", "A|B\\u{1b}[2J"]);
    assert_says(line_with(&line_3, &["Kühler Süd"]).unwrap(), &[&format!("since {since}Z")]);
    assert_says(&line_4, &["running for Line 4", "20 ok, 0 failing"]);
    assert_lacks(&line_4, "Kühler");
    assert_lacks(&(whole + &line_3 + &hsp.site.log()), "\x1b");
    hsp.wait_for_log(&["WARN", "Kühler Süd", LINE_3]);
    assert_brief(
        &hsp.site,
        &["--group", "Line 5"],
        3,
        &["no endpoint in that group", "\"Line 4\""],
    );
}

/// Verifies: US-3
#[test]
fn names_stay_out_of_the_performance_data() {
    let (core, healthy) = (Core::start(), Device::counting());
    let hsp = plant(&core, &healthy);

    let whole =
        assert_brief(&hsp.site, &[], 0, &["failing in Straße 3 & /co: 2", "failing=2;;;0;23"]);
    let line_3 =
        assert_brief(&hsp.site, &["--group", LINE_3], 1, &["failing=2;;;0;3", "paused=1;"]);

    for line in [whole, line_3] {
        let [_, data] = Vec::from_iter(line.trim_end().split('|'))[..] else { panic!("{line}") };
        for (label, value) in data.split_whitespace().map(|pair| pair.split_once('=').unwrap()) {
            assert!(label.chars().all(|c| c.is_ascii_lowercase()), "{line}");
            assert!(
                value
                    .split(';')
                    .next()
                    .unwrap()
                    .trim_end_matches(['c', 'B'])
                    .parse::<u64>()
                    .is_ok()
            );
        }
    }
}

/// Verifies: NFR-7, NFR-8
#[test]
fn the_list_of_endpoints_is_filtered_by_state_and_group_and_by_nothing_else() {
    let (core, healthy) = (Core::start(), Device::counting());
    let hsp = plant(&core, &healthy);
    let get = |target: &str| {
        exchange(hsp.site.health_address(), &format!("GET /health{target}")).unwrap()
    };

    for (query, count) in [
        ("", 23),
        ("state=paused", 1),
        ("state=retrying,failed", 2),
        ("group=Line+4", 20),
        ("group=Straße%203%20%26%20|co", 3),
        ("group=Line%204&state=paused", 0),
        ("group=", 0),
    ] {
        let list: Vec<Value> =
            serde_json::from_str(&get(&format!("/endpoints?{query}")).1).unwrap();
        assert_eq!(list.len(), count, "{query}");
    }
    for query in ["state=down", "state=", "state=ok&state=ok", "group=a&group=b", "name=x", "x"] {
        assert_says(&get(&format!("/endpoints?{query}")).0, &[" 400 "]);
    }
    for (query, status) in [("Line+4", " 200 "), ("Straße+3+%26+|co", " 503 "), ("Line+5", " 404 ")]
    {
        assert_says(&get(&format!("?group={query}")).0, &[status]);
    }
    let paused = &hsp.endpoints()[2];
    assert_eq!(
        [&paused["name"], &paused["group"], &paused["failing_since"]],
        [&json!("Spare"), &json!(LINE_3), &Value::Null]
    );
}

/// Verifies: US-3
#[test]
fn an_absent_waiting_frozen_cut_off_or_stopping_service_is_critical() {
    let (core, device) = (Core::away(), Device::counting());
    let site = Site::new(&core, [&device]);
    assert_brief(&site, &[], 2, &["no HSP answers", "refused"]);
    let hsp = site.launch();
    assert_brief(&site, &[], 2, &["starting"]);
    core.come_up();
    hsp.wait_for_status("running");
    assert_brief(&site, &[], 0, &["running"]);

    hsp.process.signal(Signal::STOP);
    let frozen = site.run(&["status", "--brief"]).expect(2);
    hsp.process.signal(Signal::CONT);
    assert_says(&frozen, &["CRITICAL", "frozen"]);

    core.go_away();
    hsp.wait_for_health("the outage", |health| !health.is_connected());
    assert_brief(&site, &[], 2, &["degraded"]);

    core.behave(Behaviour::NeverAcknowledge);
    core.come_up();
    hsp.wait_for_health("the stream", |health| {
        health.is_connected() && health.count("samples.pending") > 0
    });
    hsp.process.signal(Signal::TERM);
    hsp.wait_for_status("stopping");
    assert_brief(&site, &[], 2, &["stopping"]);
}

/// Verifies: US-3
#[test]
fn a_wrong_call_is_unknown_and_another_configurations_service_is_never_reported() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    let run = |arguments: &[&str]| Process::spawn(hsp.site.bare_command(arguments)).outcome();
    hsp.site.write("cwd/other.json", hsp.site.config_text());
    std::os::unix::fs::symlink(hsp.site.path("hsp.json"), hsp.site.path("cwd/link.json")).unwrap();

    assert_brief(&hsp.site, &["--bogus"], 3, &["--bogus"]);
    assert_says(&run(&["status", "--group"]).expect(3), &["--group"]);
    assert_says(
        &run(&["status", "--config", "nope.json"]).expect(3),
        &["nope.json", "no such file"],
    );
    let other = run(&["status", "--config", "other.json"]).expect(2);
    assert_says(&other, &["another configuration", hsp.site.path("hsp.json").to_str().unwrap()]);
    assert_says(
        &run(&["status", "--config", "other.json", "--group", "x"]).expect(2),
        &["another"],
    );
    assert_says(&run(&["reload", "--config", "other.json"]).expect(1), &["another configuration"]);
    assert_says(&run(&["status", "--config", "link.json"]).expect(0), &["running"]);

    // A file that is being edited still leads to its service, if it says where that is.
    assert_brief(&hsp.site.clone().with("buffer.max_messages", 0), &[], 0, &["running"]);
    assert_brief(&hsp.site.second().with("buffer.max_messages", 0), &[], 3, &["cannot be used"]);

    let site = hsp.site.second();
    let old = r#"{"service_status":"running","version":"0.1.0"}"#;
    let _old = Device::at(site.health_address(), move |_| Reply::ok(old));
    assert_brief(&site, &[], 3, &["version 0.1.0", "restart"]);
}
