//! Where the configuration is found, and the forms in which people save it.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::*;

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes))
}

type Editor = fn(&str) -> Vec<u8>;

const EDITORS: [(&str, Editor); 4] = [
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("UTF-16LE", |text| utf16(text, u16::to_le_bytes)),
    ("UTF-16BE", |text| utf16(text, u16::to_be_bytes)),
];

/// Verifies: FR-9, FR-10
#[test]
fn the_named_file_comes_first_then_the_one_beside_the_executable_then_the_working_directory() {
    let places = ["named", "beside", "working"];
    for_each_case(places.into_iter().zip(0..), |first: usize| {
        let core = Core::start();
        let devices = places.map(|_| Device::counting());
        let site = Site::new(&core, []);
        // A link, on the executable's own file system: a copy would be large.
        let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::hard_link(EXECUTABLE, home.path().join("hsp")).unwrap();
        let files =
            [site.path("named.json"), home.path().join("hsp.json"), site.path("cwd/hsp.json")];
        for (file, device) in files.iter().zip(&devices).skip(first) {
            let config = site.clone().with_endpoint(device.url()).config_text();
            fs::write(file, config).unwrap();
        }
        let mut command = site.program(home.path().join("hsp"));
        if first == 0 {
            command.arg("--config").arg(&files[0]);
        }

        let hsp = site.start_by(command);

        core.wait_for_messages(&devices[first].url(), 1);
        assert_eq!(hsp.endpoints().len(), 1);
        hsp.wait_for_log(&[files[first].to_str().unwrap()]);
    });
}

/// Verifies: FR-10, FR-12
#[test]
fn without_a_configuration_the_start_says_where_it_looked() {
    let site = Site::deserted();
    let beside = Path::new(EXECUTABLE).with_file_name("hsp.json");
    let searched = Process::spawn(site.bare_command(&[])).outcome().expect(1);
    assert_says(&searched, &[beside.to_str().unwrap(), "--config"]);

    let named = site.bare_command(&["--config", "absent.json"]);
    let printed = Process::spawn(named).outcome().expect(1);
    assert_says(&printed, &["absent.json", "no such file"]);
}

/// Verifies: FR-9
#[test]
fn a_configuration_loads_however_an_editor_saved_it() {
    let liberties: [(&str, Editor); 2] = [
        ("comments", |text| {
            let noted = text.replacen('{', "{ /* \"line\": 4, */", 1);
            format!("// Halle Süd\n{}", noted.replace(",\n", ", // why\n")).into()
        }),
        ("trailing commas", |text| {
            let in_list = text.replace("/diag\"", "/diag\",");
            in_list.replace("\n  }", ",\n  }").into()
        }),
    ];
    for_each_case(EDITORS.into_iter().chain(liberties), |edit| {
        let (core, device) = (Core::start(), Device::counting());
        let site = Site::new(&core, [&device]);
        site.write("hsp.json", edit(&site.config_text()));

        let _hsp = site.start_by(site.command_as_saved(&[]));

        core.wait_for_messages(&device.url(), 1);
    });
}

/// Verifies: FR-9, FR-14
#[test]
fn an_endpoints_file_adds_a_url_a_line_however_an_editor_saved_it() {
    for_each_case(EDITORS, |edit| {
        let core = Core::start();
        let devices = [(); 3].map(|()| Device::counting());
        let [_, second, third] = devices.each_ref().map(Device::url);
        let site = Site::new(&core, &devices[..1]).with("http_polling.endpoints_file", "fleet.txt");
        let list = format!("{second}\n\n# Halle Süd\n  # http://retired/\n \t{third}  ");
        site.write("fleet.txt", edit(&list));

        let hsp = site.start();

        assert_eq!(hsp.endpoints().len(), 3);
        for device in &devices {
            core.wait_for_messages(&device.url(), 1);
        }
    });
}

/// Verifies: FR-24
#[test]
fn a_url_is_trimmed_and_otherwise_reported_as_it_was_written() {
    let (core, device) = (Core::start(), Device::counting());
    let url = format!("HTTP://{}/Diag?unit=A%20b", device.address());

    let _hsp = Site::new(&core, []).with_endpoint(format!("  {url} ")).start();

    core.wait_for_messages(&url, 1);
    assert_eq!(device.visits()[0].path(), "/Diag?unit=A%20b");
}

/// Verifies: ADR-2, ADR-5, ADR-8, ADR-9
#[test]
fn the_settings_of_the_decision_record_load_and_idle_keys_are_pointed_out() {
    let limit = json!({ "enabled": true, "requests_per_second": 1.0, "per_endpoint": true });
    let backpressure =
        json!({ "enabled": true, "buffer_threshold_percent": 80, "check_interval_ms": 100 });
    let site = Site::deserted()
        .with("buffer", json!({ "max_messages": 300, "configurable": true }))
        .with("http_polling.backoff_strategy", "exponential")
        .with("http_polling.adapter", "ExponentialBackoffAdapter")
        .with("http_polling.rate_limiting", limit)
        .with("backpressure", backpressure);

    let printed = site.run(&["check"]).expect(0);

    for key in ["buffer.configurable", "http_polling.adapter", "backpressure.check_interval_ms"] {
        assert_says(line_with(&printed, &[key]).expect(key), &["no effect"]);
    }
}

/// Verifies: FR-9
#[test]
fn the_shipped_configuration_loads_and_names_only_loopback() {
    let shipped = include_str!("../../hsp.json");
    let site = Site::deserted();
    site.write("hsp.json", shipped);

    let mut check = Process::spawn(site.command_as_saved(&["check"]));

    assert_lacks(&check.outcome().expect(0), "warning");
    let urls = Vec::from_iter(shipped.split("\"http://").skip(1));
    assert!(!urls.is_empty());
    assert!(urls.iter().all(|url| url.starts_with("127.")), "{urls:?}");
}

/// Verifies: FR-9
#[test]
fn null_leaves_an_optional_setting_at_its_default() {
    let optional = [
        "http_polling.endpoints_file",
        "http_polling.workers",
        "spool.directory",
        "logging.directory",
    ];
    let nulls = |site: Site, path| site.with(path, Value::Null);
    let site = optional.into_iter().fold(Site::deserted(), nulls);

    let printed = site.run(&["check"]).expect(0);

    let places = [site.log_path(), site.path("hsp-spool")];
    assert_says(&printed, &places.each_ref().map(|p| p.to_str().unwrap()));
}
