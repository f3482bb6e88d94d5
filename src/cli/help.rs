//! The examples and exit codes under each `--help`, and `hsp generate`.

use std::io::{self, Write};

use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};

use super::{CommandResult, Exit};

pub const SERVICE: &str = "\
With no command, hsp runs the service. SIGHUP reloads its configuration,
SIGQUIT logs a thread dump, and SIGTERM stops it.

Examples:
  hsp demo                       See it work, with nothing to set up
  hsp check                      Validate the configuration
  hsp --config hall3.json        Run the service
  hsp status --group 'Line 3'    Which devices of line 3 are down?

Exit codes of the service:
  0  It stopped, and lost nothing
  1  It could not start, or the command line is wrong
  2  It lost samples at its stop, or had an internal error";

pub const DEMO: &str = "\
Examples:
  hsp demo
  hsp demo --devices 1000 --seconds 30

Exit codes:
  0  Every sample was delivered
  1  The demo could not run, or a sample was not delivered";

pub const SINK: &str = "\
HSP counts what the sink receives as delivered, and does not send it again.

Examples:
  hsp sink                       Print a line for each sample
  hsp sink --out bodies          Also save each body as a file

Exit codes:
  0  It was stopped
  1  It could not listen, or could not write its output";

pub const CHECK: &str = "\
Examples:
  hsp check --config new.json    Before you put the file in place
  hsp check --all                See how each row of the inventory was read

Exit codes:
  0  The configuration is valid, with or without warnings
  1  It cannot be used";

pub const PROBE: &str = "\
Examples:
  hsp probe                      Poll every endpoint, then ask the Core
  hsp probe http://10.0.1.7/diag --out bodies

Exit codes:
  0  Everything that was polled has answered
  1  Something failed, or nothing was polled";

pub const STATUS: &str = "\
Examples:
  hsp status --watch             Follow the service
  hsp status --group 'Line 3'    Which devices of line 3 are down, since when?
  hsp status --brief             As a check for Nagios, Icinga or Zabbix

Exit codes:
  0  HSP is running
  1  HSP is degraded
  2  HSP is absent, frozen, has no stream to the Core, or is stopping
  3  A wrong option, configuration or group";

pub const RELOAD: &str = "\
Changes to http_polling and logging.level take effect, and each failing
endpoint is tried at once. Other changes need a restart.

Examples:
  sudo hsp reload                After editing the inventory, or after repairs

Exit codes:
  0  The reload was applied
  1  It was refused and nothing has changed, or HSP did not answer";

pub const SPOOL: &str = "\
These commands verify checksums, and work whether or not HSP is running.

Examples:
  sudo hsp spool list
  hsp spool export --dir copy/ > samples.jsonl
  sudo hsp spool export --set-aside --out refused/
  sudo hsp spool retry           After the Core has been fixed

Exit codes:
  0  It worked
  1  It did not work, or list or export found damage";

#[derive(Clone, Copy, ValueEnum)]
pub enum Document {
    /// The manual page
    Man,
    /// Completions for bash
    Bash,
    /// Completions for zsh
    Zsh,
    /// Completions for fish
    Fish,
}

pub fn generate(document: Document, mut command: Command) -> CommandResult {
    let mut text = Vec::new();
    let mut complete = |shell| clap_complete::generate(shell, &mut command, "hsp", &mut text);
    match document {
        Document::Bash => complete(Shell::Bash),
        Document::Zsh => complete(Shell::Zsh),
        Document::Fish => complete(Shell::Fish),
        Document::Man => write_manual(command, &mut text)?,
    }
    io::stdout().write_all(&text)?;
    Ok(Exit::Good)
}

/// One page, with each command's help as a section.
fn write_manual(mut command: Command, out: &mut Vec<u8>) -> io::Result<()> {
    command.build();
    let man = Man::new(command.clone());
    man.render_title(out)?;
    man.render_name_section(out)?;
    man.render_synopsis_section(out)?;
    let mut roff = Roff::new();
    let mut section = |title: &str, text: &str| {
        roff.control("SH", [title])
            .control("nf", [])
            .text([roman(text.trim_end())])
            .control("fi", []);
    };
    section("DESCRIPTION", &command.render_help().to_string());
    for mut command in subcommands(&command) {
        let title = command.get_bin_name().unwrap_or_default().to_uppercase();
        section(&title, &command.render_help().to_string());
    }
    section(
        "FILES",
        "/etc/hsp/hsp.json        The configuration\n/usr/share/doc/hsp/docs  The full manual",
    );
    roff.to_writer(out)
}

/// At any depth, each after its parent.
fn subcommands(command: &Command) -> Vec<Command> {
    let shown =
        command.get_subcommands().filter(|sub| sub.get_name() != "help" && !sub.is_hide_set());
    shown.flat_map(|sub| [vec![sub.clone()], subcommands(sub)].concat()).collect()
}
