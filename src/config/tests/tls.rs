//! `tls`, `https://` and IPv6 zones.

use serde_json::{Value, json};

use super::{problems, urls, with_file};
use crate::config::{Config, Endpoint, Trust};
use crate::testing::{config, scratch_directory, try_config};

const PIN: &str = "00ff00ff00ff00ff00ff00ff00ff00ff00ff00ff00ff00ff00ff00ff00ff00ab";

fn certificate() -> rcgen::Certificate {
    rcgen::generate_simple_self_signed(["device".to_owned()]).unwrap().cert
}

fn trust_of(endpoint: &Endpoint) -> String {
    match &endpoint.tls.trust {
        _ if !endpoint.tls.verify => "any".into(),
        Trust::Host(_) => "host".into(),
        Trust::CaFile(file) => format!("{} in the file", file.roots.len()),
        Trust::Pinned(pin) => pin.to_string(),
    }
}

fn with_ca_file(content: impl AsRef<[u8]>) -> Result<Config, String> {
    let directory = scratch_directory();
    std::fs::write(directory.path().join("ca.pem"), content).unwrap();
    let text =
        json!({ "http_polling": { "endpoints": ["https://a"], "tls": { "ca_file": "ca.pem" } } });
    Config::parse(&text.to_string(), &directory.path().join("hsp.json"))
        .map_err(|refusal| refusal.problems.join("\n"))
}

/// Verifies: FR-9, ADR-1
#[test]
fn the_most_specific_tls_setting_applies() {
    let directory = scratch_directory();
    let file = directory.path().join("ca.pem");
    std::fs::write(&file, certificate().pem()).unwrap();
    let (ca, pin) = (json!({ "ca_file": file }), json!({ "sha256": PIN }));
    let (off, on, unset) = (json!({ "verify": false }), json!({ "verify": true }), json!({}));

    for ([common, group, own], expected) in [
        ([&unset, &unset, &unset], "host"),
        ([&ca, &unset, &unset], "1 in the file"),
        ([&ca, &pin, &on], PIN),
        ([&pin, &unset, &ca], "1 in the file"),
        ([&off, &unset, &pin], PIN),
        ([&off, &ca, &unset], "1 in the file"),
        ([&ca, &off, &on], "1 in the file"),
        ([&pin, &off, &unset], "any"),
    ] {
        let config = config(json!({
            "http_polling.tls": common,
            "http_polling.groups": { "g": { "tls": group } },
            "http_polling.endpoints": [{ "url": "https://a", "group": "g", "tls": own }],
        }));

        assert_eq!(trust_of(&config.polling.endpoints[0]), expected, "{common} {group} {own}");
        let warns = config.warnings.iter().any(|warning| warning.contains("tls.verify is false"));
        assert_eq!(warns, expected == "any");
    }
}

/// Verifies: FR-11
#[test]
fn a_fingerprint_is_hex_in_any_case_with_or_without_colons() {
    let pairs = Vec::from_iter(PIN.as_bytes().chunks(2).map(|pair| str::from_utf8(pair).unwrap()));
    for written in [PIN.to_uppercase(), pairs.join(":"), pairs.join(" ")] {
        let config = config(json!({ "http_polling.tls.sha256": written }));
        assert_eq!(trust_of(&config.polling.common), PIN);
        assert!(config.warnings[0].contains("no effect on a URL that starts with http://"));
    }
    for bad in [
        json!(&PIN[2..]),
        json!(format!("{PIN}00")),
        json!(PIN.replace('a', "g")),
        json!(""),
        json!(7),
    ] {
        assert!(problems(json!({ "http_polling.tls.sha256": bad })).contains("64 hex digits"));
    }
}

/// Verifies: FR-11
#[test]
fn settings_that_contradict_each_other_are_refused() {
    for tls in
        [json!({ "sha256": PIN, "verify": false }), json!({ "sha256": PIN, "ca_file": "ca.pem" })]
    {
        assert!(
            problems(json!({ "http_polling.tls": tls }))
                .contains("http_polling.tls: allowed: one of")
        );
    }
}

/// Verifies: FR-11
#[test]
fn a_ca_file_is_pem_as_any_editor_saves_it() {
    let pem = format!("Plant CA\n{}\n{}", certificate().pem(), certificate().pem());
    let windows = format!(
        "\u{feff}{}",
        pem.trim_start_matches("Plant CA\n").trim_end().replace('\n', "\r\n")
    );
    let utf16 = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    for content in [pem.as_bytes(), windows.as_bytes(), &utf16] {
        assert_eq!(trust_of(&with_ca_file(content).unwrap().polling.endpoints[0]), "2 in the file");
    }

    let not_a_certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (content, problem) in [
        (certificate().der().to_vec(), "no certificate in PEM form"),
        (Vec::new(), "no certificate in PEM form"),
        (pem.as_bytes()[..pem.len() - 60].to_vec(), "damaged"),
        (not_a_certificate.into(), "damaged"),
    ] {
        let found = with_ca_file(content).unwrap_err();
        assert!(
            found.starts_with("http_polling.tls.ca_file: ") && found.contains(problem),
            "{found}"
        );
    }
    assert!(
        problems(json!({ "http_polling.tls.ca_file": "/none.pem" }))
            .contains("cannot read /none.pem")
    );
}

/// Verifies: FR-13
#[test]
fn a_changed_ca_file_is_a_changed_setting() {
    let pem = certificate().pem();
    let [first, same, other] =
        [&pem, &pem, &certificate().pem()].map(|pem| with_ca_file(pem).unwrap());

    assert!(first.polling.endpoints == same.polling.endpoints && first.hash == same.hash);
    assert!(first.polling.endpoints != other.polling.endpoints && first.hash != other.hash);
}

/// Verifies: FR-9
#[test]
fn a_row_with_a_fingerprint_is_pinned() {
    let settings = json!({ "http_polling.path": "/d", "http_polling.tls.verify": false });
    let config =
        with_file("a.csv", format!("host,sha256\n10.0.0.1,{PIN}\n10.0.0.2,\n"), settings.clone())
            .unwrap();

    assert_eq!(urls(&config), ["https://10.0.0.1/d", "http://10.0.0.2/d"]);
    assert_eq!(trust_of(&config.polling.endpoints[0]), PIN);
    let problem = with_file("a.csv", "host,sha256\n10.0.0.1,n/a\n", settings).unwrap_err();
    assert!(problem.contains("line 2") && problem.contains("64 hex digits"), "{problem}");
}

/// Verifies: FR-19
#[test]
fn https_has_its_own_port_and_a_zone_is_part_of_the_device_but_not_of_the_request() {
    for (url, device, authority) in [
        ("HTTPS://Cam/", "cam:443", "Cam"),
        ("http://[FE80::1%25eth0.7]:81/%25eth0.7", "[fe80::1%eth0.7]:81", "[FE80::1]:81"),
        ("https://[fe80::1%Lan]", "[fe80::1%Lan]:443", "[fe80::1]"),
        ("http://[fe80::1%252]/", "[fe80::1%2]:80", "[fe80::1]"),
        ("http://[fe80::1%25]/", "[fe80::1%25]:80", "[fe80::1]"),
    ] {
        let endpoint = Endpoint::new(url).unwrap();
        assert_eq!(endpoint.device.to_string(), device);
        assert_eq!(endpoint.uri.authority().unwrap(), authority);
        assert_eq!(endpoint.is_https(), device.ends_with(":443"));
    }
    let both: Value = json!({ "http_polling.endpoints": ["http://a:443/", "https://a/"] });
    assert_eq!(try_config(both).unwrap().polling.describe(), "2 endpoints on 1 device");
}

#[test]
fn a_fingerprint_for_plain_http_is_warned_of() {
    for (url, tls, warns) in [
        ("http://a", json!({ "sha256": PIN }), true),
        ("https://a", json!({ "sha256": PIN }), false),
        ("http://a", json!({}), false),
    ] {
        let config = config(json!({ "http_polling.endpoints": [url], "http_polling.tls": tls }));

        assert_eq!(config.warnings.concat().contains("tls.sha256 has no effect"), warns, "{url}");
    }
}
