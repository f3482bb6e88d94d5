//! gRPC's own log, which is the only place where it tells why a Core has sent GOAWAY.

use std::sync::Mutex;

use log::{LevelFilter, Metadata, Record};

use crate::threads::lock;

static LAST_GOAWAY: Mutex<Option<String>> = Mutex::new(None);

/// Leaves the log's level at `Info`: gRPC reads it once, here.
pub(super) fn redirect() {
    log::set_max_level(LevelFilter::Info);
    grpcio::redirect_log();
}

/// grpcio asks under its module's name whether a line is wanted, and then logs it under none.
pub(super) fn is_source_of(metadata: &Metadata) -> bool {
    ["grpcio::log_util", ""].contains(&metadata.target())
}

pub(super) fn note(record: &Record) {
    let line = record.args().to_string();
    if let Some(start) = line.find("GOAWAY received") {
        // gRPC's own details follow in braces.
        *lock(&LAST_GOAWAY) = line[start..].split(" {").next().map(str::to_owned);
    }
}

/// The error code and text of a GOAWAY that has come since the last call. gRPC logs none whose
/// code is NO_ERROR.
pub fn take_goaway_reason() -> Option<String> {
    lock(&LAST_GOAWAY).take()
}
