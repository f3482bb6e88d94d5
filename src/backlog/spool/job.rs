//! One piece of work on the disk. The backlog chooses it, and a thread of the spool runs it with no
//! lock held.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use super::aside::{self, Orders};
use super::disk::{Disk, unless_missing};
use super::format::Position;
use super::ledger::Ledger;
use crate::message;

/// More than one append takes, so that reading outruns writing.
pub const READ_BYTES: usize = 1 << 20;
const PROBE: &str = "write-test";

#[derive(Debug)]
pub enum Job {
    Append {
        name: String,
        len: u64,
        bytes: Vec<u8>,
    },
    /// Finds out whether an append of this many bytes would work again.
    TestAppend(usize),
    /// The first unbroken run of the records with these indexes.
    Read {
        name: String,
        start: Position,
        indexes: Range<u64>,
    },
    WriteLedger(Ledger),
    Remove(String),
    Sync(String),
    List,
    ReadSetAside(u64),
    TakeOrders,
}

#[derive(Debug, Default)]
pub enum Output {
    #[default]
    Done,
    /// With the space that is free now.
    Written(Option<u64>),
    Read(Run),
    Listing(Vec<(String, u64)>),
    Message(Option<Vec<u8>>),
    /// With the set-aside files that are left.
    Orders(Orders, BTreeMap<u64, u64>),
}

/// Records with consecutive indexes.
#[derive(Debug)]
pub struct Run {
    pub first_index: u64,
    /// Each message, with the age of its sample.
    pub messages: Vec<(Vec<u8>, Duration)>,
    /// Where to go on.
    pub end: Position,
    pub damaged_bytes: u64,
}

impl Job {
    pub fn run(self, disk: &dyn Disk, clock: SystemTime) -> io::Result<Output> {
        let written = |()| Output::Written(disk.free_bytes().ok());
        match self {
            Self::Append { name, len, bytes } => disk.append(&name, len, &bytes).map(written),
            Self::TestAppend(len) => {
                let tested = disk.overwrite(PROBE, &vec![0; len]);
                tested.and(disk.remove(PROBE)).map(written)
            }
            Self::Read { name, start, indexes } => {
                read(disk, &name, start, indexes, clock).map(Output::Read)
            }
            Self::WriteLedger(ledger) => ledger.write(disk, clock).map(written),
            Self::Remove(name) => unless_missing(disk.remove(&name)).map(written),
            // It may have been delivered and deleted meanwhile.
            Self::Sync(name) => unless_missing(disk.sync(&name)).map(|()| Output::Done),
            Self::List => unless_missing(disk.list("")).map(Output::Listing),
            Self::ReadSetAside(id) => {
                unless_missing(aside::read(disk, id)).map(|found| Output::Message(found.message))
            }
            Self::TakeOrders => match Orders::take(disk)? {
                Some(orders) => Ok(Output::Orders(orders, aside::list(disk)?)),
                None => Ok(Output::Done),
            },
        }
    }
}

/// For the thread dump.
impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Append { name, bytes, .. } => write!(f, "adding {} bytes to {name}", bytes.len()),
            Self::TestAppend(_) => write!(f, "writing {PROBE}"),
            Self::Read { name, indexes, .. } => write!(f, "reading records {indexes:?} of {name}"),
            Self::WriteLedger(ledger) => write!(f, "writing {ledger:?}"),
            Self::Remove(name) => write!(f, "deleting {name}"),
            Self::Sync(name) => write!(f, "syncing ./{name}"),
            Self::List => write!(f, "listing the files"),
            Self::ReadSetAside(id) => write!(f, "reading {}", aside::name(*id)),
            Self::TakeOrders => write!(f, "looking for orders"),
        }
    }
}

impl Output {
    pub fn into_run(self) -> Run {
        let Self::Read(run) = self else { unreachable!("a read gives records") };
        run
    }

    pub fn into_listing(self) -> Vec<(String, u64)> {
        let Self::Listing(listing) = self else { unreachable!("a listing gives names") };
        listing
    }
}

fn read(
    disk: &dyn Disk,
    name: &str,
    start: Position,
    indexes: Range<u64>,
    clock: SystemTime,
) -> io::Result<Run> {
    let mut records = disk.records(name, start)?;
    let mut run =
        Run { first_index: indexes.end, messages: Vec::new(), end: start, damaged_bytes: 0 };
    let mut bytes = 0;
    while bytes < READ_BYTES {
        let (index, message) = match records.next() {
            Ok(Some(record)) => record,
            // The next read meets the error or the damage again, and knows what it has cost.
            Err(_) | Ok(None) if bytes > 0 => break,
            Err(error) => return Err(error),
            Ok(None) => {
                (run.end, run.damaged_bytes) = (records.position, records.damaged_bytes);
                break;
            }
        };
        if index < indexes.start {
            records.damaged_bytes = 0;
            continue;
        }
        let is_next = bytes == 0 || index == run.first_index + run.messages.len() as u64;
        if is_next && index < indexes.end {
            let age =
                message::timestamp_of(message).and_then(|time| clock.duration_since(time).ok());
            run.first_index = run.first_index.min(index);
            run.messages.push((message.to_vec(), age.unwrap_or_default()));
            bytes += message.len();
            (run.end, run.damaged_bytes) = (records.position, records.damaged_bytes);
        } else {
            break;
        }
    }
    Ok(run)
}
