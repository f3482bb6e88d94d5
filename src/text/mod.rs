//! Words and numbers for people, and foreign text made safe to show.

#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const EXCERPT_CHARS: usize = 200;

/// Escapes whatever could end a line or steer a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let reorders_or_breaks = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if c.is_control() || reorders_or_breaks {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// Foreign text for a message: printable, short, and without a URL's `user:password@`.
pub fn excerpt(text: &str) -> String {
    let text = match text.rsplit_once('@') {
        Some((before, host)) => {
            let scheme = ["http://", "https://"].into_iter().find(|s| before.starts_with(s));
            &format!("{}***@{host}", scheme.unwrap_or_default())
        }
        None => text,
    };
    shorten(text, EXCERPT_CHARS)
}

/// Foreign text for a message: printable, and cut after `max_chars`.
pub fn shorten(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => printable(&text[..end]) + "...",
        None => printable(text),
    }
}

/// "connection refused", where the error itself says "Connection refused (os error 111)".
pub fn cause(error: &io::Error) -> String {
    let text = error.to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_lowercase(),
        None => text,
    }
}

/// UTC to the millisecond. A clock set outside 1970 to 9999 reads as the nearer end.
pub fn timestamp(time: SystemTime) -> humantime::Rfc3339Timestamp {
    let end_of_9999 = UNIX_EPOCH + Duration::from_secs(253_402_300_799);
    humantime::format_rfc3339_millis(time.clamp(UNIX_EPOCH, end_of_9999))
}

/// "0.25 s", "30 s", "2 h 5 min".
pub fn duration(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{} s", duration.as_millis() as f64 / 1000.0),
        1..600 => format!("{} s", (duration.as_millis() / 100) as f64 / 10.0),
        seconds @ 600..3600 => format!("{} min", seconds / 60),
        seconds @ 3600..172_800 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// "512 B", "4.0 KiB", "1.5 GiB".
pub fn size(bytes: u64) -> String {
    let units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match bytes.checked_ilog(1024).unwrap_or(0) {
        0 => format!("{bytes} B"),
        power => {
            let scaled = bytes as f64 / 1024_u64.pow(power) as f64;
            format!("{scaled:.1} {}", units[power as usize])
        }
    }
}

/// "1 device", "2 devices".
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    match number.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        number => format!("{number} {noun}s"),
    }
}

/// "a, b, c and 7 more".
pub fn first_few(items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = items.len().saturating_sub(most);
    let shown = items.take(most).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown} and {more} more") }
}

/// `Pump 3 (Line 2, http://10.0.1.7/diag)`, with the parts that there are.
pub fn titled(name: Option<&str>, group: Option<&str>, url: &str) -> String {
    match (name, group) {
        (Some(name), Some(group)) => format!("{name} ({group}, {url})"),
        (Some(name), None) => format!("{name} ({url})"),
        (None, Some(group)) => format!("{url} ({group})"),
        (None, None) => url.to_owned(),
    }
}

/// The one of `known` that `word` is probably a misspelling of.
pub fn nearest<'a>(word: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let scored = known.map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known));
    let likely = scored.filter(|(likeness, _)| *likeness > 0.8);
    likely.max_by(|a, b| a.0.total_cmp(&b.0).then(b.1.cmp(a.1))).map(|(_, known)| known)
}

/// Groups items by their cause, the commonest cause first.
pub fn by_cause<'a, T>(items: impl Iterator<Item = (&'a str, T)>) -> Vec<(&'a str, Vec<T>)> {
    let mut groups: HashMap<&str, Vec<T>> = HashMap::new();
    for (cause, item) in items {
        groups.entry(cause).or_default().push(item);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(cause, items)| (std::cmp::Reverse(items.len()), *cause));
    groups
}

/// On one line, trimmed, and with single spaces.
pub fn single_spaced(text: &str) -> String {
    Vec::from_iter(text.split_whitespace()).join(" ")
}
