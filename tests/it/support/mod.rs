//! Everything round HSP: devices, the Core, a relay, and the process itself.

mod checks;
mod core;
mod device;
mod hsp;
mod net;
mod process;
mod relay;
mod reply;
mod site;
mod spool;
mod tree;
mod wait;
pub mod wire;

pub use self::core::{Behaviour, Core, CoreOptions};
pub use checks::{
    assert_lacks, assert_no_faster, assert_nothing_lost, assert_says, for_each_case, line_with,
    says, times_in,
};
pub use device::{Device, Visit, padded};
pub use hsp::{Hsp, exchange};
pub use net::{Listener, unused_address, url_at};
pub use process::{Outcome, Process, closed_pipe};
pub use relay::Relay;
pub use reply::{Gate, Reply};
pub use site::{EXECUTABLE, Site};
pub use spool::{spool_files_in, spool_left_by_a_crash};
pub use tree::{project_path, sources_in};
pub use wait::{TIMEOUT, wait_for, wait_until};
