//! A disk in memory, which can be slow, full or broken, and can lose what was not synced.

use std::collections::BTreeMap;
use std::io::{self, Cursor, ErrorKind, Read};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use crate::backlog::spool::Disk;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Faults {
    /// Nothing can be added.
    pub is_full: bool,
    /// Not even the ledger can be written, and nothing can be deleted.
    pub is_read_only: bool,
    pub fails_syncs: bool,
    /// The error number of every read.
    pub read_error: Option<i32>,
    /// How long a job takes, in seconds. The pipeline applies these.
    pub file_delay: f64,
    pub sync_delay: f64,
}

#[derive(Default)]
pub struct State {
    pub faults: Faults,
    pub capacity: Option<u64>,
    /// All that was ever appended, and all that a sync has sent to the device.
    pub appended_bytes: usize,
    pub synced_bytes: usize,
    pub failed_syncs: usize,
    /// The name of each file or directory that was synced, in order.
    pub syncs: Vec<String>,
    pub overwrites: usize,
    read_bytes: Arc<AtomicUsize>,
    names: BTreeMap<String, usize>,
    /// What a power cut would leave of them.
    synced_names: BTreeMap<String, usize>,
    files: Vec<File>,
}

#[derive(Default)]
struct File {
    bytes: Arc<Vec<u8>>,
    synced_len: usize,
    /// For a file that is written over.
    synced_bytes: Option<Arc<Vec<u8>>>,
    /// What a failed sync has kept from ever reaching the device.
    holes: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct MemoryDisk(Mutex<State>);

struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

struct Counted(Cursor<Shared>, Arc<AtomicUsize>);

impl Read for Counted {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        self.0.read(room).inspect(|len| _ = self.1.fetch_add(*len, Ordering::Relaxed))
    }
}

impl MemoryDisk {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Since the last call.
    pub fn take_read_bytes(&self) -> usize {
        self.state().read_bytes.swap(0, Ordering::Relaxed)
    }

    /// The files that hold samples, oldest first.
    pub fn spool_files(&self) -> Vec<String> {
        self.state().names.keys().filter(|name| name.ends_with(".spool")).cloned().collect()
    }

    pub fn content(&self, name: &str) -> Vec<u8> {
        self.state().file(name).unwrap().bytes.to_vec()
    }

    /// Creates or replaces a file, as someone else would.
    pub fn put(&self, name: &str, bytes: &[u8]) {
        let file =
            File { bytes: bytes.to_vec().into(), synced_len: bytes.len(), ..File::default() };
        let state = &mut *self.state();
        state.files.push(file);
        state.names.insert(name.to_owned(), state.files.len() - 1);
    }

    pub fn edit(&self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(Arc::make_mut(&mut self.state().file(name).unwrap().bytes));
    }

    /// The kernel may or may not have written what was not synced.
    pub fn cut_power(&self, random: &mut Rng) {
        let state = &mut *self.state();
        if random.bool() {
            state.names = state.synced_names.clone();
        }
        state.synced_names = state.names.clone();
        for file in &mut state.files {
            let len = if random.bool() {
                file.synced_len
            } else {
                random.usize(file.synced_len..=file.bytes.len())
            };
            match &mut file.synced_bytes {
                Some(synced) if random.bool() => file.bytes = synced.clone(),
                Some(synced) => *synced = file.bytes.clone(),
                None => Arc::make_mut(&mut file.bytes).truncate(len),
            }
            for hole in file.holes.drain(..) {
                Arc::make_mut(&mut file.bytes)
                    .iter_mut()
                    .take(hole.end)
                    .skip(hole.start)
                    .for_each(|byte| *byte = 0);
            }
            file.synced_len = file.bytes.len();
        }
    }
}

impl State {
    fn file(&mut self, name: &str) -> io::Result<&mut File> {
        Ok(&mut self.files
            [*self.names.get(name).ok_or(io::Error::from_raw_os_error(libc::ENOENT))?])
    }

    fn allow_writing(&self, needs_space: bool) -> io::Result<()> {
        match self.faults {
            Faults { is_read_only: true, .. } => Err(io::Error::from_raw_os_error(libc::EROFS)),
            Faults { is_full: true, .. } if needs_space => {
                Err(io::Error::from_raw_os_error(libc::ENOSPC))
            }
            _ => Ok(()),
        }
    }

    fn create(&mut self, name: &str, file: File) -> io::Result<()> {
        if self.names.contains_key(name) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.files.push(file);
        self.names.insert(name.to_owned(), self.files.len() - 1);
        Ok(())
    }
}

/// The name within `directory`, if the file is right there.
fn name_in<'a>(directory: &str, path: &'a str) -> Option<&'a str> {
    let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
    (parent == directory).then_some(name)
}

impl Disk for MemoryDisk {
    fn list(&self, directory: &str) -> io::Result<Vec<(String, u64)>> {
        let state = self.state();
        let entry = |(path, file): (&String, &usize)| {
            Some((name_in(directory, path)?.to_owned(), state.files[*file].bytes.len() as u64))
        };
        Ok(state.names.iter().filter_map(entry).collect())
    }

    fn open(&self, name: &str, offset: u64) -> io::Result<Box<dyn Read>> {
        let mut state = self.state();
        let mut file = Cursor::new(Shared(state.file(name)?.bytes.clone()));
        file.set_position(offset);
        let file = Counted(file, state.read_bytes.clone());
        state
            .faults
            .read_error
            .map_or(Ok(Box::new(file)), |code| Err(io::Error::from_raw_os_error(code)))
    }

    fn append(&self, name: &str, len: u64, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state();
        state.allow_writing(true)?;
        if len == 0 {
            state.create(name, File::default())?;
        }
        let file = Arc::make_mut(&mut state.file(name)?.bytes);
        file.resize(len as usize, 0);
        file.extend_from_slice(bytes);
        state.appended_bytes += bytes.len();
        Ok(())
    }

    fn overwrite(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut state = self.state();
        state.allow_writing(!state.names.contains_key(name))?;
        let _ = state.create(name, File { synced_bytes: Some(Arc::default()), ..File::default() });
        state.file(name)?.bytes = bytes.to_vec().into();
        state.overwrites += 1;
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.state();
        state.allow_writing(false)?;
        if state.names.contains_key(to) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        let file = state.names.remove(from).ok_or(ErrorKind::NotFound)?;
        state.names.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.state();
        state.allow_writing(false)?;
        let file = state.names.remove(name).ok_or(ErrorKind::NotFound)?;
        if !state.synced_names.values().any(|synced| *synced == file) {
            state.files[file] = File::default();
        }
        Ok(())
    }

    fn sync(&self, name: &str) -> io::Result<()> {
        let state = &mut *self.state();
        let fails = state.faults.fails_syncs;
        state.failed_syncs += usize::from(fails);
        state.syncs.push(name.to_owned());
        if ["", "set-aside"].contains(&name) {
            if !fails {
                state.synced_names.retain(|path, _| name_in(name, path).is_none());
                let inside = state.names.iter().filter(|(path, _)| name_in(name, path).is_some());
                state.synced_names.extend(inside.map(|(path, file)| (path.clone(), *file)));
            }
        } else {
            let file = state.file(name)?;
            let unsynced =
                std::mem::replace(&mut file.synced_len, file.bytes.len())..file.bytes.len();
            match &mut file.synced_bytes {
                Some(synced) if !fails => *synced = file.bytes.clone(),
                None if fails => file.holes.push(unsynced),
                None => state.synced_bytes += unsynced.len(),
                Some(_) => {}
            }
        }
        if fails { Err(io::Error::from_raw_os_error(libc::EIO)) } else { Ok(()) }
    }

    fn free_bytes(&self) -> io::Result<u64> {
        let state = self.state();
        let used: usize = state.names.values().map(|file| state.files[*file].bytes.len()).sum();
        Ok(state.capacity.unwrap_or(1 << 40).saturating_sub(used as u64))
    }
}
