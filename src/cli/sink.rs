//! `hsp sink`: a stand-in Core for commissioning.

use std::io::{self, BufWriter, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::save::BodyDirectory;
use super::{CommandResult, Exit, Fault, terminal};
use crate::config::Config;
use crate::service::{self, Notices};
use crate::stand_in::core::{Core, Message};
use crate::wire::Definition;
use crate::{config, text};

#[derive(clap::Args)]
pub struct Options {
    /// Listen here [default: 127.0.0.1:50051, or with --config its grpc.server_port]
    #[arg(long, value_name = "ADDR", value_parser = address)]
    listen: Option<SocketAddr>,
    /// Print the messages as JSON lines
    #[arg(long)]
    json: bool,
    /// Save each decoded body as a file in this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

/// Serves the definition of the configuration that is named, else the built-in one.
pub fn run(path: Option<PathBuf>, options: Options) -> CommandResult {
    let config = path.map(|path| Config::load(&Config::locate(Some(path)))).transpose()?;
    let (definition, port) = match config {
        Some(Config { grpc, .. }) => (grpc.definition, grpc.server.port),
        None => (Definition::built_in().into(), config::DEFAULT_CORE_PORT),
    };
    let listen = options.listen.unwrap_or((Ipv4Addr::LOCALHOST, port).into());
    let notices = Notices::listen(false)?;
    let directory = options.out.as_deref().map(BodyDirectory::create).transpose()?;
    let first_fault = Arc::new(OnceLock::new());
    let fault = first_fault.clone();
    let core = Core::start(listen, definition.clone(), move |request| {
        let taken = match request {
            Ok(messages) => take(&messages, &options, directory.as_ref()),
            Err(problem) => {
                terminal::remark(&format!("Refused a request: {problem}"));
                return false;
            }
        };
        // What could not be shown or saved is refused, so that HSP keeps it.
        taken.map_err(|error| fault.set(error).map(|()| service::raise_stop())).is_ok()
    })?;
    let (address, method, shape) = (core.address, &definition.method, definition.shape);
    terminal::remark(&format!("Standing in for the Core on {address}, with {method} ({shape})"));
    notices.wait_for_stop();
    first_fault.get().cloned().map_or(Ok(Exit::Good), Err)
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    config::listen_address(text).ok_or("allowed: an IP address and a port, such as 127.0.0.1:50051")
}

fn take(
    messages: &[Message],
    options: &Options,
    directory: Option<&BodyDirectory>,
) -> Result<(), Fault> {
    let mut out = BufWriter::with_capacity(64 * 1024, io::stdout().lock());
    for message in messages {
        if let Some(directory) = directory {
            directory.save(&message.timestamp, &message.source_endpoint, &message.body)?;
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
