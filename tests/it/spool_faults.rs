//! The spool with damaged files, no room, or a directory that it cannot have.

use std::fs;

use rustix::process::{Resource, Signal};

use crate::support::*;

const SAMPLES: usize = 9;

fn bodies() -> Vec<Vec<u8>> {
    Vec::from_iter((0..SAMPLES).map(|number| padded(number, 300)))
}

/// Verifies: US-2, Norm-3
#[test]
fn damage_costs_only_the_records_that_it_hit() {
    type Damage = fn(&mut Vec<u8>);
    fn middle(file: &[u8]) -> usize {
        file.len() / 2
    }
    let cases: [(&str, (Damage, &[usize])); 6] = [
        ("a flipped bit in the version", (|file| flip(file, |_| 8), &[])),
        ("a torn tail", (|file| file.truncate(file.len() - 10), &[8])),
        ("zeros after the end", (|file| file.extend([0; 4096]), &[])),
        ("a flipped bit", (|file| flip(file, middle), &[4])),
        ("a flipped bit in the first record's header", (|file| flip(file, |_| 17), &[0])),
        (
            "a hole across two records",
            (|file| (middle(file)..file.len() * 11 / 18).for_each(|at| file[at] = 0), &[4, 5]),
        ),
    ];
    fn flip(file: &mut [u8], place: fn(&[u8]) -> usize) {
        file[place(file)] ^= 4;
    }
    for_each_case(cases, |(damage, lost)| {
        let core = Core::start();
        let (site, url) = spool_left_by_a_crash(&core, &bodies());
        let [path] = &site.spool_files()[..] else {
            panic!("expected one file: {:?}", site.spool_files());
        };
        let mut file = fs::read(path).unwrap();
        damage(&mut file);
        fs::write(path, file).unwrap();

        let hsp = site.start();

        let expected = Vec::from_iter((0..SAMPLES).filter(|number| !lost.contains(number)));
        let messages = core.wait_for_messages(&url, expected.len());
        assert_eq!(Vec::from_iter(messages.iter().map(wire::Message::number)), expected);
        hsp.wait_for_count("samples.delivered", expected.len());
        let health = hsp.wait_for_count("samples.dropped", lost.len());
        assert_eq!(
            [health.count("samples.restored"), health.count("samples.pending")],
            [SAMPLES, 0]
        );
        if !lost.is_empty() {
            hsp.wait_for_log(&[
                "WARN",
                &format!("has lost {} sample", lost.len()),
                "damaged bytes",
            ]);
        }
        wait_until("the spool to be deleted", || site.spool_files().is_empty());
    });
}

/// Verifies: Norm-3, NFR-8
#[test]
fn a_file_that_cannot_be_read_is_left_untouched_and_degrades_health() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let (name, content) = ("hsp-spool/0000000000000007.spool", "HSPSPOOL and a later format");
    fs::create_dir(site.path("hsp-spool")).unwrap();
    site.write(name, content);

    let mut hsp = site.start();
    core.wait_for_fresh_sample(&device);

    assert_eq!(hsp.wait_for_reason(&["unreadable file"]).count("spool.unreadable_files"), 1);
    hsp.stop();
    hsp.wait_for_log(&["WARN", "0000000000000007.spool", "version is unknown"]);
    assert_eq!(fs::read_to_string(site.path(name)).unwrap(), content);
    assert_nothing_lost(&device, &core);
}

/// Verifies: Arch-5, Norm-3
#[test]
fn a_file_that_is_missing_is_counted_in_samples_and_delivery_goes_on() {
    let core = Core::start();
    let (site, _) = spool_left_by_a_crash(&core, &bodies());
    let device = Device::counting();
    fs::remove_file(site.spool_files().remove(0)).unwrap();

    let hsp = site.with_endpoint(device.url()).start();

    core.wait_for_fresh_sample(&device);
    hsp.wait_for_log(&["WARN", "has lost 9 samples", "missing"]);
    assert_eq!(hsp.count("samples.dropped"), SAMPLES);
}

/// An outage in which the spool takes no more: memory fills, polls are held, and nothing is lost.
#[track_caller]
fn assert_backpressure_takes_over(mut hsp: Hsp, device: &Device, core: &Core, cause: &str) {
    hsp.wait_for_log(&["spool", cause]);
    hsp.wait_for_growth("polls_skipped.backpressure", 5);
    assert!(hsp.site.spool_bytes() <= 1 << 20);

    hsp.process.limit(Resource::Fsize, None);
    core.come_up();
    core.wait_for_fresh_sample(device);
    assert_eq!(hsp.count("samples.dropped"), 0);
    hsp.stop();
    assert_nothing_lost(device, core);
}

fn spooling(core: &Core, device: &Device) -> Site {
    Site::new(core, [device]).with("buffer.max_messages", 5)
}

/// Verifies: US-2, ADR-9
#[test]
fn at_max_bytes_the_spool_takes_no_more() {
    let (core, device) = (Core::start(), Device::counting_padded(700_000));
    let site = spooling(&core, &device).with("spool.max_bytes", 1 << 20);

    let hsp = site.start_then_lose(&core);

    assert_backpressure_takes_over(hsp, &device, &core, "spool.max_bytes");
}

/// Verifies: US-2, Arch-5, Norm-3
#[test]
fn on_a_full_disk_the_spool_takes_no_more() {
    let (core, device) = (Core::start(), Device::counting_padded(700_000));
    let site = spooling(&core, &device);
    let hsp = site.start_by(site.command_after("trap '' XFSZ"));

    // No file can hold a whole record, so every write stops halfway.
    hsp.process.limit(Resource::Fsize, Some(50_000));
    core.go_away();

    assert_backpressure_takes_over(hsp, &device, &core, "too large");
}

/// Verifies: ADR-7, Norm-3
#[test]
fn a_stop_that_cannot_write_the_spool_exits_with_2() {
    let (core, gate) = (Core::start(), Gate::default());
    let device = Device::serving_only(3, &gate);
    let mut hsp = Site::new(&core, [&device]).with("spool.mode", "on_stop").start_then_lose(&core);
    gate.open();
    hsp.wait_for_count("samples.pending", 3);
    fs::remove_dir_all(hsp.site.path("hsp-spool")).unwrap();
    hsp.site.write("hsp-spool", "a file in the way");

    hsp.process.end_with(Signal::TERM).expect(2);

    hsp.wait_for_log(&["ERROR", " 3 ", "lost"]);
}

/// Verifies: FR-12, FR-13
#[test]
fn a_directory_that_cannot_be_used_ends_the_start_unless_nothing_is_spooled() {
    // Not even root can make a directory inside a file.
    let site = Site::deserted().with("spool.directory", "hsp.json/spool");

    let printed = site.run(&[]).expect(1);
    assert_says(&printed, &["spool.directory", "spool.mode", "not a directory"]);

    site.with("spool.mode", "never").launch().stop();
}

/// Verifies: FR-12, Norm-3
#[test]
fn a_second_hsp_cannot_have_the_same_spool() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = Site::new(&core, [&device]).start();

    let printed = hsp.site.second().run(&[]).expect(1);

    assert_says(&printed, &["spool.directory", "spool.mode", "another"]);
    core.wait_for_fresh_sample(&device);
    assert_eq!(core.streams(), 1);
}

/// Verifies: US-2, Arch-5
#[test]
fn a_shortage_of_open_files_puts_the_replay_off_and_costs_no_record() {
    let core = Core::start();
    // More than memory holds, so that the replay pauses.
    let bodies = Vec::from_iter((0..24).map(|number| padded(number, 1_000_000)));
    let (site, url) = spool_left_by_a_crash(&core, &bodies);
    core.behave(Behaviour::StopReading);
    let hsp = site.start();

    hsp.process.limit(Resource::Nofile, Some(3));
    core.behave(Behaviour::Accept);
    hsp.wait_for_log(&["WARN", "the spool", "too many open files"]);
    hsp.process.limit(Resource::Nofile, None);

    core.wait_for_messages(&url, bodies.len());
    assert_lacks(&hsp.site.log(), "has lost");
}

/// Verifies: US-2, Norm-3
#[test]
fn a_disk_that_takes_a_new_files_header_and_no_record_keeps_the_order() {
    let (core, device) = (Core::start(), Device::counting_padded(700_000));
    let site = spooling(&core, &device).with("http_polling.interval_seconds", 0.1);
    let mut hsp = site.start_then_lose(&core);
    wait_until("a full file", || site.spool_bytes() > 4 << 20);
    hsp.process.limit(Resource::Fsize, Some(100_000));
    hsp.wait_for_growth("polls_skipped.backpressure", 1);

    core.come_up();
    core.wait_for_fresh_sample(&device);

    hsp.process.limit(Resource::Fsize, None);
    hsp.stop();
    assert_nothing_lost(&device, &core);
}
