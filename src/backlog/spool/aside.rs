//! The files of the samples that are set aside: one each, with the Core's answer.

use std::collections::BTreeMap;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::disk::{Disk, unless_missing};
use super::format::{self, FileName};

pub const DIRECTORY: &str = "set-aside";
/// `hsp spool retry` and `hsp spool drop` add a line here, for the service to find now or at its
/// next start.
const ORDERS: &str = "set-aside/orders";
const MAX_ORDERS_BYTES: usize = 1 << 20;

/// What one file holds. A part that is damaged is `None`.
#[derive(Debug, Default)]
pub struct Content {
    pub message: Option<Vec<u8>>,
    pub answer: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    answer: String,
}

/// What an operator has done.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Orders {
    pub retry: bool,
    pub dropped: u64,
}

pub fn name(id: u64) -> String {
    format!("{DIRECTORY}/{}", FileName::new(id))
}

pub fn encode(message: &[u8], answer: &str) -> Vec<u8> {
    let answer = serde_json::to_vec(&Answer { answer: answer.to_owned() }).expect("it is a string");
    format::file_of(&[message, &answer])
}

pub fn read(disk: &dyn Disk, id: u64) -> io::Result<Content> {
    let mut records = disk.records(&name(id), FileName::new(id).start())?;
    let mut content = Content::default();
    while let Some((index, bytes)) = records.next()? {
        match index {
            0 => content.message = Some(bytes.to_vec()),
            _ => {
                content.answer = serde_json::from_slice(bytes).ok().map(|Answer { answer }| answer)
            }
        }
    }
    Ok(content)
}

/// The length of each file, by its ID.
pub fn list(disk: &dyn Disk) -> io::Result<BTreeMap<u64, u64>> {
    let files = unless_missing(disk.list(DIRECTORY))?.into_iter();
    let named = files.filter_map(|(name, len)| Some((FileName::parse(&name)?, len)));
    let ours = named.filter(|(name, _)| *name == FileName::new(name.number));
    Ok(ours.map(|(name, len)| (name.number, len)).collect())
}

impl Orders {
    /// Leaves them for the service. Root can do so in the service's directory.
    pub fn leave_in(self, directory: &Path) -> io::Result<()> {
        let mut options = OpenOptions::new();
        options.append(true).create(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let mut file = options.open(directory.join(ORDERS))?;
        file.set_permissions(PermissionsExt::from_mode(0o644))?;
        let line = if self.retry { "retry\n".to_owned() } else { format!("{}\n", self.dropped) };
        file.write_all(line.as_bytes())
    }

    /// Reads and deletes them, if there are any.
    pub fn take(disk: &dyn Disk) -> io::Result<Option<Self>> {
        let Some(text) = unless_missing(disk.read_start(ORDERS, MAX_ORDERS_BYTES).map(Some))?
        else {
            return Ok(None);
        };
        disk.remove(ORDERS)?;
        let text = String::from_utf8_lossy(&text);
        Ok(Some(Self {
            retry: text.lines().any(|line| line == "retry"),
            dropped: text.lines().flat_map(str::parse::<u32>).map(u64::from).sum(),
        }))
    }
}
