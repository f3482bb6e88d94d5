//! `hsp demo`: the real service between built-in devices and a built-in Core.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::json;

use super::terminal::{Page, Tone};
use super::{CommandResult, Exit, Fault};
use crate::config::Config;
use crate::service::{self, Notices, Service};
use crate::stand_in::core::{Core, Message};
use crate::stand_in::devices::{self, Behaviour};
use crate::status::Snapshot;
use crate::text;
use crate::threads::lock;
use crate::wire::Definition;

/// A device's listener, both ends of its connection, and one to spare.
const FILES_PER_DEVICE: usize = 4;

#[derive(clap::Args)]
pub struct Options {
    /// How many devices to poll
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=4000))]
    devices: u16,
    /// How long to run
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=86_400))]
    seconds: u32,
}

/// The built-in Core's own count.
#[derive(Default)]
struct Received {
    intact: u64,
    damaged: u64,
    last_serials: HashMap<String, u64>,
}

pub fn run(options: &Options) -> CommandResult {
    let notices = Notices::listen(false)?;
    let behaviours: Vec<_> = (0..options.devices.into()).map(Behaviour::of_device).collect();
    service::require_files(behaviours.len() * FILES_PER_DEVICE)?;
    let urls = behaviours
        .iter()
        .map(|behaviour| devices::start(*behaviour))
        .collect::<io::Result<Vec<_>>>();
    let urls = urls.map_err(|error| {
        format!("cannot start the devices: {}; lower --devices", text::cause(&error))
    })?;
    let received = Arc::new(Mutex::new(Received::default()));
    let core_received = received.clone();
    let core = Core::start(
        (Ipv4Addr::LOCALHOST, 0).into(),
        Definition::built_in().into(),
        move |request| {
            request
                .map(|messages| {
                    messages.iter().for_each(|message| lock(&core_received).count(message))
                })
                .is_ok()
        },
    )?;

    let mut service = Service::start(configure(&urls, core.address)?, notices)?;
    introduce(&behaviours, options.seconds)?;
    let start = Instant::now();
    for second in 1..=options.seconds {
        if !service.run_until(Some(start + Duration::from_secs(second.into()))) {
            break;
        }
        show_counts(second, &service.snapshot())?;
    }
    let (last, _) = service.stop();
    sum_up(&last, &lock(&received))
}

fn configure(urls: &[String], core: SocketAddr) -> Result<Config, Fault> {
    let settings = json!({
        "grpc": { "server_port": core.port() },
        "http_polling": { "endpoints": urls },
        // Where no real spool can be, which the demo would deliver to its own Core.
        "spool": { "mode": "never", "directory": "/dev/null/spool" },
        "health": { "address": "127.0.0.1:0" },
    });
    Ok(Config::parse(&settings.to_string(), Path::new("demo"))?)
}

fn introduce(behaviours: &[Behaviour], seconds: u32) -> io::Result<()> {
    let [slow, failing] = [Behaviour::Slow, Behaviour::Failing]
        .map(|wanted| behaviours.iter().filter(|behaviour| **behaviour == wanted).count());
    let devices = text::count(behaviours.len(), "built-in device");
    let mut page = Page::new();
    page.line(&format!(
        "Polling {devices} ({slow} slow, {failing} failing) every second for {seconds} s,"
    ));
    page.line("and streaming their replies to a built-in Core. Ctrl-C ends it early.");
    page.blank();
    page.line(" time      polls   failures  delivered   requests       bytes");
    page.print()
}

fn show_counts(second: u32, now: &Snapshot) -> io::Result<()> {
    let (failures, delivered) = (now.http_error_count, now.samples.delivered);
    let (polls, requests) = (now.samples.collected + failures, now.grpc.requests_delivered);
    let bytes = text::size(now.grpc.bytes_delivered);
    writeln!(
        io::stdout(),
        "{second:3} s {polls:10} {failures:10} {delivered:10} {requests:10} {bytes:>11}"
    )
}

fn sum_up(last: &Snapshot, received: &Received) -> CommandResult {
    let agree = received.intact == last.samples.collected && received.damaged == 0;
    let mut page = Page::new();
    page.blank();
    page.field("HSP", &format!("collected {}", text::count(last.samples.collected, "sample")));
    page.field(
        "The Core",
        &format!("received {} intact, and {} damaged", received.intact, received.damaged),
    );
    if agree {
        page.marked(Tone::Good, "Nothing was lost.", "");
    } else {
        page.marked(Tone::Bad, "The counts differ.", "");
    }
    page.print()?;
    Ok(Exit::good_if(agree))
}

impl Received {
    /// A sample that is sent again counts once.
    fn count(&mut self, message: &Message) {
        let Some(serial) = devices::serial_if_intact(&message.source_endpoint, &message.body)
        else {
            return self.damaged += 1;
        };
        let last = self.last_serials.entry(message.source_endpoint.to_string()).or_default();
        self.intact += u64::from(serial > *last);
        *last = serial.max(*last);
    }
}
