//! `hsp check`.

use crate::support::*;

/// Verifies: FR-11
#[test]
fn check_describes_the_fleet_and_touches_nothing() {
    let core = Core::start();
    let devices = [(); 2].map(|()| Device::counting());
    let site = Site::new(&core, &devices)
        .with_endpoint(devices[0].url() + "/more")
        .with("http_polling.interval_seconds", 0.5);

    let printed = site.run(&["check"]).expect(0);

    // 6 samples a second reach the ring's threshold of 240 in 40 s.
    assert_says(&printed, &["3 endpoints", "2 devices", "6 polls", "40 s", "memory"]);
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

    for command in ["check", "probe", "status"] {
        let printed = site.run(&[command]).expect(1);
        assert_says(&printed, &["buffer.max_messages", "grpc.receiver", "receiver_id"]);
    }
}
