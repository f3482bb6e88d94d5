//! The small file that says which samples the spool should hold, and how the last run ended.

use std::io;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::disk::Disk;
use super::format::{self, FileName};
use crate::status::Timestamp;

pub const NAME: &str = "ledger";
/// It is always this long, so that it needs no space on a full disk, and fits one sector, which a
/// power cut does not tear.
const LEN: usize = 512;

/// Positions are numbers of samples.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    /// The files hold every sample from here up to `written`.
    pub acknowledged: u64,
    pub written: u64,
    pub synced: u64,
    /// Samples before this may have been counted as lost, so a file that turns up is sent.
    pub lost_before: u64,
    /// The set-aside samples from this one on are still to be tried again.
    pub retry_from: u64,
    pub stopped_cleanly: bool,
}

#[derive(Serialize, Deserialize)]
struct Stamped {
    #[serde(flatten)]
    ledger: Ledger,
    time: Timestamp,
}

impl Ledger {
    /// With the time when it was written. `None` if it is damaged.
    pub fn read(disk: &dyn Disk) -> io::Result<Option<(Self, SystemTime)>> {
        let mut records = disk.records(NAME, FileName::new(0).start())?;
        let stamped = records.next()?.and_then(|(_, json)| serde_json::from_slice(json).ok());
        Ok(stamped.map(|Stamped { ledger, time }| (ledger, time.0)))
    }

    pub fn write(self, disk: &dyn Disk, clock: SystemTime) -> io::Result<()> {
        let json = serde_json::to_vec(&Stamped { ledger: self, time: Timestamp(clock) })?;
        let mut file = format::file_of(&[&json]);
        file.resize(LEN, b'\n');
        disk.overwrite(NAME, &file)
    }
}
