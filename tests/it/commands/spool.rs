//! `hsp spool`, and the samples that the Core refuses.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde_json::Value;

use crate::support::*;

fn list(site: &Site, code: i32) -> Value {
    site.run(&["spool", "list", "--json"]).expect(code).parse().unwrap()
}

fn exported_numbers(site: &Site, options: &[&str]) -> Vec<usize> {
    let lines = site.run(&[&["spool", "export"], options].concat()).expect(0);
    lines.lines().map(|line| wire::Message::parse(line).number()).collect()
}

/// Each file's name, content and time of change.
fn files_in(directory: &Path) -> Vec<(PathBuf, Vec<u8>, SystemTime)> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let file = |path: PathBuf| {
        (path.clone(), fs::read(&path).unwrap(), path.metadata().unwrap().modified().unwrap())
    };
    let mut files = Vec::from_iter(paths.map(file));
    files.sort();
    files
}

/// A running HSP whose Core refuses the sample number 3, and takes the others.
fn with_one_set_aside(core: &Core, device: &Device) -> Hsp {
    core.behave(Behaviour::RefuseSample(3));
    let hsp = Site::new(core, [device]).with("grpc.reconnect_delay_seconds", 5).start();
    hsp.wait_for_count("spool.set_aside", 1);
    wait_until("its file", || !spool_files_in(&hsp.site.path("hsp-spool/set-aside")).is_empty());
    hsp
}

/// Verifies: US-2
#[test]
fn a_copied_spool_is_listed_and_exported_without_a_change_and_can_be_delivered_elsewhere() {
    let core = Core::start();
    let bodies = Vec::from_iter((0..4).map(|number| padded(number, 300)));
    let (server, url) = spool_left_by_a_crash(&core, &bodies);
    let site = Site::new(&core, []).with_absent_devices(1);
    let copy = site.path("copy");
    fs::rename(server.path("hsp-spool"), &copy).unwrap();
    let before = files_in(&copy);
    let run = |arguments: &[&str]| {
        let arguments = [&["spool", "--dir", copy.to_str().unwrap()], arguments].concat();
        Process::spawn(site.bare_command(&arguments)).outcome().expect(0)
    };

    assert_says(&run(&["list"]), &["4 in", "Oldest", "none", "0 samples"]);
    let lines = run(&["export"]);
    assert_says(&run(&["export", "--out", "bodies"]), &["Saved 4 samples"]);
    assert_says(&(run(&["retry"]) + &run(&["drop"])), &["No sample is set aside"]);

    assert_eq!(files_in(&copy), before);
    assert!(files_in(&site.path("cwd/bodies")).iter().map(|file| &file.1).eq(&bodies));
    let _hsp = site.with("spool.directory", "copy").start();
    let messages = core.wait_for_messages(&url, bodies.len());
    assert!(messages.iter().map(|message| &message.text).eq(lines.lines()));
}

/// Verifies: Norm-3
#[test]
fn damage_is_listed_and_the_rest_is_exported_with_exit_code_1() {
    let bodies = Vec::from_iter((0..3).map(|number| padded(number, 300)));
    let (site, _) = spool_left_by_a_crash(&Core::start(), &bodies);
    let path = site.spool_files().remove(0);
    let mut file = fs::read(&path).unwrap();
    file[100] ^= 1;
    fs::write(&path, file).unwrap();

    let (listed, exported) = (list(&site, 1), site.run(&["spool", "export"]));

    assert_eq!([&listed["samples"], &listed["lost_samples"]], [2, 1]);
    assert_says(&site.run(&["spool", "list"]).expect(1), &["1 sample lost", "damaged bytes"]);
    assert_says(&exported.expect(1), &["has lost 1 sample"]);
    assert_eq!(exported.stdout.lines().count(), 2);
}

#[test]
fn a_directory_that_does_not_exist_is_no_empty_spool() {
    let printed = Site::deserted().run(&["spool", "list", "--dir", "typo"]).expect(1);

    assert_says(&printed, &["typo", "no such file", "--dir"]);
}

/// Verifies: US-2, NFR-8, Norm-3
#[test]
fn a_refused_sample_is_set_aside_and_listed_and_a_retry_delivers_it() {
    let (core, device) = (Core::start(), Device::counting());
    let mut hsp = with_one_set_aside(&core, &device);
    core.wait_for_fresh_sample(&device);

    hsp.wait_for_reason(&["refuses 1 sample", "hsp spool list"]);
    hsp.wait_for_log(&["WARN", "Set aside", &device.url(), "13"]);
    let listed = &list(&hsp.site, 0)["set_aside"][0];
    assert_eq!(listed["url"], device.url());
    assert_says(listed["cause"].as_str().unwrap(), &["13"]);
    assert_says(&hsp.site.run(&["spool", "list"]).expect(0), &[&device.url(), "13"]);
    assert_says(&hsp.site.run(&["status"]).expect(1), &["set aside"]);
    assert_eq!(exported_numbers(&hsp.site, &["--set-aside"]), [3]);

    core.behave(Behaviour::Accept);
    assert_says(&hsp.site.run(&["spool", "retry"]).expect(0), &["1 sample"]);
    hsp.wait_for_status("running");
    hsp.stop();

    let mut numbers = core.numbers_from(&device);
    numbers.sort_unstable();
    assert_eq!((numbers, core.streams()), (Vec::from_iter(0..device.polls()), 1));
    assert_eq!(exported_numbers(&hsp.site, &[]), [0; 0]);
}

/// Verifies: US-3
#[test]
fn a_drop_deletes_what_is_set_aside_and_is_counted() {
    let (core, device) = (Core::start(), Device::counting());
    let hsp = with_one_set_aside(&core, &device);

    assert_says(&hsp.site.run(&["spool", "drop"]).expect(0), &["Deleted 1 sample"]);

    assert_eq!(hsp.wait_for_count("samples.dropped", 1).count("spool.set_aside"), 0);
    hsp.wait_for_log(&["WARN", "hsp spool drop", "1 sample"]);
    assert_eq!(exported_numbers(&hsp.site, &["--set-aside"]), [0; 0]);
}
