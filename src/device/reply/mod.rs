//! A device's reply, as devices really write it.
//!
//! The rule: deliver whenever the status and the body's extent are beyond doubt, and never
//! otherwise. ureq reads only standard HTTP, so the [`Reader`] sits between it and the connection.
//! It passes on a standard head and the body's bytes, and stops at the first doubt.

mod chunks;
mod encoding;
mod framing;
mod head;
mod input;
mod notes;
mod reader;
mod status_line;

pub use input::Input;
pub use reader::Reader;

use crate::status::Failure;

/// For all heads of a reply together, and for each line of a chunked body.
const MAX_HEAD_BYTES: usize = 64 * 1024;

fn too_large(limit: usize) -> Failure {
    let cause = format!("body is larger than {limit} bytes (http_polling.max_body_bytes)");
    Failure { cause: cause.into(), rejected: true }
}
