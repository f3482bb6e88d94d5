//! The command line: a file a command.

mod check;
mod client;
mod demo;
mod probe;
mod probe_core;
mod save;
mod serve;
mod sink;
mod status;
mod terminal;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};

use terminal::Tone;

use crate::config::{Config, Refusal};
use crate::{os, text};

const SERVICE_HELP: &str = "\
With no command, hsp runs the service. SIGHUP reloads its configuration,
SIGQUIT logs a thread dump, and SIGTERM stops it.";

/// Polls devices over HTTP and streams their replies to a Collector over gRPC
#[derive(Parser)]
#[command(version, after_help = SERVICE_HELP)]
struct Arguments {
    /// [default: hsp.json beside hsp, else in this directory]
    #[arg(long, value_name = "PATH", global = true)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the pipeline against built-in devices and a built-in Core
    Demo(demo::Options),
    /// Stand in for the Core, and print each sample that arrives
    Sink(sink::Options),
    /// Validate the configuration and say what it will do
    Check,
    /// Poll once, and show each result or the cause of failure
    Probe(probe::Options),
    /// Show the health of the running service
    Status(status::Options),
}

#[derive(Args, Clone, Copy)]
struct Listing {
    /// List every endpoint concerned, however many there are
    #[arg(long)]
    all: bool,
}

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Good = 0,
    Bad = 1,
    /// The service lost samples at its stop, or a vital thread.
    Loss = 2,
}

/// What cut a command short.
#[derive(Clone)]
enum Fault {
    Said(Vec<String>),
    /// Whoever read the output has seen enough.
    ClosedPipe,
}

type CommandResult = Result<Exit, Fault>;

impl Exit {
    fn good_if(good: bool) -> Self {
        if good { Self::Good } else { Self::Bad }
    }
}

impl From<String> for Fault {
    fn from(problem: String) -> Self {
        Self::Said(vec![problem])
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        Self::Said(refusal.lines())
    }
}

/// An error in writing the output.
impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => format!("cannot write the output: {}", text::cause(&error)).into(),
        }
    }
}

/// The whole program.
pub fn run() -> ExitCode {
    os::prepare_process();
    let exit = match Arguments::try_parse() {
        Ok(arguments) => dispatch(arguments).unwrap_or_else(report),
        Err(usage) => {
            let _ = usage.print();
            // clap would exit with 2, which here means lost samples.
            Exit::good_if(!usage.use_stderr())
        }
    };
    ExitCode::from(exit as u8)
}

fn dispatch(Arguments { config, command }: Arguments) -> CommandResult {
    match command {
        None => serve::run(&Config::locate(config)),
        Some(Command::Demo(options)) => demo::run(&options),
        Some(Command::Sink(options)) => sink::run(config, options),
        Some(Command::Check) => check::run(&Config::load(&Config::locate(config))?),
        Some(Command::Probe(options)) => probe::run(config, &options),
        Some(Command::Status(options)) => status::run(config, &options),
    }
}

fn report(fault: Fault) -> Exit {
    let Fault::Said(lines) = fault else { return Exit::Good };
    terminal::complain(Tone::Bad, "error: ", &lines);
    Exit::Bad
}

/// For commands that can do without a file: the defaults, if none was named and none is found.
fn load_or_defaults(given: Option<PathBuf>) -> Result<Config, Refusal> {
    let is_named = given.is_some();
    let path = Config::locate(given);
    Config::load(&path)
        .or_else(|refusal| if is_named || path.exists() { Err(refusal) } else { Ok(*refusal.rest) })
}
