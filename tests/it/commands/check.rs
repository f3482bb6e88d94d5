//! `hsp check`.

use crate::support::*;

/// Verifies: FR-11
#[test]
fn check_describes_the_fleet_and_touches_nothing() {
    let core = Core::start();
    let devices = [(); 2].map(|()| Device::counting());
    let site = Site::new(&core, &devices)
        .with_endpoint(devices[0].url() + "/more")
        .with("http_polling.interval_seconds", 0.5)
        .with("spool.max_bytes", 700_000);

    let printed = site.run(&["check"]).expect(0);
    let on_stop = site.clone().with("spool.mode", "on_stop").run(&["check"]).expect(0);

    // 6 samples per second reach the buffer's threshold of 240 in 40 s. The spool takes 124 more.
    assert_says(&on_stop, &["no gap for 40 s"]);
    assert_says(&printed, &["3 endpoints", "2 devices", "6 polls", "no gap for 60.6 s", "memory"]);
    assert_lacks(&printed, "warning");
    for place in [site.log_path(), site.path("hsp-spool")] {
        assert_says(&printed, &[place.to_str().unwrap()]);
        assert!(!place.exists());
    }
    assert_eq!((core.streams(), devices[0].connections()), (0, 0));
}

/// Verifies: NFR-2, ADR-8, ADR-9
#[test]
fn check_tells_what_a_setting_will_do() {
    type Change = fn(Site) -> Site;
    let cases: [(&str, (Change, &[&str])); 5] = [
        ("memory", (|site| site.with("buffer.max_messages", 10_000), &["warning", "4096"])),
        (
            "rate limit",
            (
                |site| site.with("http_polling.rate_limiting.requests_per_second", 1),
                &["warning", "requests_per_second", "interval_seconds", "retry_delay_seconds"],
            ),
        ),
        ("no backpressure", (|site| site.with("backpressure.enabled", false), &["discard"])),
        ("no spool", (|site| site.with("spool.mode", "never"), &["never"])),
        ("outage spool", (|site| site.with("spool.mode", "on_outage"), &["on_outage"])),
    ];
    for_each_case(cases, |(change, words)| {
        assert_says(&change(Site::deserted()).run(&["check"]).expect(0), words);
    });
}

/// Verifies: FR-11, FR-12
#[test]
fn every_command_that_reads_the_configuration_refuses_a_bad_one() {
    let site = Site::deserted().with("buffer.max_messages", 0).with("grpc.receiver", 99);

    for (command, code) in [("check", 1), ("probe", 1), ("reload", 1), ("status", 3)] {
        let printed = site.run(&[command]).expect(code);
        assert_says(&printed, &["buffer.max_messages", "grpc.receiver", "receiver_id"]);
    }
}

/// Verifies: FR-11
#[test]
fn check_shows_how_a_table_was_read() {
    let site = Site::deserted()
        .with("http_polling.endpoints", serde_json::json!([]))
        .with("http_polling.endpoints_file", "plant.csv");
    let table =
        "Name;URL;Group;Owner;Enabled;keep_alive\nPump;http://a/x;G;me;no;no\n;http://b/x;G;;no;";
    site.write("plant.csv", table);

    let (short, all) = (site.run(&["check"]).expect(0), site.run(&["check", "--all"]).expect(0));

    assert_says(
        &short,
        &["2 endpoints (2 paused)", "G: 2", " 0 polls", "ignored columns: \"Owner\""],
    );
    assert_lacks(&short, "http://b/x");
    assert_says(&all, &["Pump (G, http://a/x): every 0.05 s, timeout 30 s, no keep-alive, paused"]);
    assert_says(&all, &["http://b/x (G): every"]);
}

/// Verifies: NFR-2
#[test]
fn check_and_the_start_warn_of_a_worst_case_over_the_limit_on_memory() {
    for (messages, is_over) in [(300, false), (2000, true)] {
        let site = Site::deserted().with("buffer.max_messages", messages);
        let mut check = site.command_after("ulimit -d 1000000");
        check.arg("check");

        let printed = Process::spawn(check).outcome().expect(0);
        let mut hsp = Hsp::watch(&site, Process::spawn(site.command_after("ulimit -d 1000000")));
        hsp.stop();

        for text in [printed, site.log()] {
            let warning = line_with(&text, &["warn", "976.6 MiB", "ulimit -d", "max_messages"]);
            assert_eq!(warning.is_some(), is_over, "{text}");
        }
    }
}

#[test]
fn check_shows_each_groups_size_and_its_own_interval() {
    let url = url_at(unused_address());
    let in_group = |group| serde_json::json!({ "url": format!("{url}/{group}"), "group": group });
    let site = Site::deserted().with_endpoint(in_group("a")).with_endpoint(in_group("b"));

    let printed = site.with("http_polling.groups.b.interval_seconds", 10).run(&["check"]).expect(0);

    assert_says(&printed, &["a: 1, b: 1 (every 10 s)"]);
}
