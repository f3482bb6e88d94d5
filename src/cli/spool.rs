//! `hsp spool`: what a spool holds, and what becomes of the samples that are set aside.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::save::BodyDirectory;
use super::terminal::{self, Page, Tone};
use super::{CommandResult, Exit, Fault, Listing};
use crate::backlog::spool::aside::{self, Orders};
use crate::backlog::spool::{Contents, Directory, Disk};
use crate::status::Timestamp;
use crate::{message, text};

#[derive(clap::Args)]
pub struct Options {
    /// The spool's directory [default: that of the configuration]
    #[arg(long, value_name = "DIR", global = true)]
    dir: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Show the samples, the damage, and each sample that is set aside
    List {
        /// Print one line of JSON
        #[arg(long)]
        json: bool,
        /// List every sample that is set aside, however many there are
        #[arg(long)]
        all: bool,
    },
    /// Print the messages as JSON lines. Changes nothing
    Export {
        /// Save each decoded body as a file in this directory instead
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Only the samples that are set aside
        #[arg(long)]
        set_aside: bool,
    },
    /// Send the samples that are set aside again, now or at HSP's next start
    Retry,
    /// Delete the samples that are set aside
    Drop,
}

#[derive(Default, Serialize)]
struct Summary {
    directory: String,
    /// With those that are set aside.
    samples: u64,
    bytes: u64,
    oldest: Option<Timestamp>,
    newest: Option<Timestamp>,
    lost_samples: u64,
    damaged_bytes: u64,
    damage: Vec<String>,
    set_aside: Vec<SetAside>,
}

#[derive(Serialize)]
struct SetAside {
    url: String,
    timestamp: Option<Timestamp>,
    cause: String,
}

pub fn run(config: Option<PathBuf>, options: Options) -> CommandResult {
    let path = match options.dir {
        Some(path) => path,
        None => super::load_or_defaults(config)?.spool.directory,
    };
    let disk = Directory::new(&path);
    // A mistyped directory must not look like an empty spool.
    disk.list("").map_err(|error| cannot("read", &path, &error))?;
    match options.command {
        Command::List { json, all } => list(&disk, &path, json, Listing { all }),
        Command::Export { out, set_aside } => export(&disk, &path, out, set_aside),
        Command::Retry => order(&disk, &path, true),
        Command::Drop => order(&disk, &path, false),
    }
}

fn list(disk: &Directory, path: &Path, json: bool, listing: Listing) -> CommandResult {
    let mut summary = Summary { directory: path.display().to_string(), ..Summary::default() };
    let contents = Contents::read(disk, false, |message, answer| {
        let timestamp = message::timestamp_of(message).map(Timestamp);
        summary.samples += 1;
        let times =
            [summary.oldest, summary.newest, timestamp].into_iter().flatten().map(|time| time.0);
        (summary.oldest, summary.newest) =
            (times.clone().min().map(Timestamp), times.max().map(Timestamp));
        if let Some(cause) = answer {
            let url = message::source_of(message).unwrap_or_default();
            summary.set_aside.push(SetAside { url, timestamp, cause: cause.to_owned() });
        }
        Ok::<_, Fault>(())
    });
    let Contents { bytes, lost_samples, damaged_bytes, damage } =
        contents.map_err(|error| cannot("read", path, &error))??;
    let summary = Summary { bytes, lost_samples, damaged_bytes, damage, ..summary };
    let mut page = Page::new();
    if json {
        page.json(&serde_json::json!(summary));
    } else {
        describe(&summary, listing, &mut page);
    }
    page.print_if_wanted()?;
    Ok(Exit::good_if(summary.damage.is_empty()))
}

fn describe(summary: &Summary, listing: Listing, page: &mut Page) {
    let time = |time: Option<Timestamp>| time.map_or("-".to_owned(), String::from);
    page.field("Spool", &summary.directory);
    page.field("Samples", &format!("{} in {}", summary.samples, text::size(summary.bytes)));
    page.field("Oldest", &time(summary.oldest));
    page.field("Newest", &time(summary.newest));
    if summary.damage.is_empty() {
        page.field("Damage", "none");
    } else {
        let (lost, bytes) = (text::count(summary.lost_samples, "sample"), summary.damaged_bytes);
        page.field("Damage", &format!("{lost} lost, {}", text::count(bytes, "damaged byte")));
        summary.damage.iter().for_each(|line| page.marked(Tone::Bad, "  - ", line));
    }
    page.field("Set aside", &text::count(summary.set_aside.len(), "sample"));
    let sample = |sample: &SetAside| format!("{} at {}", sample.url, time(sample.timestamp));
    page.failures(summary.set_aside.iter().map(|each| (&*each.cause, sample(each))), listing.all);
}

fn export(
    disk: &Directory,
    path: &Path,
    out: Option<PathBuf>,
    only_set_aside: bool,
) -> CommandResult {
    let bodies = out.as_deref().map(BodyDirectory::create).transpose()?;
    let (mut stdout, mut samples) = (BufWriter::new(io::stdout().lock()), 0);
    let contents = Contents::read(disk, only_set_aside, |message, _| {
        samples += 1;
        let Some(bodies) = &bodies else {
            return Ok::<_, Fault>(stdout.write_all(message).and_then(|()| writeln!(stdout))?);
        };
        let message = crate::stand_in::core::decode_one(message)?;
        Ok(bodies.save(&message.timestamp, &message.source_endpoint, &message.body)?)
    });
    let contents = contents.map_err(|error| cannot("read", path, &error))??;
    stdout.flush()?;
    if let Some(out) = out {
        terminal::remark(&format!("Saved {} in {}", text::count(samples, "sample"), out.display()));
    }
    if !contents.damage.is_empty() {
        let heading =
            format!("the spool has lost {}", text::count(contents.lost_samples, "sample"));
        terminal::complain(
            Tone::Warning,
            "warning: ",
            &[vec![heading], contents.damage.clone()].concat(),
        );
    }
    Ok(Exit::good_if(contents.damage.is_empty()))
}

/// The service logs and counts it when it finds the orders.
fn order(disk: &Directory, path: &Path, retry: bool) -> CommandResult {
    let ids = aside::list(disk).map_err(|error| cannot("read", path, &error))?;
    let mut orders = Orders { retry, dropped: 0 };
    let removed = ids.keys().filter(|_| !retry).try_for_each(|id| {
        disk.remove(&aside::name(*id)).map(|()| orders.dropped += 1).or_else(|error| {
            // The service has just delivered it.
            if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) }
        })
    });
    let left = if ids.is_empty() { Ok(()) } else { orders.leave_in(path) };
    removed.and(left).map_err(|error| cannot("change", path, &error))?;
    let mut page = Page::new();
    page.line(&match (ids.len(), retry) {
        (0, _) => "No sample is set aside.".to_owned(),
        (count, true) => format!(
            "HSP will send {} again, now or at its next start. `hsp spool list` shows what is left.",
            text::count(count, "sample")
        ),
        (_, false) => format!("Deleted {}.", text::count(orders.dropped, "sample")),
    });
    page.print_if_wanted()?;
    Ok(Exit::Good)
}

fn cannot(verb: &str, path: &Path, error: &io::Error) -> String {
    let advice = match error.kind() {
        io::ErrorKind::PermissionDenied => "run this as root or as HSP's user",
        _ => "--dir or spool.directory names the directory",
    };
    format!("cannot {verb} the spool {}: {}; {advice}", path.display(), text::cause(error))
}
