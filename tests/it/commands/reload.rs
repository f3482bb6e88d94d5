//! `hsp reload`.

use std::process::Command;

use serde_json::json;

use crate::support::*;

/// Verifies: FR-9, FR-18
#[test]
fn reload_says_what_changed_and_has_repaired_devices_polled_at_once() {
    let (core, repaired) = (Core::start(), unused_address());
    let [serviced, renamed, removed, added] = [(); 4].map(|()| Device::counting());
    let site = Site::new(&core, [])
        .with("http_polling.endpoints_file", "plant.csv")
        .with("http_polling.retry_delay_seconds", 3600);
    let write = |rows: [(&str, String, &str); 4]| {
        let rows = rows.map(|(name, url, enabled)| format!("{name},{url},{enabled}\n"));
        site.write("plant.csv", format!("name,url,enabled\n{}", rows.concat()));
    };
    write([
        ("Pump", url_at(repaired), ""),
        ("Press", serviced.url(), ""),
        ("Fan", renamed.url(), ""),
        ("Old", removed.url(), ""),
    ]);
    let hsp = site.start();
    hsp.wait_for_state(&url_at(repaired), "retrying");
    core.wait_for_fresh_sample(&serviced);
    let repaired = Device::at(repaired, |_| Reply::ok("back"));

    let rows = |enabled| {
        [
            ("Pump", repaired.url(), ""),
            ("Press", serviced.url(), enabled),
            ("Fan 2", renamed.url(), ""),
            ("New", added.url(), ""),
        ]
    };
    write(rows("no"));
    let site = site
        .clone()
        .with("http_polling.max_retries", 1)
        .with("http_polling.groups", json!({ "Line 9": {} }));
    let printed = site.run(&["reload"]).expect(0);

    for words in [
        &["Added 1", "New"][..],
        &["Removed 1", "Old"],
        &["Paused 1", "Press"],
        &["Changed 1", "Fan 2"],
        &["http_polling.max_retries", "from 3 to 1"],
        &["1 failing endpoint", "now"],
        &["warning", "Line 9"],
    ] {
        assert!(line_with(&printed, words).is_some(), "{words:?} in {printed}");
        hsp.wait_for_log(&words[1..]);
    }
    core.wait_for_messages(&repaired.url(), 1);
    wait_until("the paused device's connection to close", || !serviced.is_connected());
    let polls = serviced.polls();
    added.wait_for_more_polls(5);
    assert_eq!((serviced.polls(), hsp.health().status()), (polls, "running"));

    assert_says(&site.run(&["reload"]).expect(0), &["Nothing has changed"]);
    write(rows("yes"));
    assert_says(&site.run(&["reload"]).expect(0), &["Resumed 1", "Press"]);
    core.wait_for_fresh_sample(&serviced);
}

/// Verifies: FR-11, FR-13
#[test]
fn reload_fails_for_a_file_that_the_service_refuses_even_if_it_is_valid() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    assert_says(&site.run(&["reload"]).expect(1), &["no HSP answers"]);
    let hsp = site.start();

    let needs_restart = site.clone().with("buffer.max_messages", 500);
    needs_restart.run(&["check"]).expect(0);
    assert_says(
        &needs_restart.run(&["reload"]).expect(1),
        &["refused", "buffer.max_messages", "restart"],
    );
    assert_says(&site.run(&["status", "--brief"]).expect(0), &["reload was refused"]);
    let bad = site.clone().with("http_polling.workers", 0);
    assert_says(&bad.run(&["reload"]).expect(1), &["refused", "http_polling.workers"]);
    assert_says(&site.second().run(&["reload"]).expect(1), &["health.address needs a restart"]);
    assert_says(&bad.second().run(&["reload"]).expect(1), &["cannot be used", "workers"]);

    site.run(&["reload"]).expect(0);
    assert_eq!(hsp.health().0["config"]["last_reload"]["result"], "applied");
}

/// Verifies: Arch-5
#[test]
fn reload_signals_no_process_but_hsp() {
    let hsp = Site::deserted().launch();
    let mut bystander = Command::new("sleep");
    bystander.arg("60");
    let mut bystander = Process::spawn(bystander);
    let pid: u32 =
        bystander.proc_path("").iter().nth(2).unwrap().to_str().unwrap().parse().unwrap();
    let mut health = hsp.health().0;
    health["pid"] = json!(pid);
    let site = hsp.site.second();
    let _in_a_container = Device::at(site.health_address(), move |_| Reply::ok(health.to_string()));

    assert_says(&site.run(&["reload"]).expect(1), &["not visible here"]);

    assert!(!bystander.has_ended());
}
