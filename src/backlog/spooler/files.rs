//! Which file holds which samples, and how much space they may take.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use crate::backlog::spool::SpoolFile;

pub struct Files {
    /// Oldest first.
    list: VecDeque<SpoolFile>,
    bytes: u64,
    max_bytes: Option<u64>,
    pub free_bytes: u64,
    /// Files that are left as they are, since part of them cannot be read.
    pub unreadable: usize,
}

/// The most that a spool of `bytes` may grow to.
pub fn space_limit(max_bytes: Option<u64>, bytes: u64, free_bytes: u64) -> u64 {
    max_bytes.unwrap_or(bytes.saturating_add(free_bytes) / 2)
}

impl Files {
    pub fn new(list: Vec<SpoolFile>, unreadable: usize, max_bytes: Option<u64>) -> Self {
        Self {
            bytes: list.iter().map(|file| file.bytes).sum(),
            unreadable: unreadable + list.iter().filter(|file| file.is_kept).count(),
            // Until the first write has found out.
            free_bytes: u64::MAX,
            list: list.into(),
            max_bytes,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// `other_bytes` are those of the set-aside samples.
    pub fn limit(&self, other_bytes: u64) -> u64 {
        space_limit(self.max_bytes, self.bytes + other_bytes, self.free_bytes)
    }

    pub fn oldest(&self) -> Option<&SpoolFile> {
        self.list.front()
    }

    pub fn newest(&self) -> Option<&SpoolFile> {
        self.list.back()
    }

    /// The files that hold `number` or anything later.
    pub fn from(&self, number: u64) -> impl Iterator<Item = &SpoolFile> {
        self.list.range(self.index_of(number)..)
    }

    /// Adds a file, or notes that the newest has grown.
    pub fn put(&mut self, file: SpoolFile) {
        let before = self.list.pop_back_if(|newest| newest.name == file.name);
        self.bytes += file.bytes - before.map_or(0, |before| before.bytes);
        self.list.push_back(file);
    }

    pub fn take_oldest_if(
        &mut self,
        is_done: impl FnOnce(&SpoolFile) -> bool,
    ) -> Option<SpoolFile> {
        self.list.pop_front_if(|file| is_done(file)).inspect(|file| self.bytes -= file.bytes)
    }

    /// The file that holds `number` is not to be deleted.
    pub fn keep(&mut self, number: u64) {
        let index = self.index_of(number);
        self.unreadable += usize::from(!std::mem::replace(&mut self.list[index].is_kept, true));
    }

    /// The samples of the files that a listing of the directory lacks, or shows cut short.
    pub fn missing_from(&self, listing: Vec<(String, u64)>) -> Vec<Range<u64>> {
        let found = HashMap::<_, _>::from_iter(listing);
        let is_missing = |file: &&SpoolFile| found.get(&file.name.to_string()) < Some(&file.bytes);
        self.list.iter().filter(is_missing).map(|file| file.first..file.end).collect()
    }

    fn index_of(&self, number: u64) -> usize {
        self.list.partition_point(|file| file.end <= number)
    }
}
