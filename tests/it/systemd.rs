//! What HSP tells systemd, on a real notification socket.

use std::os::unix::net::UnixDatagram;

use rustix::process::Signal;

use crate::support::*;

struct Systemd(UnixDatagram);

impl Systemd {
    fn start(site: &Site, watchdog_usec: Option<&str>) -> (Self, Process) {
        let socket = UnixDatagram::bind(site.path("notify")).unwrap();
        socket.set_read_timeout(Some(TIMEOUT)).unwrap();
        let mut command = site.command(&[]);
        command.env("NOTIFY_SOCKET", site.path("notify"));
        command.envs(watchdog_usec.map(|usec| ("WATCHDOG_USEC", usec)));
        (Self(socket), Process::spawn(command))
    }

    fn next(&self) -> String {
        let mut buffer = [0; 4096];
        let len = self.0.recv(&mut buffer).unwrap();
        String::from_utf8(buffer[..len].into()).unwrap()
    }

    #[track_caller]
    fn wait_for(&self, words: &[&str]) -> String {
        wait_for(&format!("{words:?}"), || Some(self.next()).filter(|message| says(message, words)))
    }
}

/// Verifies: Arch-5, FR-7
#[test]
fn hsp_is_ready_once_health_answers_feeds_the_watchdog_and_asks_for_time_to_stop() {
    let (core, device) = (Core::away(), Device::counting());
    let site = Site::new(&core, [&device]);
    let (systemd, process) = Systemd::start(&site, Some("400000"));

    assert_eq!(systemd.next(), "READY=1\n");
    assert_says(&exchange(site.health_address(), "GET /health").unwrap().1, &["starting"]);
    for _ in 0..5 {
        systemd.wait_for(&["STATUS=starting", "\nWATCHDOG=1\n"]);
    }

    core.come_up();
    systemd.wait_for(&["STATUS=running, 1 endpoint", "WATCHDOG=1"]);

    core.behave(Behaviour::End(grpcio::RpcStatusCode::ABORTED, "sorry\nMAINPID=1"));
    assert_lacks(&systemd.wait_for(&["STATUS=degraded", "sorry"]), "\nMAINPID");

    core.behave(Behaviour::NeverAcknowledge);
    let hsp = Hsp::watch(&site, process);
    hsp.wait_for_health("the stream", |health| {
        health.is_connected() && health.count("samples.pending") > 0
    });
    hsp.process.signal(Signal::TERM);
    systemd.wait_for(&["STOPPING=1", "EXTEND_TIMEOUT_USEC=30000000"]);
}

/// Verifies: Arch-5
#[test]
fn a_start_that_fails_is_not_ready_and_no_watchdog_is_fed_unasked() {
    let site = Site::deserted();
    let squatter = std::net::TcpListener::bind(site.health_address()).unwrap();
    let (systemd, mut process) = Systemd::start(&site, None);
    process.outcome().expect(1);
    systemd.0.set_nonblocking(true).unwrap();
    assert!(systemd.0.recv(&mut [0; 64]).is_err());
    drop(squatter);

    let site = Site::deserted();
    let (systemd, _process) = Systemd::start(&site, None);
    for _ in 0..3 {
        assert_lacks(&systemd.next(), "WATCHDOG");
    }
}

/// Verifies: Arch-5
#[test]
fn a_notification_socket_that_is_missing_gets_a_warning_and_hsp_goes_on() {
    let (core, device) = (Core::start(), Device::counting());
    let site = Site::new(&core, [&device]);
    let mut command = site.command(&[]);
    command.env("NOTIFY_SOCKET", site.path("absent"));

    let hsp = site.start_by(command);

    hsp.wait_for_log(&["WARN", "NOTIFY_SOCKET"]);
    core.wait_for_fresh_sample(&device);
}
