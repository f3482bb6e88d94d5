//! `hsp sink`, the stand-in Core.

use std::fs;
use std::net::{SocketAddr, TcpListener};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::*;

fn start_sink(site: &Site, options: &[&str]) -> (Process, SocketAddr) {
    let address = unused_address();
    let listen = address.to_string();
    let sink =
        Process::spawn(site.bare_command(&[&["sink", "--listen", &listen], options].concat()));
    sink.wait_for_line(&[&listen]);
    (sink, address)
}

fn message() -> Value {
    json!({
        "plugin_name": "HTTP sender plugin",
        "timestamp": "2027-01-02T10:15:30.123Z",
        "source_endpoint": "http://device-7/../../diag",
        "data_size": 5,
        "payload": "AP8NCkE=",
    })
}

fn send(address: SocketAddr, data: Value) -> i32 {
    wire::transfer(address, &[data.to_string().as_bytes()]).unwrap()[0]
}

/// Verifies: FR-25, FR-28
#[test]
fn the_sink_acknowledges_hsp_and_prints_a_line_a_sample() {
    let device = Device::counting_padded(777);
    let site = Site::new(&Core::away(), [&device]);
    let (mut sink, address) = start_sink(&site, &[]);

    let mut hsp = site.with_core_at(address).start();
    hsp.wait_for_count("samples.delivered", 3);
    hsp.stop();

    let printed = sink.end_with(Signal::TERM).expect(0);
    let samples = printed.lines().filter(|line| says(line, &[&device.url(), "777"]));
    assert_eq!(samples.count(), device.polls());
}

#[test]
fn json_prints_nothing_but_the_messages() {
    let site = Site::deserted();
    let (mut sink, address) = start_sink(&site, &["--json"]);

    assert_eq!(send(address, json!([message(), message()])), 0);

    let stdout = sink.end_with(Signal::INT).stdout;
    let printed = stdout.lines().map(|line| line.parse::<Value>().unwrap());
    assert_eq!(Vec::from_iter(printed), [message(), message()]);
}

#[test]
fn out_keeps_each_decoded_body_in_a_file_of_its_own_inside_the_directory() {
    let site = Site::deserted();
    let (_sink, address) = start_sink(&site, &["--out", "bodies"]);

    assert_eq!(send(address, json!([message(), message()])), 0);

    let files = site.path("cwd/bodies").read_dir().unwrap();
    let bodies = Vec::from_iter(files.map(|file| fs::read(file.unwrap().path()).unwrap()));
    assert_eq!(bodies, [b"\x00\xff\r\nA"; 2]);
}

/// Verifies: FR-24, Norm-3
#[test]
fn a_malformed_request_is_refused_with_its_fault() {
    let site = Site::deserted();
    let (sink, address) = start_sink(&site, &[]);
    let damaged = |key: &str, value: Value| {
        let mut message = message();
        message[key] = value;
        json!([message])
    };

    for (data, fault) in [
        (json!("text"), "JSON"),
        (json!([]), "empty"),
        (damaged("plugin_name", json!("other")), "plugin_name"),
        (damaged("timestamp", json!("noon")), "timestamp"),
        (damaged("data_size", json!(6)), "data_size"),
        (damaged("payload", json!("@@")), "Base64"),
        (damaged("colour", json!("blue")), "colour"),
    ] {
        assert_ne!(send(address, data), 0, "{fault}");
        sink.wait_for_line(&["refused", fault]);
    }
    assert_eq!(send(address, json!([message()])), 0);
}

#[test]
fn a_sink_that_cannot_listen_or_save_says_so_and_exits_with_1() {
    let (site, taken) = (Site::deserted(), unused_address().to_string());
    let _squatter = TcpListener::bind(&taken).unwrap();
    let free = unused_address().to_string();
    site.write("cwd/file", "");

    for arguments in
        [&["sink", "--listen", &taken][..], &["sink", "--listen", &free, "--out", "file/bodies"]]
    {
        let printed = Process::spawn(site.bare_command(arguments)).outcome().expect(1);
        assert_says(&printed, &[arguments[arguments.len() - 1]]);
    }
}

/// Verifies: US-2
#[test]
fn a_sink_that_can_no_longer_save_acknowledges_nothing_and_ends() {
    let site = Site::deserted();
    let (mut sink, address) = start_sink(&site, &["--out", "bodies"]);
    fs::remove_dir(site.path("cwd/bodies")).unwrap();

    let codes = wire::transfer(address, &[json!([message()]).to_string().as_bytes()]);

    assert!(!codes.unwrap_or_default().contains(&0));
    assert_says(&sink.outcome().expect(1), &["cannot save", "--out"]);
}
