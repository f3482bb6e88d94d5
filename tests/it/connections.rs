//! How HSP reaches a device: the request's bytes, names, and the one connection.

use serde_json::json;

use crate::support::*;

/// Verifies: FR-14, NFR-3
#[test]
fn the_request_is_one_write_with_capitalised_names_and_asks_for_no_compression() {
    let (core, device) = (Core::start(), Device::counting());
    let _hsp = Site::new(&core, [&device]).start();
    device.wait_for_polls(2);

    for Visit { head, .. } in device.visits() {
        let lines = Vec::from_iter(head.strip_suffix("\r\n\r\n").expect(&head).split("\r\n"));
        assert_eq!(lines[0], "GET /diag HTTP/1.1");
        assert!(lines.contains(&&*format!("Host: {}", device.address())), "{head}");
        for line in &lines[1..] {
            let mut words = line.split_once(':').unwrap().0.split('-');
            assert!(words.all(|word| word.starts_with(char::is_uppercase)), "{line}");
        }
        assert!(lines.contains(&"Accept-Encoding: identity"), "{head}");
        assert_lacks(&head, "authorization");
    }
}

/// Verifies: FR-9, FR-14
#[test]
fn an_endpoints_headers_are_added_to_the_common_ones_and_win_over_them() {
    let (core, plain, special) = (Core::start(), Device::counting(), Device::counting());
    let own = json!({ "X-Unit": "own-7", "Host": "cabinet", "User-Agent": "inspector" });
    let hsp = Site::new(&core, [&plain])
        .with("http_polling.headers", json!({ "X-Site": "north-3", "X-Unit": "common-1" }))
        .with("logging.level", "debug")
        .with_endpoint(json!({ "url": special.url(), "headers": own }))
        .start();
    let [plain, special] = [&plain, &special].map(|device| {
        device.wait_for_polls(1);
        device.visits().remove(0).head
    });

    let values = |head: &str, name: &str| {
        let lines = head.lines();
        Vec::from_iter(lines.filter_map(|line| line.strip_prefix(name))).join("|")
    };
    assert_eq!(values(&plain, "X-Site: "), "north-3");
    assert_eq!(values(&plain, "X-Unit: "), "common-1");
    assert_eq!(values(&special, "X-Site: "), "north-3");
    assert_eq!(values(&special, "X-Unit: "), "own-7");
    assert_eq!(values(&special, "Host: "), "cabinet");
    assert_eq!(values(&special, "User-Agent: "), "inspector");
    let shown = [
        hsp.site.log(),
        hsp.health().0.to_string(),
        json!(hsp.endpoints()).to_string(),
        hsp.site.run(&["check"]).expect(0),
    ];
    assert_lacks(&shown.concat(), "north-3");
}

/// Verifies: FR-14, FR-19
#[test]
fn a_connection_is_kept_unless_keep_alive_is_off() {
    let (core, kept, closed) = (Core::start(), Device::counting(), Device::counting());
    let mut hsp = Site::new(&core, [&closed])
        .with("http_polling.keep_alive", false)
        .with_endpoint(json!({ "url": kept.url(), "keep_alive": true }))
        .start();
    kept.wait_for_polls(5);
    closed.wait_for_polls(5);
    wait_until("a close between polls", || !closed.is_connected());
    hsp.stop();

    assert_eq!(kept.connections(), 1);
    assert_eq!(closed.connections(), closed.polls());
    assert!(!closed.had_two_connections_at_once());
}

/// Verifies: FR-19
#[test]
fn the_endpoints_of_one_device_take_turns_on_one_connection_however_it_is_spelt() {
    let core = Core::start();
    let loopback = "127.0.0.1:0".parse().unwrap();
    let device = Device::at(loopback, |_| Reply::ok("slow").delayed(40));
    let port = device.address().port();
    let urls = [
        format!("http://localhost:{port}/a"),
        format!("http://LOCALHOST:{port}/b"),
        format!("HTTP://LocalHost:0{port}/c"),
    ];

    let hsp = Site::new(&core, [])
        .with("http_polling.endpoints", urls.to_vec())
        .with("http_polling.workers", 3)
        .start();

    for url in &urls {
        core.wait_for_messages(url, 4);
    }
    assert!(!device.had_two_connections_at_once());
    assert_eq!(hsp.count("http_error_count"), 0);
}

/// Verifies: FR-15, FR-19
#[test]
fn a_connection_that_timed_out_is_closed_before_the_next_is_opened() {
    let (core, device) = (Core::start(), Device::always(Reply::nothing()));
    let _hsp = Site::new(&core, [&device]).with("http_polling.timeout_seconds", 0.1).start();

    device.wait_for_polls(4);

    assert!(!device.had_two_connections_at_once());
}

/// Verifies: FR-17, Norm-3
#[test]
fn a_connection_that_dies_as_it_is_reused_costs_no_failure() {
    let deaths = [("close", Reply::nothing().close()), ("reset", Reply::nothing().reset())];
    for_each_case(deaths, |death| {
        let core = Core::start();
        let device = Device::scripted(move |visit| match visit.reused {
            true => death.clone(),
            false => Reply::ok("fresh"),
        });
        let hsp = Site::new(&core, [&device]).start();

        core.wait_for_messages(&device.url(), 4);

        assert!(device.visits()[1].reused);
        assert_eq!(hsp.count("http_error_count"), 0);
    });
}

/// Verifies: FR-17
#[test]
fn a_reused_connection_that_dies_in_mid_reply_is_a_failed_attempt() {
    let core = Core::start();
    let device = Device::scripted(|visit| match visit.number {
        1 => Reply::raw("HTTP/1.1 2").close(),
        _ => Reply::ok("whole"),
    });
    let hsp = Site::new(&core, [&device]).start();

    core.wait_for_messages(&device.url(), 3);

    assert_eq!(hsp.count("http_error_count"), 1);
}

/// Verifies: Norm-3
#[test]
fn a_reply_that_arrives_unasked_on_an_idle_connection_is_not_taken_for_the_next() {
    let (core, idle, sent) = (Core::start(), Gate::default(), Gate::default());
    let stray = "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray";
    let asked = Gate::default();
    let first = Reply::ok("asked").open(&asked).wait_for(&idle).send(stray).open(&sent);
    let device = Device::scripted(move |visit| match visit.number {
        0 => first.clone(),
        _ => Reply::ok("asked"),
    });
    // With one worker, a slow neighbour keeps the connection idle until the bytes are there.
    let neighbour = Device::scripted(move |_| {
        let slow = Reply::nothing().open(&idle).wait_for(&sent);
        if asked.is_open() { slow } else { Reply::nothing() }.send("HTTP/1.1 204\r\n\r\n")
    });
    let hsp = Site::new(&core, [&device, &neighbour])
        .with("http_polling.interval_seconds", 0.5)
        .with("http_polling.workers", 1)
        .start();

    for message in core.wait_for_messages(&device.url(), 2) {
        assert_eq!(message.payload, b"asked");
    }
    assert_eq!(hsp.count("http_error_count"), 0);
}

/// Verifies: FR-17, FR-20
#[test]
fn a_device_that_is_not_there_fails_with_its_cause_and_is_found_once_it_is() {
    let (core, address) = (Core::start(), unused_address());
    let (absent, nameless) = (url_at(address), "http://no-such-device.invalid/diag");
    let hsp = Site::new(&core, []).with_endpoint(absent.clone()).with_endpoint(nameless).start();

    for (url, cause) in [(&*absent, "connection refused"), (nameless, "resolve")] {
        let entry = hsp.wait_for_state(url, "failed");
        assert_says(entry["last_error"].as_str().unwrap(), &[cause]);
    }

    let _device = Device::at(address, |_| Reply::ok("back"));
    core.wait_for_messages(&absent, 1);
}

/// Verifies: FR-14, NFR-4
#[test]
fn proxy_variables_are_ignored_for_devices_and_for_the_core() {
    let (core, device, proxy) = (Core::start(), Device::counting(), Device::counting());
    let site = Site::new(&core, [&device]);
    let mut command = site.command(&[]);
    for name in ["http_proxy", "https_proxy", "all_proxy", "grpc_proxy", "no_proxy"] {
        for spelling in [name.to_owned(), name.to_uppercase()] {
            match name {
                "no_proxy" => command.env_remove(spelling),
                _ => command.env(spelling, format!("http://{}", proxy.address())),
            };
        }
    }
    let _hsp = site.start_by(command);

    core.wait_for_fresh_sample(&device);

    assert_eq!(proxy.connections(), 0);
}

/// Verifies: FR-14, FR-19
#[test]
fn a_connection_that_gave_an_odd_framing_is_not_reused() {
    let odd_framing = Device::always(Reply::raw("HTTP/1.1 200 OK\r\nContent-Length: +2\r\n\r\n42"));
    let (core, odd_header) =
        (Core::start(), Device::always(Reply::with_head("HTTP/1.1 200 OK\r\nhi", "42")));
    let mut hsp = Site::new(&core, [&odd_framing, &odd_header]).start();
    odd_framing.wait_for_polls(4);
    odd_header.wait_for_polls(4);
    hsp.stop();

    assert_eq!((odd_framing.connections(), odd_header.connections()), (odd_framing.polls(), 1));
    assert!(!odd_framing.had_two_connections_at_once());
}

/// Verifies: FR-19
#[test]
fn a_connection_that_would_be_idle_for_too_long_is_closed_at_once() {
    let core = Core::start();
    // A reload tries a failing endpoint at once, wherever its first tick is.
    let device = Device::scripted(|visit| match visit.number {
        0 => Reply::status("503 Booting"),
        _ => Reply::ok("ready"),
    });
    let hsp = Site::new(&core, [&device]).with("http_polling.retry_delay_seconds", 600).start();
    hsp.wait_for_state(&device.url(), "retrying");

    hsp.reload(|site| site.with("http_polling.interval_seconds", 3600));

    hsp.wait_for_state(&device.url(), "ok");
    wait_until("the close", || !device.is_connected());
}
