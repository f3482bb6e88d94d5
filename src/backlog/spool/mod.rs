//! The spool's files: their bytes, their directory, and the calls on them. `docs/spool.md` has the
//! format.

pub mod aside;
mod contents;
mod directory;
mod disk;
pub mod format;
mod job;
pub mod ledger;
mod survey;

pub use contents::Contents;
pub use directory::Directory;
pub use disk::Disk;
pub use job::{Job, Output, READ_BYTES, Run};
pub use ledger::Ledger;
pub use survey::{SpoolFile, Survey};
