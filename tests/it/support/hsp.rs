//! The running service, seen as an operator sees it: through health, the log and signals.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;

use rustix::process::Signal;
use serde_json::Value;

use super::process::tail;
use super::wait::look_for;
use super::{Process, Site, TIMEOUT, line_with, says, wait_for};

/// Sends one HTTP/1.0 request, such as `GET /health`, and returns the reply's head and body.
pub fn exchange(address: SocketAddr, request: &str) -> io::Result<(String, String)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(format!("{request} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply)?;
    let parts = reply.split_once("\r\n\r\n");
    let (head, body) = parts.ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.to_owned(), body.to_owned()))
}

/// One answer of `/health`.
pub struct Health(pub Value);

impl Health {
    pub fn status(&self) -> &str {
        self.0["service_status"].as_str().unwrap()
    }

    pub fn is_connected(&self) -> bool {
        self.0["grpc_connection_status"] == "connected"
    }

    pub fn reasons(&self) -> String {
        self.0["reasons"].to_string()
    }

    /// A counter, by its dotted path.
    #[track_caller]
    pub fn count(&self, path: &str) -> usize {
        let value = path.split('.').fold(&self.0, |object, key| &object[key]);
        let count = value.as_u64();
        count.unwrap_or_else(|| panic!("no count {path} in {}", self.0)) as usize
    }
}

pub struct Hsp {
    pub process: Process,
    pub site: Site,
}

impl Hsp {
    /// Takes over a service that is starting, and waits until its health answers.
    #[track_caller]
    pub fn watch(site: &Site, process: Process) -> Self {
        let site = site.clone();
        let mut hsp = Self { process, site };
        wait_for("health to answer", || {
            assert!(!hsp.process.has_ended(), "HSP ended at its start");
            exchange(hsp.site.health_address(), "GET /health").ok()
        });
        hsp
    }

    /// Every answer that any test sees must have counters that add up, and the right HTTP status.
    #[track_caller]
    pub fn health(&self) -> Health {
        let (head, json) = self.get("/health");
        let health = Health(json);
        let samples = |name| health.count(&format!("samples.{name}"));
        assert_eq!(
            samples("collected") + samples("restored"),
            samples("delivered") + samples("pending") + samples("dropped"),
            "the counters do not add up: {}",
            health.0
        );
        let running = health.status() == "running";
        let code = if running { "200" } else { "503" };
        assert_eq!(head.split(' ').nth(1), Some(code), "{}", health.0);
        health
    }

    #[track_caller]
    pub fn count(&self, path: &str) -> usize {
        self.health().count(path)
    }

    #[track_caller]
    pub fn endpoints(&self) -> Vec<Value> {
        serde_json::from_value(self.get("/health/endpoints").1).unwrap()
    }

    #[track_caller]
    pub fn endpoint(&self, url: &str) -> Value {
        let mut endpoints = self.endpoints().into_iter();
        let found = endpoints.find(|endpoint| endpoint["url"] == url);
        found.unwrap_or_else(|| panic!("health does not list {url}"))
    }

    #[track_caller]
    pub fn wait_for_health(&self, what: &str, holds: impl Fn(&Health) -> bool) -> Health {
        match look_for(|| Some(self.health()).filter(&holds)) {
            Some(health) => health,
            None => panic!("waited in vain for {what}: {}", self.health().0),
        }
    }

    #[track_caller]
    pub fn wait_for_status(&self, status: &str) -> Health {
        self.wait_for_health(status, |health| health.status() == status)
    }

    #[track_caller]
    pub fn wait_for_reason(&self, words: &[&str]) -> Health {
        let what = format!("a reason with {words:?}");
        self.wait_for_health(&what, |health| says(&health.reasons(), words))
    }

    #[track_caller]
    pub fn wait_for_count(&self, path: &str, least: usize) -> Health {
        let what = format!("{path} to reach {least}");
        self.wait_for_health(&what, |health| health.count(path) >= least)
    }

    #[track_caller]
    pub fn wait_for_growth(&self, path: &str, more: usize) -> Health {
        self.wait_for_count(path, self.count(path) + more)
    }

    /// Waits until the endpoint is in `state`, and returns its entry.
    #[track_caller]
    pub fn wait_for_state(&self, url: &str, state: &str) -> Value {
        let wanted = |entry: &Value| entry["url"] == url && entry["state"] == state;
        match look_for(|| self.endpoints().into_iter().find(wanted)) {
            Some(entry) => entry,
            None => panic!("waited in vain for {state}: {}", self.endpoint(url)),
        }
    }

    /// Waits for a line of the log with these words, and returns it.
    #[track_caller]
    pub fn wait_for_log(&self, words: &[&str]) -> String {
        wait_for(&format!("a log line with {words:?}"), || {
            line_with(&self.site.log(), words).map(str::to_owned)
        })
    }

    /// Changes the configuration file and sends SIGHUP.
    pub fn reload(&self, change: impl FnOnce(Site) -> Site) {
        change(self.site.clone()).save();
        self.process.signal(Signal::HUP);
    }

    /// Sends SIGTERM, and expects a stop that lost nothing.
    #[track_caller]
    pub fn stop(&mut self) {
        self.process.end_with(Signal::TERM).expect(0);
    }

    #[track_caller]
    pub fn kill(&mut self) {
        self.process.end_with(Signal::KILL);
    }

    #[track_caller]
    fn get(&self, path: &str) -> (String, Value) {
        let (head, body) = exchange(self.site.health_address(), &format!("GET {path}")).unwrap();
        (head, serde_json::from_str(&body).unwrap())
    }
}

impl Drop for Hsp {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- hsp.log\n{}", tail(&self.site.log()));
        }
    }
}
