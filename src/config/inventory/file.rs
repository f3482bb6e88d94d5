//! `endpoints_file`: from its bytes to endpoints, problems and warnings.

use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};

use super::columns::{self, Headings};
use super::row::{Mistake, Row, quoted};
use super::{Inventory, MAX_ENDPOINTS, Origin, Repeat, list, table};
use crate::config::repeats::Repeats;
use crate::config::text_file;

const KEY: &str = "http_polling.endpoints_file";
/// The detector is slow, and this much text with accents is plenty for it.
const DETECTOR_BYTES: usize = 64 * 1024;

/// Adds the file's endpoints, and returns its warnings.
pub fn add(inventory: &mut Inventory, path: &Path, headings: &Headings) -> Vec<String> {
    let name = format!("{KEY} {}", path.file_name().unwrap_or_default().display());
    let mut file = File { inventory, name, warnings: Repeats::default() };
    match file.read_rows(path, headings) {
        Ok(rows) => file.add_rows(&rows),
        Err((place, problem)) => {
            file.inventory.entries += 1;
            file.inventory.findings.refuse(&place, problem);
        }
    }
    file.warnings.into_messages()
}

struct File<'a, 'b> {
    inventory: &'a mut Inventory<'b>,
    name: String,
    warnings: Repeats,
}

impl File<'_, '_> {
    /// Stops at the first row past the limit. An error has a place and a problem.
    fn read_rows(&self, path: &Path, headings: &Headings) -> Result<Vec<Row>, (String, String)> {
        let findings = self.inventory.findings;
        let text = text_file::read(path, encoding_of).map_err(|cause| (KEY.to_owned(), cause))?;
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        findings.hash.borrow_mut().update(text.as_bytes());
        let max_rows = (MAX_ENDPOINTS + 1).saturating_sub(self.inventory.entries);
        let extension = path.extension().unwrap_or_default();
        if !["csv", "tsv"].iter().any(|table| extension.eq_ignore_ascii_case(table)) {
            if headings.has_mapping() {
                findings.note("http_polling.columns has no effect on a plain list".to_owned());
            }
            return Ok(list::rows(&text, headings).take(max_rows).collect());
        }
        let table = table::read(&text, headings, max_rows)
            .map_err(|(line, problem)| (format!("{}, line {line}", self.name), problem))?;
        if !table.ignored_columns.is_empty() {
            let ignored = columns::list(&table.ignored_columns);
            findings.note(format!(
                "ignored columns: {ignored}; to use one, put it in http_polling.columns, as in \
                 {{ \"name\": \"HEADING\" }} or {{ \"group\": \"HEADING\" }}"
            ));
        }
        Ok(table.rows)
    }

    fn add_rows(&mut self, rows: &[Row]) {
        if self.inventory.entries + rows.len() > MAX_ENDPOINTS {
            self.inventory.entries += rows.len();
            return;
        }
        if self.inventory.entries == 0 && rows.iter().all(|row| row.address().is_none()) {
            self.inventory.entries += 1;
            let problem = "found 0 endpoints; allowed: at least one row with a URL or host";
            return self.inventory.findings.refuse(&self.name, problem);
        }
        let words_are_rare =
            rows.iter().filter(|row| row.address_is_a_word()).count() * 2 <= rows.len();
        for row in rows {
            let Some(address) = row.address() else {
                self.warn(row, "a row with no address", "it is not polled");
                continue;
            };
            self.inventory.entries += 1;
            if words_are_rare && row.address_is_a_word() {
                let rule = "it is polled as a host name; if it is not one, clear the cell";
                self.warn(row, &quoted(address), rule);
            }
            if let Err(Mistake { found, rule }) = self.add_row(row, address) {
                let place = Origin::Line(row.line).to_string();
                let message = || format!("{}, {place}: found {found}; {rule}", self.name);
                self.inventory.findings.refuse_repeated(&rule, &place, message);
            }
        }
    }

    fn add_row(&mut self, row: &Row, address: &str) -> Result<(), Mistake> {
        let endpoint = row.endpoint(&mut self.inventory.groups)?;
        if row.has_only_a_host() && !endpoint.has_default_path() {
            let rule = "with no path it is polled at /; set http_polling.path";
            self.warn(row, &quoted(address), rule);
        }
        let url = endpoint.url.clone();
        let Some(Repeat { origin, has_same_settings, has_same_labels }) =
            self.inventory.insert(endpoint, Origin::Line(row.line))
        else {
            return Ok(());
        };
        let found = format!("{}, the same URL as {origin}", quoted(&url));
        if !has_same_settings {
            return Err(Mistake { found, rule: "its settings differ; keep one".to_owned() });
        }
        let rule = if has_same_labels {
            "a repeated URL counts once"
        } else {
            "a repeated URL counts once, with its first name and group; is the address right?"
        };
        self.warn(row, &found, rule);
        Ok(())
    }

    fn warn(&mut self, row: &Row, found: &str, rule: &str) {
        let place = Origin::Line(row.line).to_string();
        self.warnings
            .add(rule, &place, || format!("{}, {place}: found {found}; {rule}", self.name));
    }
}

fn encoding_of(bytes: &[u8]) -> &'static Encoding {
    if str::from_utf8(bytes).is_ok() {
        return UTF_8;
    }
    let lines = bytes.split_inclusive(|byte| b"\r\n".contains(byte));
    let sample = lines.filter(|line| !line.is_ascii()).flatten().copied().take(DETECTOR_BYTES);
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(&Vec::from_iter(sample), false);
    detector.guess(None, Utf8Detection::Allow)
}
