//! What was odd about a reply that HSP could still read, and how a refusal quotes a line.

use crate::status::Failure;
use crate::text;

#[derive(Debug, Default)]
pub struct Notes {
    /// Each appears once.
    pub oddities: Vec<&'static str>,
    /// A device that frames one reply oddly may send bytes after it, so its connection is closed.
    pub has_odd_framing: bool,
}

impl Notes {
    pub(super) fn add(&mut self, oddity: &'static str) {
        if !self.oddities.contains(&oddity) {
            self.oddities.push(oddity);
        }
    }

    pub(super) fn add_framing(&mut self, oddity: &'static str) {
        self.has_odd_framing = true;
        self.add(oddity);
    }
}

/// `problem`, then the line that has it.
pub(super) fn refusal(problem: &str, line: &[u8]) -> Failure {
    Failure::new(format!("{problem}: \"{}\"", shown(line)))
}

pub(super) fn shown(bytes: &[u8]) -> String {
    text::excerpt(&String::from_utf8_lossy(bytes))
}
