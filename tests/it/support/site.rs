//! One installation of HSP: a directory of its own, and a configuration with short delays.

use std::ffi::OsStr;
use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::process::read_text;
use super::{Core, Device, Hsp, Outcome, Process, spool_files_in, unused_address, url_at};

pub const EXECUTABLE: &str = env!("CARGO_BIN_EXE_hsp");

/// A clone shares the directory and the addresses.
#[derive(Clone)]
pub struct Site {
    directory: Arc<TempDir>,
    pub config: Value,
}

impl Site {
    /// The seconds between two polls of an endpoint, unless a test sets others.
    pub const INTERVAL: f64 = 0.05;

    pub fn new<'a>(core: &Core, devices: impl IntoIterator<Item = &'a Device>) -> Self {
        let config = json!({
            "grpc": { "reconnect_delay_seconds": 0.1, "max_batch_delay_seconds": 0.05 },
            "http_polling": {
                "endpoints": Vec::from_iter(devices.into_iter().map(Device::url)),
                "interval_seconds": Self::INTERVAL,
                "retry_delay_seconds": 0.05,
                "backoff_step_seconds": 0.05,
                "backoff_max_seconds": 0.2,
                "rate_limiting": { "requests_per_second": 1000 },
            },
            "health": { "address": unused_address() },
        });
        let directory = Arc::new(TempDir::new().unwrap());
        let site = Self { directory, config }.with_core_at(core.address);
        for name in ["tmp", "cwd"] {
            fs::create_dir(site.path(name)).unwrap();
        }
        site
    }

    /// For tests that poll nothing: one endpoint and a Core, neither of which is there.
    pub fn deserted() -> Self {
        Self::new(&Core::away(), []).with_absent_devices(1)
    }

    /// Sets a value by its dotted path.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let keys = path.split('.');
        *keys.fold(&mut self.config, |object, key| &mut object[key]) = value.into();
        self
    }

    pub fn with_endpoint(mut self, endpoint: impl Into<Value>) -> Self {
        let endpoints = self.config["http_polling"]["endpoints"].as_array_mut();
        endpoints.unwrap().push(endpoint.into());
        self
    }

    /// Adds endpoints at which nothing listens.
    pub fn with_absent_devices(self, count: usize) -> Self {
        let urls = (0..count).map(|_| url_at(unused_address()));
        urls.fold(self, Self::with_endpoint)
    }

    pub fn with_core_at(self, address: SocketAddr) -> Self {
        self.with("grpc.server_address", address.ip().to_string())
            .with("grpc.server_port", address.port())
    }

    /// The same directory, with a health address that lets a second HSP start.
    pub fn second(&self) -> Self {
        self.clone().with("health.address", unused_address().to_string())
    }

    pub fn health_address(&self) -> SocketAddr {
        let address = self.config["health"]["address"].as_str();
        address.unwrap().parse().unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn config_text(&self) -> String {
        format!("{:#}\n", self.config)
    }

    pub fn save(&self) {
        self.write("hsp.json", self.config_text());
    }

    pub fn log_path(&self) -> PathBuf {
        let directory = self.config["logging"]["directory"].as_str();
        self.path(directory.unwrap_or("tmp")).join("hsp.log")
    }

    pub fn log(&self) -> String {
        read_text(&self.log_path())
    }

    /// The files of the default spool, oldest first.
    pub fn spool_files(&self) -> Vec<PathBuf> {
        spool_files_in(&self.path("hsp-spool"))
    }

    pub fn spool_bytes(&self) -> u64 {
        let files = self.spool_files().into_iter();
        files.flat_map(fs::metadata).map(|file| file.len()).sum()
    }

    /// `program`, kept inside this site.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path("cwd"))
            .env("TMPDIR", self.path("tmp"))
            .env_remove("STATE_DIRECTORY")
            .env_remove("NO_COLOR")
            // The system resolver then sends no query, so that nothing leaves the machine.
            .env("RES_OPTIONS", "attempts:0");
        command
    }

    /// `hsp ARGUMENTS`, with no configuration named.
    pub fn bare_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(EXECUTABLE);
        command.args(arguments);
        command
    }

    /// `hsp ARGUMENTS --config FILE`, with the file as it stands on disk.
    pub fn command_as_saved(&self, arguments: &[&str]) -> Command {
        let mut command = self.bare_command(arguments);
        command.arg("--config").arg(self.path("hsp.json"));
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.save();
        self.command_as_saved(arguments)
    }

    /// The service, after a line of shell that sets limits or signals.
    pub fn command_after(&self, shell_line: &str) -> Command {
        let service = self.command(&[]);
        let mut shell = self.program("sh");
        shell.args(["-c", &format!(r#"{shell_line} && exec "$0" "$@""#)]);
        shell.arg(EXECUTABLE).args(service.get_args());
        shell
    }

    /// Runs a command to its end.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Process::spawn(self.command(arguments)).outcome()
    }

    /// Starts the service, and waits until health answers.
    #[track_caller]
    pub fn launch(&self) -> Hsp {
        Hsp::watch(self, Process::spawn(self.command(&[])))
    }

    /// Starts the service, and waits until it polls.
    #[track_caller]
    pub fn start(&self) -> Hsp {
        self.start_by(self.command(&[]))
    }

    /// Starts the service, takes its Core away, and waits until it has noticed.
    #[track_caller]
    pub fn start_then_lose(&self, core: &Core) -> Hsp {
        let hsp = self.start();
        core.go_away();
        hsp.wait_for_health("the outage", |health| !health.is_connected());
        hsp
    }

    #[track_caller]
    pub fn start_by(&self, command: Command) -> Hsp {
        let hsp = Hsp::watch(self, Process::spawn(command));
        hsp.wait_for_health("the start", |health| health.status() != "starting");
        hsp
    }
}
