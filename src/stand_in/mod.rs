//! Stand-ins for what lies on either side of HSP, for `hsp sink` and `hsp demo`.

pub mod core;
pub mod devices;
