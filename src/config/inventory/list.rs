//! A plain list: one address per line, and `#` comments.

use super::columns::Headings;
use super::row::{Row, trim};

pub fn rows<'a>(text: &'a str, headings: &'a Headings) -> impl Iterator<Item = Row> {
    let lines = text.lines().map(without_comment).zip(1..).filter(|(line, _)| !line.is_empty());
    // A column that was copied from a table may come with its heading.
    let lines = lines
        .enumerate()
        .filter(|(index, (line, _))| *index > 0 || headings.score(std::iter::once(*line)) == 0);
    lines.map(|(_, (address, line))| Row::listed(line, address))
}

/// No address holds a space, so a `#` after one begins a comment too.
pub fn without_comment(line: &str) -> &str {
    let line = trim(line);
    let begins_comment =
        |at: &usize| line[..*at].chars().next_back().is_none_or(char::is_whitespace);
    let end = line.match_indices('#').map(|(at, _)| at).find(begins_comment);
    trim(&line[..end.unwrap_or(line.len())])
}

/// Whether a line has several cells. Other commas and semicolons are part of the URL.
pub fn is_table_row(line: &str) -> bool {
    const SEPARATORS: [char; 3] = [';', ',', '\t'];
    let is_url = |cell: &str| {
        let cell = cell.trim_start_matches([' ', '"']).to_ascii_lowercase();
        cell.starts_with("http://") || cell.starts_with("https://")
    };
    let after_scheme = line.split_once("://").map_or(line, |(_, rest)| rest);
    let host = after_scheme.split(['/', '?']).next().unwrap_or_default();
    line.ends_with(SEPARATORS)
        || host.contains(SEPARATORS)
        || line.contains(SEPARATORS) && line.contains(char::is_whitespace)
        || line.split(SEPARATORS).skip(1).any(is_url)
}
