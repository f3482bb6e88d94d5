//! Samples that the Core refuses while it takes others. They are kept, one per file, until the Core
//! takes them after all or an operator drops them.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use super::spool::aside::{self, Orders};
use super::spool::{Job, Output};

const RETRY_AFTER: Duration = Duration::from_secs(60);
/// More than this that the disk has not taken, and nothing more is set aside.
const MAX_UNWRITTEN_BYTES: usize = 4 << 20;
/// Each is a file, which a start has to list.
const MAX_SAMPLES: usize = 100_000;
const LOOK_FOR_ORDERS_EVERY: Duration = Duration::from_millis(500);

pub struct SetAside {
    /// By ID. IDs rise, and retries go in their order.
    samples: BTreeMap<u64, Entry>,
    pub bytes: u64,
    /// The samples from this ID on are still to be tried again.
    pub retry_from: u64,
    next_id: u64,
    /// No retry starts before this.
    postponed: Option<Instant>,
    /// The next to be tried, once it has been read.
    loaded: Option<(u64, Vec<u8>)>,
    /// Files to write, and with `None` to delete.
    changes: VecDeque<(u64, Option<Vec<u8>>)>,
    look_for_orders: Instant,
    /// The URLs whose samples were set aside beyond the limit.
    pub paused: BTreeSet<String>,
}

struct Entry {
    bytes: u64,
    retry: Instant,
    is_written: bool,
}

pub enum Task {
    Change,
    Load(u64),
    Orders,
}

/// What a job has come to.
#[derive(Debug, PartialEq)]
pub enum Done {
    Nothing,
    Written(u64),
    /// The file of a sample was gone or damaged.
    Lost,
    /// `dropped` counts the samples whose files are gone.
    Orders(Orders),
}

impl SetAside {
    pub fn new(files: BTreeMap<u64, u64>, retry_from: u64, now: Instant) -> Self {
        let entry = |(id, bytes)| (id, Entry { bytes, retry: now, is_written: true });
        Self {
            bytes: files.values().sum(),
            next_id: files.keys().last().map_or(0, |id| id + 1).max(retry_from),
            samples: files.into_iter().map(entry).collect(),
            postponed: None,
            loaded: None,
            changes: VecDeque::new(),
            look_for_orders: now,
            paused: BTreeSet::new(),
            retry_from,
        }
    }

    pub fn len(&self) -> usize {
        self.samples.len()
    }

    pub fn unwritten(&self) -> impl Iterator<Item = &Vec<u8>> {
        self.changes.iter().filter_map(|(_, file)| file.as_ref())
    }

    pub fn has_room(&self) -> bool {
        self.unwritten().map(Vec::len).sum::<usize>() < MAX_UNWRITTEN_BYTES
    }

    /// `spool_limit` is the most that the whole spool may take.
    pub fn is_over_limit(&self, spool_limit: u64) -> bool {
        self.bytes > spool_limit / 10 || self.len() > MAX_SAMPLES
    }

    pub fn add(&mut self, message: &[u8], answer: &str, now: Instant) {
        let file = aside::encode(message, answer);
        let entry = Entry { bytes: file.len() as u64, retry: now + RETRY_AFTER, is_written: false };
        self.bytes += entry.bytes;
        self.samples.insert(self.next_id, entry);
        self.changes.push_back((self.next_id, Some(file)));
        self.next_id += 1;
    }

    /// The ID and the message of a sample that is to be sent again now.
    pub fn due(&self, now: Instant) -> Option<(u64, &[u8])> {
        let (id, message) = self.loaded.as_ref().filter(|_| self.postponed <= Some(now))?;
        Some((*id, message))
    }

    /// The Core has taken it. Returns false if an operator has dropped it meanwhile.
    pub fn remove(&mut self, id: u64) -> bool {
        self.forget(id).then(|| self.changes.push_back((id, None))).is_some()
    }

    /// The Core has refused it again.
    pub fn keep(&mut self, id: u64) {
        if self.loaded.take_if(|(loaded, _)| *loaded == id).is_some() {
            self.retry_from = id + 1;
        }
    }

    /// A retry has cost the stream, so the others wait.
    pub fn postpone(&mut self, now: Instant) {
        self.postponed = Some(now + RETRY_AFTER);
    }

    pub fn next_job(&mut self, now: Instant) -> Option<(Task, Job)> {
        if let Some((id, file)) = self.changes.front() {
            let name = aside::name(*id);
            let job = match file {
                Some(bytes) => Job::Append { name, len: 0, bytes: bytes.clone() },
                None => Job::Remove(name),
            };
            return Some((Task::Change, job));
        }
        if self.len() > 0 && self.look_for_orders <= now {
            self.look_for_orders = now + LOOK_FOR_ORDERS_EVERY;
            return Some((Task::Orders, Job::TakeOrders));
        }
        let (id, _) = self.next_retry().filter(|(_, entry)| entry.retry <= now)?;
        Some((Task::Load(*id), Job::ReadSetAside(*id)))
    }

    pub fn finish(&mut self, task: Task, output: Output, now: Instant) -> Done {
        match (task, output) {
            (Task::Change, _) => match self.changes.pop_front() {
                Some((id, Some(_))) => {
                    self.samples.entry(id).and_modify(|entry| entry.is_written = true);
                    Done::Written(id)
                }
                _ => Done::Nothing,
            },
            (Task::Load(id), Output::Message(Some(message))) => {
                self.loaded = Some((id, message));
                Done::Nothing
            }
            (Task::Load(id), _) => {
                self.remove(id);
                Done::Lost
            }
            (Task::Orders, Output::Orders(orders, left)) => {
                let is_gone =
                    |(id, entry): &(&u64, &Entry)| entry.is_written && !left.contains_key(id);
                let gone = Vec::from_iter(self.samples.iter().filter(is_gone).map(|(id, _)| *id));
                for id in &gone {
                    self.forget(*id);
                }
                if orders.retry {
                    (self.retry_from, self.postponed, self.loaded) = (0, None, None);
                    self.samples.values_mut().for_each(|entry| entry.retry = now);
                }
                Done::Orders(Orders { dropped: gone.len() as u64, ..orders })
            }
            (Task::Orders, _) => Done::Nothing,
        }
    }

    /// The times at which there can be something to do.
    pub fn timers(&self) -> [Option<Instant>; 3] {
        let orders = (self.len() > 0).then_some(self.look_for_orders);
        [orders, self.next_retry().map(|(_, entry)| entry.retry), self.postponed]
    }

    fn next_retry(&self) -> Option<(&u64, &Entry)> {
        self.samples.range(self.retry_from..).next().filter(|_| self.loaded.is_none())
    }

    fn forget(&mut self, id: u64) -> bool {
        self.loaded.take_if(|(loaded, _)| *loaded == id);
        self.samples.remove(&id).inspect(|entry| self.bytes -= entry.bytes).is_some()
    }
}
