//! HTTPS: which certificates are accepted, sessions, and the cause of each failure.

mod device;

use rustls::HandshakeKind;
use rustls::version::{TLS12, TLS13};
use serde_json::{Value, json};

use crate::support::*;
use device::{Authority, Ending, Identity, TlsDevice};

const KEPT: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n42";
const NO_LENGTH: &str = "HTTP/1.0 200 OK\r\n\r\n42";

fn site_for(core: &Core, url: &str, tls: Value) -> Site {
    Site::new(core, []).with_endpoint(json!({ "url": url, "tls": tls }))
}

#[track_caller]
fn assert_fails(site: &Site, url: &str, words: &[&str]) {
    let hsp = site.start();
    let entry = hsp.wait_for_state(url, "failed");
    assert_says(entry["last_error"].as_str().unwrap(), words);
    assert_eq!(hsp.count("samples.collected"), 0);
}

/// Verifies: FR-14, FR-19, ADR-1
#[test]
fn each_way_to_trust_a_device_delivers_on_one_connection() {
    for_each_case([("TLS 1.2", &TLS12), ("TLS 1.3", &TLS13)], |version| {
        let (core, host_ca, own_ca) = (Core::start(), Authority::new(), Authority::new());
        let (marked_as_ca, stale) =
            (Identity::self_signed(|it| it), own_ca.issue(|it| expire(rename(it))));
        let cases = [
            (json!({}), host_ca.issue(|it| it)),
            (json!({ "ca_file": "ca.pem" }), own_ca.issue(|it| it)),
            (json!({ "ca_file": "ca.pem" }), marked_as_ca.clone()),
            (json!({ "sha256": stale.fingerprint() }), stale.clone()),
            (json!({ "verify": false }), stale),
        ];
        let devices = cases
            .map(|(tls, identity)| (tls, TlsDevice::start(&identity, version, KEPT, Ending::Keep)));
        let endpoints =
            devices.iter().map(|(tls, device)| json!({ "url": device.url(), "tls": tls }));
        let site = endpoints.fold(Site::new(&core, []), Site::with_endpoint);
        site.write("host.pem", host_ca.pem());
        site.write("ca.pem", own_ca.pem() + &marked_as_ca.pem);
        let mut command = site.command(&[]);
        command.env("SSL_CERT_FILE", site.path("host.pem"));

        let hsp = site.start_by(command);

        for (_, device) in &devices {
            assert_eq!(core.wait_for_messages(&device.url(), 3)[2].payload, b"42");
            assert_eq!(device.handshakes(), [HandshakeKind::Full]);
        }
        assert_eq!(hsp.count("http_error_count"), 0);
        hsp.wait_for_log(&["WARN", "tls.verify", &devices[4].1.url()]);
    });
}

fn expire(mut certificate: rcgen::CertificateParams) -> rcgen::CertificateParams {
    certificate.not_after = rcgen::date_time_ymd(2020, 3, 4);
    certificate
}

fn rename(mut certificate: rcgen::CertificateParams) -> rcgen::CertificateParams {
    certificate.subject_alt_names = vec![rcgen::SanType::DnsName("other".try_into().unwrap())];
    certificate
}

/// Verifies: FR-17, ADR-1
#[test]
fn a_certificate_that_is_not_accepted_delivers_nothing_and_the_probe_shows_its_fingerprint() {
    let (ca, stranger) = (Authority::new(), Authority::new());
    let (good, file) = (ca.issue(|it| it), json!({ "ca_file": "ca.pem" }));
    let early = ca.issue(|mut it| {
        it.not_before = rcgen::date_time_ymd(2999, 1, 1);
        it
    });
    let expired_self_signed = Identity::self_signed(expire);
    let renamed_self_signed = Identity::self_signed(rename);
    let trusted = ca.pem() + &expired_self_signed.pem + &renamed_self_signed.pem;
    let pin = json!({ "sha256": good.fingerprint() });
    let cases: [(_, (_, _, &[&str])); 9] = [
        ("no trust", (json!({}), good.clone(), &["tls.ca_file", "tls.sha256"])),
        ("another CA", (file.clone(), stranger.issue(|it| it), &["trusted", "tls.ca_file"])),
        (
            "self-signed",
            (file.clone(), Identity::self_signed(|it| it), &["self-signed", "tls.sha256"]),
        ),
        ("wrong name", (file.clone(), ca.issue(rename), &["another name", "URL", "tls.sha256"])),
        ("expired", (file.clone(), ca.issue(expire), &["expired on 2020-03-04", "tls.sha256"])),
        ("early", (file.clone(), early, &["not valid before 2999", "clock"])),
        ("listed but expired", (file.clone(), expired_self_signed, &["expired"])),
        ("listed but renamed", (file, renamed_self_signed, &["another name"])),
        ("wrong pin", (pin, ca.issue(|it| it), &["does not match tls.sha256"])),
    ];
    for_each_case(cases, |(tls, identity, words)| {
        let (core, device) =
            (Core::start(), TlsDevice::start(&identity, &TLS13, KEPT, Ending::Keep));
        let site = site_for(&core, &device.url(), tls);
        site.write("ca.pem", &trusted);

        assert_says(&site.run(&["probe", &device.url()]).expect(1), &[&identity.fingerprint()]);
        assert_fails(&site, &device.url(), words);
        assert_eq!(device.requests(), 0);
    });
}

/// Verifies: ADR-1
#[test]
fn a_pinned_certificate_without_its_key_is_refused() {
    for_each_case([("TLS 1.2", &TLS12), ("TLS 1.3", &TLS13)], |version| {
        let copy =
            Identity { key: Identity::self_signed(|it| it).key, ..Identity::self_signed(|it| it) };
        let (core, device) = (Core::start(), TlsDevice::start(&copy, version, KEPT, Ending::Keep));

        let site = site_for(&core, &device.url(), json!({ "sha256": copy.fingerprint() }));

        assert_fails(&site, &device.url(), &["wrong signature or key"]);
    });
}

/// Verifies: FR-15, FR-17
#[test]
fn a_device_that_cannot_do_the_handshake_gets_a_cause_that_names_the_setting() {
    let old_hello =
        [&b"\x16\x03\x01\x00\x2a\x02\x00\x00\x26\x03\x01"[..], &[7; 32], b"\x00\x00\x2f\x00"]
            .concat();
    let cases: [(_, (_, &[&str])); 7] = [
        (
            "plain HTTP",
            (Reply::status("400 Bad Request"), &["not speak TLS", "http:// in the URL"]),
        ),
        ("TLS 1.0", (Reply::raw(old_hello), &["only TLS 1.0 or 1.1", "URL"])),
        (
            "version alert",
            (Reply::raw(b"\x15\x03\x02\x00\x02\x02\x46"), &["only TLS 1.0 or 1.1", "URL"]),
        ),
        ("no cipher", (Reply::raw(b"\x15\x03\x03\x00\x02\x02\x28"), &["ECDHE", "URL"])),
        (
            "another alert",
            (Reply::raw(b"\x15\x03\x03\x00\x02\x02\x50"), &["TLS error", "InternalError"]),
        ),
        ("closes", (Reply::nothing().close(), &["closed in the TLS handshake", "http://"])),
        ("silent", (Reply::nothing(), &["TLS handshake (timeout_seconds)", "http://"])),
    ];
    for_each_case(cases, |(reply, words)| {
        let timeout = if words[0].contains("timeout") { 0.1 } else { 30.0 };
        let (core, device) = (Core::start(), Device::always(reply));
        let url = device.url().replace("http:", "https:");
        let site = site_for(&core, &url, json!({ "verify": false }))
            .with("http_polling.timeout_seconds", timeout);

        assert_fails(&site, &url, words);
        assert!(!device.had_two_connections_at_once());
    });
}

/// Verifies: FR-17
#[test]
fn plain_http_to_a_tls_port_says_to_use_https() {
    let device = TlsDevice::start(&Identity::self_signed(|it| it), &TLS13, KEPT, Ending::Keep);
    let (core, url) = (Core::start(), device.url().replace("https:", "http:"));

    assert_fails(&Site::new(&core, []).with_endpoint(&*url), &url, &["use https://"]);
}

/// Verifies: FR-14, FR-23
#[test]
fn a_device_that_closes_has_its_session_resumed_and_needs_a_tls_close_only_without_a_length() {
    for_each_case([("TLS 1.2", &TLS12), ("TLS 1.3", &TLS13)], |version| {
        let (core, identity) = (Core::start(), Identity::self_signed(|it| it));
        let [clean, with_length, cut] = [
            (NO_LENGTH, Ending::CloseTls),
            (KEPT, Ending::CloseTcp),
            (NO_LENGTH, Ending::CloseTcp),
        ]
        .map(|(reply, ending)| TlsDevice::start(&identity, version, reply, ending));
        let hsp = Site::new(&core, [])
            .with(
                "http_polling.endpoints",
                [&clean, &with_length, &cut].map(TlsDevice::url).to_vec(),
            )
            .with("http_polling.tls.sha256", identity.fingerprint())
            .start();

        for device in [&clean, &with_length] {
            assert_eq!(core.wait_for_messages(&device.url(), 3)[2].payload, b"42");
            assert_eq!(
                device.handshakes()[..3],
                [HandshakeKind::Full, HandshakeKind::Resumed, HandshakeKind::Resumed]
            );
        }
        assert_says(&hsp.wait_for_state(&cut.url(), "failed").to_string(), &["no TLS close"]);
        assert_eq!(core.messages_from(&cut.url()).len(), 0);
    });
}

/// Verifies: Norm-3
#[test]
fn an_idle_connection_survives_a_key_update_but_not_stray_data() {
    let (core, identity) = (Core::start(), Identity::self_signed(|it| it));
    let [updating, straying] = [Ending::UpdateKeys, Ending::SendStrayReply]
        .map(|ending| TlsDevice::start(&identity, &TLS13, KEPT, ending));
    let hsp = Site::new(&core, [])
        .with("http_polling.endpoints", vec![updating.url(), straying.url()])
        .with("http_polling.tls.verify", false)
        .start();

    for device in [&updating, &straying] {
        assert!(
            core.wait_for_messages(&device.url(), 4).iter().all(|message| message.payload == b"42")
        );
    }
    assert_eq!((updating.handshakes().len(), hsp.count("http_error_count")), (1, 0));
}

/// Verifies: FR-13, ADR-1
#[test]
fn a_connection_or_session_is_never_used_under_stricter_settings_than_it_was_made_with() {
    let (core, identity) = (Core::start(), Identity::self_signed(|it| it));
    let device = TlsDevice::start(&identity, &TLS13, KEPT, Ending::Keep);
    let (lax, strict) = (device.url(), device.url() + "/strict");
    let wrong_pin = json!({ "sha256": "0".repeat(64) });
    let hsp = site_for(&core, &lax, json!({ "verify": false }))
        .with_endpoint(json!({ "url": strict, "tls": wrong_pin }))
        .start();
    core.wait_for_messages(&lax, 3);
    hsp.wait_for_state(&strict, "failed");

    hsp.reload(|site| {
        site.with("http_polling.endpoints", json!([{ "url": lax, "tls": wrong_pin }]))
    });

    hsp.wait_for_state(&lax, "failed");
    assert_eq!(core.messages_from(&strict).len(), 0);
}

#[test]
fn check_warns_if_the_host_has_no_certificates() {
    let site = Site::deserted().with_endpoint("https://127.0.0.1:1/");
    site.write("none.pem", "");
    let mut command = site.command(&["check"]);
    command.env("SSL_CERT_FILE", site.path("none.pem")).env_remove("SSL_CERT_DIR");

    assert_says(
        &Process::spawn(command).outcome().expect(0),
        &["no CA certificates", "tls.ca_file"],
    );
}
