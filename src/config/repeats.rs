//! Messages about a configuration. One mistake that repeats is reported once.

use crate::text;

/// More would scroll the first ones away, and a 16 MiB file can hold millions.
const MAX_MESSAGES: usize = 100;
const MAX_OTHER_PLACES: usize = 4;

#[derive(Default)]
pub struct Repeats {
    mistakes: Vec<Mistake>,
    unlisted: usize,
}

struct Mistake {
    kind: String,
    first: String,
    other_places: Vec<String>,
    count: usize,
}

impl Repeats {
    /// Of the messages of one `kind`, the first is kept whole and the next few by their `place`.
    pub fn add(&mut self, kind: &str, place: &str, message: impl FnOnce() -> String) {
        if let Some(mistake) = self.mistakes.iter_mut().find(|mistake| mistake.kind == kind) {
            mistake.count += 1;
            if mistake.other_places.len() < MAX_OTHER_PLACES {
                mistake.other_places.push(place.to_owned());
            }
        } else if self.mistakes.len() < MAX_MESSAGES {
            let (kind, first) = (kind.to_owned(), message());
            self.mistakes.push(Mistake { kind, first, other_places: Vec::new(), count: 1 });
        } else {
            self.unlisted += 1;
        }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &str> {
        self.mistakes.iter().map(|mistake| mistake.kind.as_str())
    }

    pub fn into_messages(self) -> Vec<String> {
        let describe = |Mistake { first, other_places, count, .. }| {
            let places = other_places.join(", ");
            text::printable(&match count - 1 - other_places.len() {
                _ if count == 1 => first,
                0 => format!("{first} ({count} times: also {places})"),
                more => format!("{first} ({count} times: also {places} and {more} more)"),
            })
        };
        let unlisted = (self.unlisted > 0).then(|| format!("and {} more", self.unlisted));
        self.mistakes.into_iter().map(describe).chain(unlisted).collect()
    }
}
