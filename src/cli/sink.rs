//! `hsp sink`: a stand-in Core for commissioning.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use super::{CommandResult, Exit, Fault, terminal};
use crate::service::{self, Notices};
use crate::stand_in::core::{Core, Message};
use crate::{config, text};

/// With the time and a number, a name stays within what file systems allow.
const MAX_NAME_CHARS: usize = 150;

#[derive(clap::Args)]
pub struct Options {
    /// Listen here
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:50051", value_parser = address)]
    listen: SocketAddr,
    /// Print the messages as JSON lines
    #[arg(long)]
    json: bool,
    /// Save each decoded body as a file in this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(options: Options) -> CommandResult {
    let notices = Notices::listen(false)?;
    if let Some(directory) = &options.out {
        fs::create_dir_all(directory).map_err(|error| cannot_save(directory, &error))?;
    }
    let first_fault = Arc::new(OnceLock::new());
    let fault = first_fault.clone();
    let core = Core::start(options.listen, move |request| {
        let taken = match request {
            Ok(messages) => take(&messages, &options),
            Err(problem) => {
                terminal::remark(&format!("Refused a request: {problem}"));
                return false;
            }
        };
        // What could not be shown or saved is refused, so that HSP keeps it.
        taken.map_err(|error| fault.set(error).map(|()| service::raise_stop())).is_ok()
    })?;
    terminal::remark(&format!("Standing in for the Core on {}", core.address));
    notices.wait_for_stop();
    first_fault.get().cloned().map_or(Ok(Exit::Good), Err)
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    config::listen_address(text).ok_or("allowed: an IP address and a port, such as 127.0.0.1:50051")
}

fn take(messages: &[Message], options: &Options) -> Result<(), Fault> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    for message in messages {
        if let Some(directory) = &options.out {
            save(message, directory).map_err(|error| cannot_save(directory, &error))?;
        }
        if options.json {
            serde_json::to_writer(&mut out, message).map_err(io::Error::from)?;
            writeln!(out)?;
        } else {
            let (size, checksum) = (message.body.len(), crc32fast::hash(&message.body));
            let source = text::printable(&message.source_endpoint);
            writeln!(out, "{}  {size:8} bytes  crc32 {checksum:08x}  {source}", message.timestamp)?;
        }
    }
    Ok(out.flush()?)
}

/// Named by URL and time, in characters that are safe anywhere. No file is ever overwritten.
fn save(message: &Message, directory: &Path) -> io::Result<()> {
    let safe = |text: &str| -> String {
        let keep = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
        text.chars().take(MAX_NAME_CHARS).map(keep).collect()
    };
    let url = &message.source_endpoint;
    let stem = format!(
        "{}_{}",
        safe(&message.timestamp.replace(':', "")),
        safe(url.split_once("://").map_or(url, |(_, rest)| rest))
    );
    let mut copy = 1;
    loop {
        let name = if copy == 1 { format!("{stem}.bin") } else { format!("{stem}.{copy}.bin") };
        match File::create_new(directory.join(name)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => copy += 1,
            file => return file?.write_all(&message.body),
        }
    }
}

fn cannot_save(directory: &Path, error: &io::Error) -> String {
    format!("cannot save to {}: {}; see --out", directory.display(), text::cause(error))
}
