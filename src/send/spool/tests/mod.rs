mod damage;
mod directory;
mod errors;
mod queue;

use std::fs;
use std::path::{Path, PathBuf};

use super::{Keeper, Origin, Place, Spool};
use crate::config::{self, SpoolMode};
use crate::testing::at;

/// A spool whose keeper takes its turns when the test says so.
struct Bench {
    spool: Spool,
    keeper: Keeper,
}

fn settings(directory: &Path) -> config::Spool {
    config::Spool { mode: SpoolMode::OnOutage, directory: directory.to_owned(), max_bytes: 1 << 30 }
}

fn names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

fn file(directory: &Path, number: u64) -> PathBuf {
    directory.join(super::format::file_name(number, 0))
}

impl Bench {
    fn open(directory: &Path) -> Self {
        Self::open_with(&settings(directory))
    }

    fn open_with(settings: &config::Spool) -> Self {
        let (spool, keeper) = Spool::open(settings).unwrap();
        Self { spool, keeper }
    }

    fn append(&mut self, messages: impl IntoIterator<Item = impl Into<Vec<u8>>>) {
        messages.into_iter().for_each(|message| self.spool.append(message.into(), Place::Backlog));
        self.keeper.turn(at(0.0));
    }

    fn take(&mut self) -> Option<(String, Origin)> {
        loop {
            let record = self.spool.pop_if(|_| true);
            if record.is_some() || !self.keeper.turn(at(0.0)) {
                return record
                    .map(|record| (String::from_utf8(record.message).unwrap(), record.origin));
            }
        }
    }

    fn take_all(&mut self) -> Vec<String> {
        let messages = std::iter::from_fn(|| self.take()).map(|(message, _)| message).collect();
        assert!(self.spool.is_drained());
        messages
    }

    fn release(&mut self, records: usize) {
        self.spool.release(records);
        self.keeper.turn(at(0.0));
    }

    fn close(self) -> u64 {
        self.keeper.close(at(0.0))
    }
}
