//! Assertions that several topics share.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Instant, SystemTime};

use super::{Core, Device};

/// Whether `text` holds all the words, in any case.
pub fn says(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(&word.to_lowercase()))
}

pub fn line_with<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    text.lines().find(|line| says(line, words))
}

/// The UTC times that a line holds.
pub fn times_in(line: &str) -> Vec<SystemTime> {
    let words = line.split([' ', ',', '(', ')']);
    Vec::from_iter(
        words.flat_map(|word| humantime::parse_rfc3339(word.trim_end_matches([':', '.', ';']))),
    )
}

#[track_caller]
pub fn assert_says(text: &str, words: &[&str]) {
    assert!(says(text, words), "expected {words:?} in:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, word: &str) {
    assert!(!says(text, &[word]), "did not expect {word:?} in:\n{text}");
}

/// The Core accepted every body that a counting device served. A sample may be late only if it was
/// refused alone. It comes once, apart from each stream's last accepted request, whose
/// acknowledgement can be lost with that stream.
#[track_caller]
pub fn assert_nothing_lost(device: &Device, core: &Core) {
    let requests = core.requests();
    let mut missing = BTreeSet::from_iter(0..device.polls());
    assert!(!missing.is_empty(), "nothing from {}", device.url());
    let (mut may_be_late, mut acknowledged) = (BTreeSet::new(), BTreeSet::new());
    for (index, request) in requests.iter().enumerate() {
        let mut later = requests[index + 1..].iter().filter(|later| later.stream == request.stream);
        let is_last = !later.any(|later| later.accepted);
        for message in request.messages().iter().filter(|message| message.source == device.url()) {
            let number = message.number();
            if !request.accepted {
                may_be_late.extend((request.messages().len() == 1).then_some(number));
                continue;
            }
            let oldest = missing.first().copied().unwrap_or(number);
            assert!(
                number <= oldest || may_be_late.contains(&oldest),
                "{number} came before {oldest}"
            );
            assert!(is_last || acknowledged.insert(number), "{number} came again");
            missing.remove(&number);
        }
    }
    assert_eq!(missing, BTreeSet::new());
}

/// The polls since `start` are no more than one every `period` seconds allows, give or take
/// those at the edges.
#[track_caller]
pub fn assert_no_faster(polls: usize, period: f64, start: Instant) {
    let allowed = start.elapsed().as_secs_f64() / period + 3.0;
    assert!(polls as f64 <= allowed, "{polls} polls, {allowed:.1} allowed");
}

/// Runs the rows of a table side by side. A failure names its row, as the thread's name.
pub fn for_each_case<L: ToString, T: Send>(
    cases: impl IntoIterator<Item = (L, T)>,
    check: impl Fn(T) + Sync,
) {
    const SIDE_BY_SIDE: usize = 8;
    let mut cases = cases.into_iter().peekable();
    let mut failed = Vec::new();
    while cases.peek().is_some() {
        thread::scope(|scope| {
            let rows = Vec::from_iter(cases.by_ref().take(SIDE_BY_SIDE).map(|(label, case)| {
                let thread = thread::Builder::new().name(label.to_string());
                (label, thread.spawn_scoped(scope, || check(case)).unwrap())
            }));
            for (label, row) in rows {
                if row.join().is_err() {
                    failed.push(label.to_string());
                }
            }
        });
    }
    assert!(failed.is_empty(), "failed cases: {failed:?}");
}
