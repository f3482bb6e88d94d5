//! The fleet: the entries of `endpoints`, then the rows of `endpoints_file`.
//!
//! Each endpoint starts from its group's settings, which start from the common ones.

mod columns;
mod file;
mod groups;
mod list;
mod row;
mod table;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::path::Path;

use jsonc_parser::ast::Value;

use super::endpoint::Endpoint;
use super::reader::{self, Findings, Section};
use crate::text;
use columns::Headings;
use groups::Groups;

const MAX_ENDPOINTS: usize = 50_000;
const MAX_LABEL_CHARS: usize = 200;
const ALLOWED_LABEL: &str = "text of at most 200 characters";

/// Where an endpoint was configured.
#[derive(Clone, Copy)]
enum Origin {
    Array(usize),
    Line(usize),
}

struct Inventory<'a> {
    findings: &'a Findings,
    groups: Groups,
    endpoints: Vec<Endpoint>,
    /// For each URL, its index in `endpoints` and the entry that first named it.
    first_seen: HashMap<String, (usize, Origin)>,
    /// Good and bad.
    entries: usize,
}

/// Reads `groups`, `endpoints`, `columns` and `endpoints_file`.
pub(super) fn read(
    section: &mut Section,
    common: &Endpoint,
    base: &Path,
    warnings: &mut Vec<String>,
) -> Vec<Endpoint> {
    let findings = section.findings;
    let mut inventory = Inventory {
        findings,
        groups: Groups::read(section, common),
        endpoints: Vec::new(),
        first_seen: HashMap::new(),
        entries: 0,
    };
    let key = section.path_of("endpoints");
    match section.raw("endpoints") {
        Some(Value::Array(array)) => inventory.add_array(&key, &array.elements),
        Some(other) => {
            inventory.entries += 1;
            findings.refuse_value(&key, reader::show(other), "allowed: an array");
        }
        None => {}
    }
    let headings = Headings::read(section.section("columns"));
    if let Some(path) = section.optional_path("endpoints_file", base) {
        warnings.extend(file::add(&mut inventory, &path, &headings));
    }
    if !(1..=MAX_ENDPOINTS).contains(&inventory.entries) {
        let or_more = if inventory.entries > 0 { " or more" } else { "" };
        let found = text::count(inventory.entries, "endpoint") + or_more;
        let allowed = format_args!("allowed: 1 to {MAX_ENDPOINTS}, endpoints_file included");
        findings.refuse_value(&key, found, allowed);
    }
    warnings.extend(inventory.groups.warn_of_unused());
    inventory.endpoints
}

impl<'a> Inventory<'a> {
    fn add_array(&mut self, key: &str, entries: &'a [Value<'a>]) {
        self.entries += entries.len();
        if self.entries > MAX_ENDPOINTS {
            return;
        }
        for (index, entry) in entries.iter().enumerate() {
            let path = format!("{key}[{index}]");
            let Some((url, settings)) = self.read_entry(&path, entry) else { continue };
            let (findings, found) = (self.findings, format!("\"{}\"", text::excerpt(url)));
            match settings.with_url(url).map(|new| self.insert(new, Origin::Array(index))) {
                Ok(None) => {}
                Ok(Some(Repeat { origin, .. })) => {
                    let found = format_args!("{found}, the same URL as {origin}");
                    findings.refuse_value(&path, found, "keep one");
                }
                Err(problem) => findings.refuse_value(&path, found, problem),
            }
        }
    }

    /// An entry's URL and settings.
    fn read_entry(&mut self, path: &str, entry: &'a Value<'a>) -> Option<(&'a str, Endpoint)> {
        if let Some(url) = reader::string(entry) {
            return Some((url, self.groups.settings_of(None)));
        }
        if entry.as_object().is_none() {
            let allowed = "allowed: a URL, or an object with \"url\"";
            self.findings.refuse_value(path, reader::show(entry), allowed);
            return None;
        }
        let mut section = Section::new(path.to_owned(), Some(entry), self.findings);
        let [name, group] = ["name", "group"].map(|key| {
            section.value(key, None, ALLOWED_LABEL, |value| {
                reader::or_null(value, |value| label(reader::string(value)?))
            })
        });
        let mut settings = self.groups.settings_of(group.as_deref());
        settings.name = name.filter(|name| !name.is_empty()).map(Into::into);
        settings.read_overrides(&mut section);
        let url = section.raw("url").and_then(reader::string);
        if url.is_none() {
            self.findings.refuse(&section.path_of("url"), "missing; allowed: a URL in quotes");
        }
        Some((url?, settings))
    }

    /// Adds `endpoint`, unless its URL is already there.
    fn insert(&mut self, endpoint: Endpoint, origin: Origin) -> Option<Repeat> {
        match self.first_seen.entry(endpoint.identity()) {
            Entry::Vacant(unseen) => {
                unseen.insert((self.endpoints.len(), origin));
                self.endpoints.push(endpoint);
                None
            }
            Entry::Occupied(seen) => {
                let (index, origin) = *seen.get();
                let first = &self.endpoints[index];
                Some(Repeat {
                    origin,
                    has_same_settings: first.has_settings_of(&endpoint),
                    has_same_labels: first.name == endpoint.name && first.group == endpoint.group,
                })
            }
        }
    }
}

/// How an entry compares with the first one that has its URL.
struct Repeat {
    origin: Origin,
    has_same_settings: bool,
    has_same_labels: bool,
}

impl std::fmt::Display for Origin {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Array(index) => write!(f, "http_polling.endpoints[{index}]"),
            Self::Line(line) => write!(f, "line {line}"),
        }
    }
}

/// A name or a group, on one line and with single spaces. `None` if it is too long.
fn label(text: &str) -> Option<String> {
    let label = text::single_spaced(text);
    (label.chars().count() <= MAX_LABEL_CHARS).then_some(label)
}
