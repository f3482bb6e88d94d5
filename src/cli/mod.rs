//! The command line: one file per command.

mod check;
mod client;
mod demo;
mod help;
mod probe;
mod probe_core;
mod reload;
mod save;
mod serve;
mod sink;
mod spool;
mod status;
mod terminal;

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, CommandFactory, Parser, Subcommand};

use terminal::Tone;

use crate::config::{Config, Refusal};
use crate::{os, text};

/// Polls devices over HTTP and streams their replies to a Collector over gRPC
#[derive(Parser)]
#[command(version, after_help = help::SERVICE)]
struct Arguments {
    /// The configuration [default: hsp.json beside hsp, in this directory, or in /etc/hsp]
    #[arg(long, value_name = "PATH", global = true)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Run the pipeline against built-in devices and a built-in Core
    #[command(after_help = help::DEMO)]
    Demo(demo::Options),
    /// Stand in for the Core, and print each sample that arrives
    #[command(after_help = help::SINK)]
    Sink(sink::Options),
    /// Validate the configuration and say what it will do
    #[command(after_help = help::CHECK)]
    Check(Listing),
    /// Poll once, and show each result or the cause of failure
    #[command(after_help = help::PROBE)]
    Probe(probe::Options),
    /// Show the health of the running service
    #[command(after_help = help::STATUS)]
    Status(status::Options),
    /// Have the running service read its configuration again, and show what changed
    #[command(after_help = help::RELOAD)]
    Reload,
    /// Show or export what a spool holds, and retry or drop samples that are set aside
    #[command(after_help = help::SPOOL)]
    Spool(spool::Options),
    /// Print the manual page or a shell's completions
    #[command(hide = true)]
    Generate { document: help::Document },
}

#[derive(Args, Clone, Copy, Default)]
struct Listing {
    /// List every endpoint, however many there are
    #[arg(long)]
    all: bool,
}

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Exit {
    Good = 0,
    Bad = 1,
    /// The service lost samples at its stop, or a vital thread. For `status`: nothing is delivered.
    Critical = 2,
    /// Only `status` has this, for monitoring systems.
    WrongCall = 3,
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
        Err(usage) => refuse(&usage).unwrap_or_else(report),
    };
    ExitCode::from(exit as u8)
}

/// Also prints the help and the version. clap would exit with 2, which here means lost samples.
fn refuse(usage: &clap::Error) -> CommandResult {
    let _ = usage.print();
    let has_word = |word: &str| std::env::args_os().skip(1).any(|argument| argument == word);
    if usage.use_stderr() && has_word("status") {
        return status::refuse_call(usage, has_word);
    }
    Ok(Exit::good_if(!usage.use_stderr()))
}

fn dispatch(Arguments { config, command }: Arguments) -> CommandResult {
    match command {
        None => serve::run(&Config::locate(config)),
        Some(Command::Demo(options)) => demo::run(&options),
        Some(Command::Spool(options)) => spool::run(config, options),
        Some(Command::Sink(options)) => sink::run(config, options),
        Some(Command::Check(listing)) => {
            check::run(&Config::load(&Config::locate(config))?, listing)
        }
        Some(Command::Probe(options)) => probe::run(config, &options),
        Some(Command::Status(options)) => status::run(config, &options),
        Some(Command::Reload) => reload::run(&Config::locate(config)),
        Some(Command::Generate { document }) => help::generate(document, Arguments::command()),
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
