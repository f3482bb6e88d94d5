//! `--out DIR`: a directory with one file per body.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use crate::text;

/// With the time and a number, a name stays within what file systems allow.
const MAX_NAME_CHARS: usize = 150;

pub struct BodyDirectory(PathBuf);

impl BodyDirectory {
    pub fn create(path: &Path) -> Result<Self, String> {
        let directory = Self(path.to_owned());
        fs::create_dir_all(path).map_err(|error| directory.cannot_save(&error))?;
        Ok(directory)
    }

    /// Names the file by time and URL, in characters that are safe anywhere. No file is ever
    /// overwritten.
    pub fn save(&self, timestamp: &str, url: &str, body: &[u8]) -> Result<(), String> {
        let address = url.split_once("://").map_or(url, |(_, rest)| rest);
        let stem = format!("{}_{}", safe(&timestamp.replace(':', "")), safe(address));
        let saved = self.create_file(&stem).and_then(|mut file| file.write_all(body));
        saved.map_err(|error| self.cannot_save(&error))
    }

    fn create_file(&self, stem: &str) -> io::Result<File> {
        let mut copy = 1;
        loop {
            let name = if copy == 1 { format!("{stem}.bin") } else { format!("{stem}.{copy}.bin") };
            match File::create_new(self.0.join(name)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => copy += 1,
                file => return file,
            }
        }
    }

    fn cannot_save(&self, error: &io::Error) -> String {
        format!("cannot save to {}: {}; see --out", self.0.display(), text::cause(error))
    }
}

fn safe(text: &str) -> String {
    let keep = |c: char| if c.is_ascii_alphanumeric() || ".-".contains(c) { c } else { '_' };
    text.chars().take(MAX_NAME_CHARS).map(keep).collect()
}
