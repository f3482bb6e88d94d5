use super::request::{MAX_REQUEST_BYTES, Parsed, RequestLine, parse};
use super::*;
use crate::testing::for_each_seed;

/// Feeds `request` a byte at a time.
fn parse_in_pieces(request: &[u8]) -> Parsed {
    let mut steps = (1..=request.len()).map(|len| parse(&request[..len], len - 1));
    steps.find(|parsed| *parsed != Parsed::Incomplete).unwrap_or(Parsed::Incomplete)
}

/// Verifies: NFR-7
#[test]
fn a_request_is_judged_at_its_blank_line_or_at_16_kib() {
    let get = |target: &str| {
        Parsed::Complete(RequestLine { method: "GET".into(), target: target.into() })
    };
    let longest = format!("GET / HTTP/1.1\r\nA: {}\r\n\r\n", "x".repeat(MAX_REQUEST_BYTES - 23));
    for (request, expected) in [
        ("GET /health HTTP/1.1\r\nHost: a\r\n\r\n", get("/health")),
        ("\r\nGET /?group=Süd\r HTTP/1.0\n\n", get("/?group=S%C3%BCd%0D")),
        ("GET /health HTTP/1.1\r\nHost: a\r\n", Parsed::Incomplete),
        (&longest, get("/")),
    ] {
        assert_eq!(parse_in_pieces(request.as_bytes()), expected);
        assert_eq!(parse(request.as_bytes(), 0), expected);
    }
    for (request, status) in [
        ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 505),
        ("GET /?group=Line 3 HTTP/1.1\r\n\r\n", 400),
        ("GET  HTTP/1.1\r\n\r\n", 400),
        ("get / HTTP/1.1\r\n\r\n", 400),
        ("\n\n", 400),
        (&longest.replace("A:", "AB:"), 431),
    ] {
        assert!(
            matches!(parse_in_pieces(request.as_bytes()), Parsed::Refused(found, _) if found == status)
        );
    }
}

struct Broken;

impl Reporter for Broken {
    fn snapshot_of(&self, _: Option<&str>) -> Snapshot {
        panic!("a bug")
    }

    fn endpoints(&self) -> Vec<EndpointStatus> {
        Vec::new()
    }
}

/// Verifies: NFR-7, Arch-5
#[test]
fn no_request_that_the_gate_passes_on_ends_its_connection_to_tiny_http() {
    let (upstream, server) = Upstream::start().unwrap();
    std::thread::spawn(move || answer_requests(server, &Broken));
    let upstream = std::cell::RefCell::new(upstream);
    let status_of = |request: &[u8]| match parse(request, 0) {
        Parsed::Complete(line) => upstream.borrow_mut().exchange(&line).unwrap()[9..12].to_vec(),
        _ => Vec::new(),
    };

    assert_eq!(status_of(b"GET /health HTTP/1.1\r\n\r\n"), b"500");
    for_each_seed(2000, |random| {
        let method = random.choice(["GET", "HEAD", "POST", "CONNECT", "X"]).unwrap();
        let mut request =
            format!("{method} /health/endpoints?state=ok&group=a HTTP/1.1\r\n\r\n").into_bytes();
        for _ in 0..random.usize(..3) {
            let place = random.usize(..request.len());
            request[place] = random.u8(..);
        }
        status_of(&request);
        assert_eq!(status_of(b"GET /health/endpoints HTTP/1.1\r\n\r\n"), b"200");
    });
}

/// Verifies: NFR-7
#[test]
fn nobody_else_can_connect_to_tiny_http() {
    let (_upstream, server) = Upstream::start().unwrap();

    let second =
        std::os::unix::net::UnixStream::connect_addr(&server.server_addr().to_unix().unwrap());

    assert_eq!(second.unwrap_err().kind(), io::ErrorKind::ConnectionRefused);
}
