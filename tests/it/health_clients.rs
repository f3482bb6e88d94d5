//! No client of the health port costs HSP a poll, or a thread, a file or memory afterwards.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde_json::json;

use crate::support::*;

fn kib(hsp: &Hsp, key: &str) -> u64 {
    let status = fs::read_to_string(hsp.process.proc_path("status")).unwrap();
    line_with(&status, &[key]).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
}

fn sockets(hsp: &Hsp) -> usize {
    let files = fs::read_dir(hsp.process.proc_path("fd")).unwrap().flatten();
    let targets = files.flat_map(|file| fs::read_link(file.path()));
    targets.filter(|target| target.to_string_lossy().starts_with("socket:")).count()
}

/// Threads that HSP does not name take the name of the one that started them.
fn threads(hsp: &Hsp) -> usize {
    hsp.process.threads_named("hsp") + hsp.process.threads_named("health")
}

fn connect(hsp: &Hsp, bytes: impl AsRef<[u8]>) -> TcpStream {
    let mut client = TcpStream::connect(hsp.site.health_address()).unwrap();
    client.set_read_timeout(Some(TIMEOUT)).unwrap();
    client.write_all(bytes.as_ref()).unwrap();
    client
}

fn reply(mut client: &TcpStream) -> String {
    let mut reply = String::new();
    client.read_to_string(&mut reply).unwrap();
    reply
}

/// Runs `clients` against a service with 256 files, whose device needs a new one for each poll.
/// What `clients` returns stays open until the end.
fn assert_unharmed_by<T>(change: impl FnOnce(Site) -> Site, clients: impl FnOnce(&Hsp) -> T) {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]).with("http_polling.keep_alive", false);
    let site = change(site.with("http_polling.interval_seconds", 0.5));
    let mut hsp = site.start_by(site.command_after("ulimit -n 256"));
    core.wait_for_fresh_sample(&device);
    let before = (threads(&hsp), sockets(&hsp), kib(&hsp, "RssAnon"));

    let _clients = clients(&hsp);

    assert_eq!(hsp.health().status(), "running");
    wait_until("the clients' sockets to close", || sockets(&hsp) <= before.1);
    assert!(threads(&hsp) <= before.0);
    wait_until("the memory to return", || kib(&hsp, "RssAnon") < before.2 + 4096);
    assert!(kib(&hsp, "VmHWM") < 128 * 1024);
    core.wait_for_fresh_sample(&device);
    assert_eq!([hsp.count("http_error_count"), hsp.count("polls_skipped.overrun")], [0, 0]);
    hsp.stop();
    assert_nothing_lost(&device, &core);
}

/// Verifies: NFR-7, Arch-5
#[test]
fn an_endless_header_is_cut_off() {
    assert_unharmed_by(
        |site| site,
        |hsp| {
            let mut client = connect(hsp, "GET /health HTTP/1.1\r\nX: ");
            let megabytes = (0..200).take_while(|_| client.write_all(&[b'x'; 1 << 20]).is_ok());
            assert!(megabytes.count() < 200);

            let over_the_limit =
                format!("GET /health HTTP/1.1\r\nX: {}\r\n\r\n", "x".repeat(16_400));
            assert_says(&reply(&connect(hsp, over_the_limit)), &[" 431 ", "16 KiB"]);
        },
    );
}

/// Verifies: NFR-7, Arch-5
#[test]
fn two_thousand_idle_clients_take_64_files_and_keep_no_monitor_out() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    assert_unharmed_by(
        |site| site,
        |hsp| {
            let before = sockets(hsp);
            let clients = Vec::from_iter((0..2000).map(|_| connect(hsp, "")));

            // One more for a moment while a client is replaced, and one for a poll.
            wait_until("the places to fill", || sockets(hsp) >= before + 63);
            assert!(sockets(hsp) <= before + 64 + 2);
            assert_eq!(hsp.health().status(), "running");
            clients
        },
    );
}

/// Verifies: NFR-7, Arch-5
#[test]
fn http_2_clients_are_refused_and_leave_nothing_behind() {
    assert_unharmed_by(
        |site| site,
        |hsp| {
            let clients =
                Vec::from_iter((0..100).map(|_| connect(hsp, "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")));
            clients.iter().for_each(|client| assert_says(&reply(client), &[" 505 "]));
            clients
        },
    );
}

/// Verifies: NFR-7, Arch-5
#[test]
fn health_goes_on_while_no_thread_can_start_and_after_no_file_was_left() {
    assert_unharmed_by(
        |site| site,
        |hsp| {
            // Too little for a thread's usual stack of 2 MiB. Root ignores the limit on threads.
            hsp.process.limit(Resource::As, Some((kib(hsp, "VmSize") + 1900) * 1024));
            hsp.process.limit(Resource::Nproc, Some(1));
            let clients = Vec::from_iter((0..20).map(|_| connect(hsp, "GET /health HTTP/1.1\r\n")));
            for mut client in &clients {
                client.write_all(b"\r\n").unwrap();
                assert_says(&reply(client), &[" 200 "]);
            }
            hsp.process.limit(Resource::As, None);
            hsp.process.limit(Resource::Nproc, None);
        },
    );

    let hsp = Site::deserted().launch();
    hsp.wait_for_log(&["WARN", "refused"]);
    hsp.process.limit(Resource::Nofile, Some(3));
    let mut client = connect(&hsp, "GET /health HTTP/1.1\r\n\r\n");
    client.set_read_timeout(Some(Duration::from_millis(300))).unwrap();
    // Depending on the kernel, the connection waits or is reset.
    assert!(client.read(&mut [0]).is_err());
    hsp.process.limit(Resource::Nofile, None);
    assert_eq!(hsp.health().status(), "starting");
}

/// Verifies: NFR-7, Arch-5
#[test]
fn clients_that_never_read_a_long_list_hold_bounded_memory_for_5_s() {
    let host = unused_address();
    let paused = |n| json!({ "url": format!("http://{host}/{n:02000}"), "enabled": false });
    let with_6_mb_of_urls = |site| (0..3000).map(paused).fold(site, Site::with_endpoint);
    assert_unharmed_by(with_6_mb_of_urls, |hsp| {
        Vec::from_iter((0..40).map(|_| connect(hsp, "GET /health/endpoints HTTP/1.1\r\n\r\n")))
    });
}

/// Verifies: NFR-7
#[test]
fn a_connection_closes_after_its_reply_or_after_5_s_however_it_trickles() {
    let hsp = Site::deserted().launch();
    let twice = "GET /health HTTP/1.1\r\nConnection: keep-alive\r\n\r\n".repeat(2);
    let answer = reply(&connect(&hsp, twice));
    assert_eq!(
        (answer.matches("HTTP/1.1 503").count(), says(&answer, &["Connection: close"])),
        (1, true)
    );
    assert!(reply(&connect(&hsp, "HEAD /health HTTP/1.1\r\n\r\n")).ends_with("\r\n\r\n"));

    let (start, mut client) = (Instant::now(), connect(&hsp, "GET /"));
    wait_until("the connection to close", || client.write_all(b"x").is_err());

    assert!(start.elapsed() >= Duration::from_secs(5));
}
