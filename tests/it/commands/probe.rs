//! `hsp probe`.

use serde_json::json;

use crate::support::*;

#[track_caller]
fn assert_line(printed: &str, words: &[&str]) {
    assert!(line_with(printed, words).is_some(), "no line with {words:?} in:\n{printed}");
}

/// Verifies: FR-14
#[test]
fn a_url_is_polled_once_as_the_service_would() {
    let (core, listed, other) = (Core::away(), Device::counting_padded(777), Device::counting());
    let site = Site::new(&core, [])
        .with("http_polling.headers", json!({ "X-Site": "north" }))
        .with_endpoint(json!({ "url": listed.url(), "headers": { "X-Unit": "7" } }));

    let printed = site.run(&["probe", &listed.url(), &other.url()]).expect(0);

    assert_line(&printed, &[&listed.url(), "200", "777", "ms"]);
    assert_eq!((listed.polls(), other.polls()), (1, 1));
    assert_says(&listed.visits()[0].head, &["X-Site: north", "X-Unit: 7"]);
    assert_says(&other.visits()[0].head, &["X-Site: north"]);
}

/// Verifies: FR-19, FR-21
#[test]
fn without_a_url_every_endpoint_is_probed_and_each_failure_has_its_cause() {
    let core = Core::start();
    let healthy = Device::always(Reply::ok("fine").delayed(30));
    let (missing, large) = (Reply::status("404 Not Found"), Reply::ok([0; 2001]));
    let (missing, large) = (Device::always(missing), Device::always(large));
    let site = Site::new(&core, [&healthy, &missing, &large])
        .with_endpoint(healthy.url() + "/more")
        .with_absent_devices(30)
        .with("http_polling.max_body_bytes", 2000);

    let printed = site.run(&["probe"]).expect(1);

    assert_says(&printed, &[&missing.url(), "404", &large.url(), "max_body_bytes"]);
    assert_line(&printed, &["30", "connection refused"]);
    assert_eq!((healthy.polls(), missing.polls()), (2, 1));
    assert!(!healthy.had_two_connections_at_once());
}

/// Verifies: FR-4, FR-28
#[test]
fn probe_tells_whether_the_core_is_there_and_has_the_method_and_sends_it_nothing() {
    let other = CoreOptions { method: "/other.Service/Send", ..CoreOptions::default() };
    let cases = [
        ("there", (Core::start(), 0, "has the method")),
        ("away", (Core::away(), 1, "refused")),
        ("lacks the method", (Core::start_with(other), 1, "grpc.method")),
    ];
    for_each_case(cases, |(core, code, verdict)| {
        let device = Device::counting();

        let printed = Site::new(&core, [&device]).run(&["probe"]).expect(code);

        assert_says(&printed, &[&core.address.to_string(), verdict]);
        assert_eq!(core.requests().len(), 0);
    });
}

/// Verifies: FR-19
#[test]
fn a_device_that_a_running_hsp_polls_is_left_alone_unless_forced() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    let url = device.url() + "/unlisted";
    let probed = || device.visits().iter().any(|visit| visit.path().ends_with("/unlisted"));

    assert_says(&hsp.site.run(&["probe", &url]).expect(1), &["Nothing probed", "--force"]);
    assert!(!probed());

    hsp.site.run(&["probe", "--force", &url]).expect(0);
    assert!(probed());
}

/// Verifies: NFR-3
#[test]
fn a_url_that_the_service_would_refuse_is_not_probed_and_its_password_is_not_shown() {
    let device = Device::counting();
    let url = format!("http://admin:hunter2@{}/", device.address());

    let printed = Site::deserted().run(&["probe", &url]).expect(1);

    assert_says(&printed, &["password"]);
    assert_lacks(&printed, "hunter2");
    assert_eq!(device.connections(), 0);
}

#[test]
fn many_results_fit_a_screen_unless_all_are_asked_for() {
    let core = Core::start();
    let device = Device::scripted(|visit| match visit.path().rsplit_once("/bad") {
        Some((_, number)) => {
            Reply::status(&format!("{} No", 400 + number.parse::<u16>().unwrap() % 8))
        }
        None => Reply::ok("fine"),
    });
    let urls = ["good", "bad"]
        .map(|kind| Vec::from_iter((0..32).map(|n| format!("{}/{kind}{n}", device.url()))))
        .concat();
    let site = Site::new(&core, []).with("http_polling.endpoints", urls.clone());

    let printed = site.run(&["probe"]).expect(1);
    assert_says(
        &printed,
        &["32  answered", "slowest", "8  2 other causes", "--all", "32 answered, 32 failed"],
    );
    assert!(printed.lines().count() <= 32, "{printed}");

    let printed = site.run(&["probe", "--all"]).expect(1);
    assert!(urls.iter().all(|url| printed.contains(&format!("{url}\n"))), "{printed}");
}

/// Verifies: FR-19, FR-29
#[test]
fn probe_opens_no_second_stream_beside_a_running_hsp() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();
    core.wait_for_fresh_sample(&device);

    assert_line(&hsp.site.run(&["probe"]).expect(1), &["left alone", "Core"]);

    assert_eq!((core.streams(), device.connections()), (1, 1));
}

#[test]
fn a_core_that_accepts_the_connection_and_says_nothing_fails_the_probe() {
    let (core, device) = (Core::start(), Device::counting());
    let relay = Relay::to(core.address);
    relay.go_silent();
    let site =
        Site::new(&core, [&device]).with_core_at(relay.address()).with("grpc.timeout_seconds", 0.2);

    assert_line(&site.run(&["probe"]).expect(1), &["Core", "no connection within 0.2 s"]);
}

#[test]
fn a_url_can_be_probed_with_no_configuration_but_not_with_a_bad_one() {
    let (site, device) = (Site::deserted(), Device::counting());
    let probe =
        || Process::spawn(site.bare_command(&["probe", "--force", &device.url()])).outcome();
    assert_line(&probe().expect(0), &["200", &device.url()]);

    site.write("cwd/hsp.json", "{ half saved");
    assert_says(&probe().expect(1), &["line 1"]);
}

#[test]
fn bodies_are_saved_and_oddities_names_and_groups_are_shown() {
    let core = Core::start();
    let odd =
        Device::always(Reply::raw("HTTP/1.1 200 OK\r\nbooting\r\nContent-Length : 2\r\n\r\n42"));
    let (missing, paused) = (Device::always(Reply::status("404 No")), Device::counting());
    let site = Site::new(&core, [])
        .with_endpoint(json!({ "url": odd.url(), "name": "Pump", "group": "Line 3" }))
        .with_endpoint(json!({ "url": missing.url(), "name": "Press" }))
        .with_endpoint(json!({ "url": paused.url(), "enabled": false }));
    let out = site.path("bodies");

    let printed = site.run(&["probe", "--out", out.to_str().unwrap()]).expect(1);

    assert_line(&printed, &["200", "Pump", "Line 3", &odd.url()]);
    assert_line(&printed, &["Press", &missing.url()]);
    assert_line(&printed, &["note", "skipped"]);
    assert_line(&printed, &["note", "oddly spaced"]);
    assert_line(&printed, &["Left alone", "1 endpoint", "enabled"]);
    let files =
        std::fs::read_dir(out).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    assert_eq!((Vec::from_iter(files), paused.polls()), (vec![b"42".to_vec()], 0));

    site.run(&["probe", &paused.url()]).expect(0);
    assert_says(&site.run(&["probe", "--out", "/proc/none"]).expect(1), &["cannot save", "--out"]);
    assert_eq!(paused.polls(), 1);
}

#[test]
fn the_notes_of_many_endpoints_are_counted() {
    let (core, device) = (Core::start(), Device::always(Reply::with_head("HTTP/1.1  200 OK", "1")));
    let urls = Vec::from_iter((0..30).map(|n| format!("{}/{n}", device.url())));

    let printed =
        Site::new(&core, []).with("http_polling.endpoints", urls).run(&["probe"]).expect(0);

    assert_says(&printed, &["30  note: the status line", "and 27 more"]);
}
