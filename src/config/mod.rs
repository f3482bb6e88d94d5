//! The configuration: finding it, reading it, and saying all that is wrong with it.

mod certificates;
mod endpoint;
mod grpc;
mod headers;
mod inventory;
mod polling;
mod rate;
mod reader;
mod repeats;
mod schema;
mod spool;
#[cfg(test)]
mod tests;
mod text_file;
mod tls;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use jsonc_parser::{CollectOptions, ParseOptions};

use crate::text;
pub use certificates::Fingerprint;
pub use endpoint::{Device, Endpoint};
pub use grpc::{DEFAULT_CORE_PORT, Grpc};
pub use headers::Header;
pub use polling::{BackoffStrategy, Polling, Retries};
pub use rate::RateLimit;
use reader::{Findings, Setting};
pub use schema::{Backpressure, Health, Logging, listen_address};
pub use spool::{Spool, SpoolMode};
pub use tls::{Tls, Trust};

const FILE_NAME: &str = "hsp.json";
const SYSTEM_FILE: &str = "/etc/hsp/hsp.json";

/// JSON as people write it: with comments and trailing commas, and no other liberty.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

#[derive(Debug)]
pub struct Config {
    pub path: PathBuf,
    pub grpc: Grpc,
    pub polling: Polling,
    pub ring_capacity: usize,
    pub backpressure: Backpressure,
    pub spool: Spool,
    pub health: Health,
    pub logging: Logging,
    /// Settings that load, but may not do what their author meant.
    pub warnings: Vec<String>,
    /// Keys and columns that are accepted and have no effect.
    pub notes: Vec<String>,
    /// A checksum of the text, the endpoints file's included.
    pub hash: String,
    settings: BTreeMap<String, Setting>,
}

/// A configuration that cannot be run.
#[derive(Debug)]
pub struct Refusal {
    pub problems: Vec<String>,
    /// With defaults for the bad values. It still says where the log and health are.
    pub rest: Box<Config>,
}

impl Refusal {
    /// A heading, then the problems.
    pub fn lines(&self) -> Vec<String> {
        let heading = format!("the configuration {} cannot be used", self.rest.path.display());
        [heading].into_iter().chain(self.problems.iter().cloned()).collect()
    }
}

impl Config {
    /// `given`, else `hsp.json` beside the executable, in the working directory, or in `/etc/hsp`.
    pub fn locate(given: Option<PathBuf>) -> PathBuf {
        let beside_executable = std::env::current_exe().map(|exe| exe.with_file_name(FILE_NAME));
        let others = [FILE_NAME, SYSTEM_FILE].map(PathBuf::from);
        let places: Vec<_> = beside_executable.into_iter().chain(others).collect();
        let found = || places.iter().find(|place| place.exists()).unwrap_or(&places[0]).clone();
        let path = given.unwrap_or_else(found);
        std::path::absolute(&path).unwrap_or(path)
    }

    pub fn load(path: &Path) -> Result<Self, Refusal> {
        match read_text(path) {
            Ok(text) => Self::parse(&text, path),
            Err(cause) => Err(Self::unreadable(path, format!("{cause}; --config names the file"))),
        }
    }

    /// Reads `text` as if it were the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Self, Refusal> {
        let document = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &SYNTAX)
            .map_err(|error| {
                let (line, column) = (error.line_display(), error.column_display());
                Self::unreadable(
                    path,
                    text::printable(&format!(
                        "line {line}, column {column}: not valid JSON ({})",
                        error.kind()
                    )),
                )
            })?;
        let findings = Findings::new(text, path);
        let config = schema::read(document.value.as_ref(), path, &findings);
        match findings.into_problems() {
            problems if problems.is_empty() => Ok(config),
            problems => Err(Refusal { problems, rest: Box::new(config) }),
        }
    }

    fn unreadable(path: &Path, problem: String) -> Refusal {
        let defaults = schema::read(None, path, &Findings::new("", path));
        Refusal { problems: vec![problem], rest: Box::new(defaults) }
    }

    /// "http_polling.max_retries from 3 to 1", for each key that both have and that differs.
    pub fn changed_settings(&self, new: &Self) -> Vec<String> {
        let describe = |(key, old): (&String, &Setting)| {
            let [old, new] = [old, new.settings.get(key)?].map(|s| s.value.trim_end_matches(".0"));
            (old != new).then(|| format!("{key} from {old} to {new}"))
        };
        self.settings.iter().filter_map(describe).collect()
    }

    /// The keys that differ in `new` and take effect only at a start.
    pub fn changes_needing_restart<'a>(&'a self, new: &Self) -> Vec<&'a str> {
        let reloads = |key: &str| key.starts_with("http_polling.") || key == "logging.level";
        self.settings
            .iter()
            .filter(|(key, old)| !reloads(key) && new.settings.get(*key) != Some(old))
            .map(|(key, _)| key.as_str())
            .collect()
    }
}

/// UTF-8, or whatever a byte-order mark says.
fn read_text(path: &Path) -> Result<String, String> {
    text_file::read(path, |_| encoding_rs::UTF_8)
}
