//! What devices send, byte for byte: which replies become samples, and why the others do not.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::json;

use crate::support::*;

/// Holds a NUL, a byte that is not UTF-8, and a line break.
const BODY: &[u8] = b"\x00\xff\r\nA!";
const SIX_BYTES: &str = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n";
const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";
const NO_LENGTH: &str = "HTTP/1.0 200 OK\r\n\r\n";
const GZIP: &str = "HTTP/1.1 200 OK\r\nContent-Encoding: gzip";
const LIMIT: usize = 1_048_576;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// The head and `BODY` in one write.
fn headed(head: &str) -> Reply {
    Reply::raw([head.as_bytes(), BODY].concat())
}

/// One HSP that polls a device for each reply. An endpoint's URL ends in its label.
struct Fleet {
    hsp: Hsp,
    core: Core,
    urls: Vec<String>,
    _devices: Vec<Device>,
}

impl Fleet {
    fn poll<'a>(replies: impl IntoIterator<Item = (&'a str, Reply)>, interval: f64) -> Self {
        let core = Core::start();
        let (urls, _devices): (Vec<_>, _) = replies
            .into_iter()
            .map(|(label, reply)| {
                let device = Device::always(reply);
                let url = format!("{}/{}", device.url(), label.replace(' ', "-"));
                (url, device)
            })
            .unzip();
        let hsp = Site::new(&core, [])
            .with("http_polling.endpoints", urls.clone())
            .with("http_polling.interval_seconds", interval)
            .start();
        Self { hsp, core, urls, _devices }
    }

    /// Every endpoint reaches `state` with its cause, and not one sample comes of it.
    #[track_caller]
    fn assert_undelivered(mut self, state: &str, causes: &[&str]) {
        for (url, cause) in self.urls.iter().zip(causes) {
            let entry = self.hsp.wait_for_state(url, state);
            assert!(says(entry["last_error"].as_str().unwrap(), &[cause]), "{cause}: {entry}");
        }
        assert_eq!(self.hsp.count("samples.collected"), 0);
        self.hsp.stop();
        assert_eq!(self.core.requests().len(), 0);
    }
}

/// Verifies: FR-14, FR-23, Test-1
#[test]
fn every_complete_reply_is_delivered_intact_poll_after_poll() {
    let large_head = format!("HTTP/1.1 200 OK\r\nX-Padding: {}", "x".repeat(8192 - 51));
    let whole = [SIX_BYTES.as_bytes(), BODY].concat();
    let chunks = b"2\r\n\x00\xff\r\n4;note=1\r\n\r\nA!\r\n0\r\nX-Trailer: 1\r\n\r\n";
    let replies = [
        ("plain", headed(SIX_BYTES)),
        ("ended by a close", headed(NO_LENGTH).close()),
        ("chunked", Reply::raw(CHUNKED).send(chunks)),
        ("chunked a byte at a time", Reply::raw(CHUNKED).drip(chunks, 1)),
        ("bare line feeds", headed("HTTP/1.1 200 OK\nContent-Length: 6\n\n")),
        ("no reason", Reply::with_head("HTTP/1.1 200", BODY)),
        ("another 2xx", Reply::with_head("HTTP/1.1 203 Second Hand", BODY)),
        ("a head of 8 KiB", Reply::with_head(&large_head, BODY)),
        ("after 100", Reply::raw("HTTP/1.1 100 Continue\r\n\r\n").send(&whole)),
        ("after 103", headed(&format!("HTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\n{SIX_BYTES}"))),
        ("then a reset", headed(SIX_BYTES).reset()),
        ("then a close", headed(SIX_BYTES).close()),
        ("then stray bytes", Reply::raw([&whole[..], b"\r\nstray"].concat())),
        ("a byte at a time", Reply::nothing().drip(&whole, 1)),
        ("sloppy head", headed("http/1.1  200OK\r\r\nbusy\r\n Content-Length : +6\r\n\r\n")),
        (
            "sloppy chunks",
            headed("HTTP/1.0 200 OK\nTransfer-Encoding: chunked\n\n6\n").send("\n0\n\n"),
        ),
        ("no line after the last chunk", headed(&format!("{CHUNKED}6\r\n")).send("\r\n0\r\n")),
        ("gzip", Reply::with_head(GZIP, gzip(BODY))),
        ("x-gzip", Reply::with_head(&GZIP.replace("gzip", "X-Gzip"), gzip(BODY))),
        ("identity", Reply::with_head("HTTP/1.1 200 OK\r\nContent-Encoding: identity", BODY)),
    ];
    let fleet = Fleet::poll(replies, Site::INTERVAL);

    for url in &fleet.urls {
        for message in fleet.core.wait_for_messages(url, 3) {
            assert_eq!(message.payload, BODY, "{url}");
        }
    }
    assert_eq!(fleet.hsp.count("http_error_count"), 0);
}

/// Verifies: FR-24
#[test]
fn an_empty_body_is_a_sample_of_size_zero() {
    let replies = [
        ("length 0", Reply::ok("")),
        ("no content", Reply::raw("HTTP/1.1 204 No Content\r\n\r\n")),
        ("no content to decode", Reply::raw("HTTP/1.1 204 -\r\nContent-Encoding: br\r\n\r\n")),
        ("length 0 to decode", Reply::with_head(GZIP, "")),
        ("no chunks", Reply::raw(CHUNKED).send("0\r\n\r\n")),
        ("closed after the head", Reply::raw(NO_LENGTH).close()),
    ];
    let fleet = Fleet::poll(replies, Site::INTERVAL);

    for url in &fleet.urls {
        assert_eq!(fleet.core.wait_for_messages(url, 2)[1].payload, b"");
    }
}

/// Verifies: FR-17, Norm-3, Test-1
#[test]
fn a_reply_that_is_not_a_whole_success_is_never_delivered_and_health_names_the_cause() {
    let elsewhere = Device::counting();
    let login = format!("{}/login", elsewhere.url());
    let redirect = format!("302 Found\r\nLocation: {login}");
    let huge_head = format!("HTTP/1.1 200 OK\r\nX-Padding: {}", "x".repeat(200_000));
    let zipped = gzip(BODY);
    let encoded = |name: &str| {
        Reply::with_head(&format!("HTTP/1.1 200 OK\r\nContent-Encoding: {name}"), BODY)
    };
    let cases = [
        ("short", Reply::raw(SIX_BYTES).send("12345").close(), "5 of 6 bytes"),
        ("short and reset", Reply::raw(SIX_BYTES).send("12345").reset(), "reset"),
        ("no last chunk", Reply::raw(CHUNKED).send("2\r\nab\r\n").close(), "chunk"),
        ("half a chunk", Reply::raw(CHUNKED).send("9\r\nab").close(), "chunk"),
        ("bad chunk size", Reply::raw(CHUNKED).send("zz\r\nab\r\n0\r\n\r\n"), "chunk"),
        ("no length and reset", headed(NO_LENGTH).reset(), "reset"),
        ("half a head", Reply::raw("HTTP/1.1 200 OK\r\nConte").close(), "closed"),
        ("closed unanswered", Reply::nothing().close(), "closed"),
        ("reset unanswered", Reply::nothing().reset(), "reset"),
        ("not HTTP", Reply::raw("SSH-2.0-dropbear\r\n"), "HTTP"),
        ("bad length", headed("HTTP/1.1 200 OK\r\nContent-Length: six\r\n\r\n"), "length"),
        ("huge head", Reply::with_head(&huge_head, BODY), "head"),
        ("not found", Reply::status("404 Not Found"), "404"),
        ("server error", Reply::status("500 Oops"), "500"),
        ("partial", Reply::status("206 Partial Content"), "206"),
        ("redirect", Reply::status(&redirect), &login),
        ("redirect to nowhere", Reply::status("301 Moved"), "301"),
        ("brotli", encoded("br"), "encoding"),
        ("deflate", encoded("deflate"), "deflate"),
        ("not gzip", encoded("gzip"), "gzip"),
        ("half a gzip", Reply::with_head(GZIP, &zipped[..zipped.len() - 6]), "gzip"),
    ];
    let causes = cases.each_ref().map(|case| case.2);

    Fleet::poll(cases.map(|case| (case.0, case.1)), Site::INTERVAL)
        .assert_undelivered("failed", &causes);

    assert_eq!(elsewhere.connections(), 0);
}

/// Verifies: FR-21
#[test]
fn a_body_over_the_limit_is_rejected_however_it_is_framed() {
    let over = vec![b'x'; LIMIT + 1];
    let chunk = format!("1000\r\n{}\r\n", "x".repeat(0x1000));
    let declared = format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", LIMIT + 1);
    let replies = [
        ("one byte over", Reply::ok(&over)),
        // No body follows: the head is all that HSP needs to read.
        ("declared", Reply::raw(declared)),
        ("no length", Reply::raw(NO_LENGTH).send(&over).close()),
        ("endless", Reply::raw(NO_LENGTH).endless(&chunk)),
        ("endless chunks", Reply::raw(CHUNKED).endless(&chunk)),
        ("gzip bomb", Reply::with_head(GZIP, gzip(&vec![0; 4 * LIMIT]))),
    ];
    let causes = replies.each_ref().map(|_| "max_body_bytes");
    let fleet = Fleet::poll(replies, 1.0);

    fleet.hsp.wait_for_log(&["WARN", &fleet.urls[0], "1048576"]);
    fleet.assert_undelivered("rejected", &causes);
}

/// Verifies: FR-21, FR-23
#[test]
fn a_body_of_exactly_the_limit_is_delivered() {
    let mut body = vec![0; LIMIT];
    fastrand::Rng::with_seed(1).fill(&mut body);
    let replies = [
        ("declared", Reply::ok(&body)),
        ("no length", Reply::raw(NO_LENGTH).send(&body).close()),
        // Random bytes grow when compressed, and the limit applies to the result.
        ("gzip", Reply::with_head(GZIP, gzip(&body))),
    ];
    let fleet = Fleet::poll(replies, 2.0);

    for url in &fleet.urls {
        assert!(fleet.core.wait_for_messages(url, 1)[0].payload == body, "{url}");
    }
}

/// Verifies: FR-15, Norm-3
#[test]
fn the_timeout_covers_the_request_to_the_last_byte_of_its_body() {
    let cases = [
        ("silent", Reply::nothing()),
        ("dripping head", Reply::nothing().drip(SIX_BYTES, 100).send(BODY)),
        ("dripping body", Reply::raw(SIX_BYTES).drip(BODY, 200)),
        ("stalled body", Reply::raw(NO_LENGTH).send(BODY)),
    ];
    for_each_case(cases, |reply| {
        let (core, device) = (Core::start(), Device::always(reply));
        let endpoint = json!({ "url": device.url(), "timeout_seconds": 0.3 });
        let hsp = Site::new(&core, []).with_endpoint(endpoint).start();

        let entry = hsp.wait_for_state(&device.url(), "retrying");

        assert_says(&entry["last_error"].to_string(), &["timeout_seconds"]);
        assert_eq!(hsp.count("samples.collected"), 0);
    });
}
