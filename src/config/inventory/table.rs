//! A table as a spreadsheet saves it: which delimiter it has, where its header is, and its rows.

use std::net::IpAddr;

use csv::StringRecord;

use super::columns::{self, Column, Headings, Layout};
use super::list;
use super::row::{Row, trim};

const DELIMITERS: [u8; 3] = [b',', b';', b'\t'];
/// The delimiter and the header are looked for in this much of the file.
const SAMPLE_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Table {
    pub rows: Vec<Row>,
    pub ignored_columns: Vec<String>,
}

/// A line's number and what is wrong there, so that the table cannot be read at all.
pub type Unreadable = (usize, String);

/// Reads up to `max_rows` rows. `text` has `\n` for each line break.
pub fn read(text: &str, headings: &Headings, max_rows: usize) -> Result<Table, Unreadable> {
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    let guesses = DELIMITERS.map(|delimiter| Guess::new(sample, delimiter, headings));
    let Guess { delimiter, header, .. } =
        guesses.into_iter().max_by_key(|guess| guess.fit).expect("there are delimiters");
    let records = Records::new(text, delimiter);
    match header {
        Some((line, header)) => {
            let header = cells(&header);
            let layout = headings.layout(&header).map_err(|problem| (line, problem))?;
            let rows = read_below(records, (line, &header), &layout, max_rows)?;
            Ok(Table { rows, ignored_columns: layout.ignored })
        }
        None => Ok(Table { rows: read_one_column(records, max_rows)?, ..Table::default() }),
    }
}

/// The start of a file, read with one delimiter.
struct Guess {
    delimiter: u8,
    header: Option<(usize, StringRecord)>,
    /// Known headings; then, for a single column, empty cells (a spreadsheet's padding) and cells.
    fit: (usize, usize, usize),
}

impl Guess {
    fn new(sample: &str, delimiter: u8, headings: &Headings) -> Self {
        let mut records = Records::new(sample, delimiter);
        let next_row = || records.next().map(|(line, record)| (line, record.clone()));
        let rows = Vec::from_iter(std::iter::from_fn(next_row));
        let (mut header, mut best) = (None::<&(usize, StringRecord)>, (0, false));
        let (mut empty_cells, mut all_cells) = (0, 0);
        for (index, row) in rows.iter().enumerate() {
            let cells = cells(&row.1);
            let below = rows.get(index + 1).into_iter().flat_map(|(_, record)| record);
            let is_above_addresses = cells.iter().zip(below).any(|(heading, cell)| {
                is_address(trim(cell)) && headings.score([*heading].into_iter()) > 0
            });
            // A lone `#` is the heading of a column of numbers.
            if cells[0].starts_with('#') && cells[0] != "#" && !is_above_addresses {
                continue;
            }
            empty_cells += cells.iter().filter(|cell| cell.is_empty()).count();
            all_cells += cells.len();
            // A title can hold a heading, such as "Address". A header can be repeated.
            let score = (headings.score(cells.into_iter()), is_above_addresses);
            if score > best && header.is_none_or(|header| header.1 != row.1) {
                (header, best) = (Some(row), score);
            }
        }
        Self { delimiter, header: header.cloned(), fit: (best.0, empty_cells, all_cells) }
    }
}

fn read_below(
    mut records: Records,
    (header_line, header): (usize, &[&str]),
    layout: &Layout,
    max_rows: usize,
) -> Result<Vec<Row>, Unreadable> {
    let addresses = [Column::Url, Column::Host].map(|column| layout.index_of(column));
    let has_device = |cells: &[&str]| {
        addresses.iter().flatten().filter_map(|index| cells.get(*index)).any(|c| is_address(c))
    };
    let has_both_addresses = addresses.iter().all(Option::is_some);
    let (mut rows, delimiter) = (Vec::new(), char::from(records.delimiter));
    while rows.len() < max_rows
        && let Some((line, record)) = records.next()
    {
        let cells = cells(record);
        let is_row = |line: &str| {
            let cells = Vec::from_iter(line.split(delimiter).map(|c| trim(c).trim_matches('"')));
            cells.len() >= header.len().min(2) && has_device(&cells)
        };
        check_quotes(line, record, is_row)?;
        if line < header_line && has_device(&cells) && cells.len() >= header.len() {
            let problem = format!("a device above the header; move line {header_line} to the top");
            return Err((line, problem));
        }
        // Exports that were joined, or printed in pages, repeat the header.
        if line <= header_line || cells == header {
            continue;
        }
        let mut row = Row::new(line, layout.pick(&cells), has_both_addresses);
        row.has_extra_cells = cells.iter().skip(header.len()).any(|cell| !cell.is_empty());
        let has_address =
            |index: &usize| *index > 0 && cells.get(*index).is_some_and(|cell| !cell.is_empty());
        let is_comment = cells[0].starts_with("# ") && !addresses.iter().flatten().any(has_address);
        if !is_comment {
            rows.push(row);
        }
    }
    Ok(rows)
}

fn read_one_column(mut records: Records, max_rows: usize) -> Result<Vec<Row>, Unreadable> {
    let (mut rows, mut column) = (Vec::new(), None);
    while rows.len() < max_rows
        && let Some((line, record)) = records.next()
    {
        check_quotes(line, record, is_address)?;
        let mut filled = Vec::new();
        for (index, cell) in cells(record).into_iter().enumerate() {
            let content = list::without_comment(cell);
            filled.extend((!content.is_empty()).then_some((index, content)));
            if content.len() < cell.len() {
                break;
            }
        }
        match filled[..] {
            [] => {}
            [(index, address)] if *column.get_or_insert(index) == index => {
                rows.push(Row::listed(line, address));
            }
            _ => return Err((line, no_header(&cells(record)))),
        }
    }
    Ok(rows)
}

fn no_header(cells: &[&str]) -> String {
    // A device's row can hold a password, so only what may be a header is shown.
    if cells.iter().any(|cell| is_address(cell)) {
        return "several columns and no header; add a first row with the heading \"url\" or \
                \"host\", and put quotes around a URL that holds a comma or semicolon"
            .to_owned();
    }
    format!(
        "no column has the heading \"url\", \"host\" or \"ip\"; found {}; \
         name the column of addresses in http_polling.columns, as {{ \"host\": \"HEADING\" }}",
        columns::list(cells)
    )
}

/// A quote that is not closed makes one cell of the rows after it, and would hide their devices.
fn check_quotes(
    line: usize,
    record: &StringRecord,
    is_row: impl Fn(&str) -> bool,
) -> Result<(), Unreadable> {
    if record.iter().flat_map(|cell| cell.lines().skip(1)).any(is_row) {
        return Err((line, "a quote opens here and hides the next rows; close it".to_owned()));
    }
    Ok(())
}

/// Whether a cell can be nothing but a device's address.
fn is_address(cell: &str) -> bool {
    let host = cell.split([':', '/']).next().unwrap_or_default();
    cell.contains("://") || host.parse::<IpAddr>().is_ok() || cell.parse::<IpAddr>().is_ok()
}

fn cells(record: &StringRecord) -> Vec<&str> {
    record.iter().map(trim).collect()
}

/// The rows that are not empty, each with the number of its first line.
struct Records<'a> {
    text: &'a str,
    delimiter: u8,
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
}

impl<'a> Records<'a> {
    fn new(text: &'a str, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(delimiter).has_headers(false).flexible(true);
        let reader = builder.from_reader(text.as_bytes());
        Self { text, delimiter, reader, record: StringRecord::new() }
    }

    fn next(&mut self) -> Option<(usize, &StringRecord)> {
        loop {
            let start = self.reader.position().clone();
            // Text in memory, with rows of any length, has no errors to give.
            self.reader.read_record(&mut self.record).ok().filter(|found| *found)?;
            if !trim(self.record.as_slice()).is_empty() {
                let rest = self.text.as_bytes()[start.byte() as usize..].iter();
                let blank_lines = rest.take_while(|byte| **byte == b'\n').count();
                return Some((start.line() as usize + blank_lines, &self.record));
            }
        }
    }
}
