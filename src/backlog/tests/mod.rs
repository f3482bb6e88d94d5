mod damage;
mod directory;
mod disk_faults;
mod memory;
mod modes;
mod stop;
mod stored;

use serde_json::json;

use super::spool::{Contents, Disk};
use crate::simulation::{Bench, CoreState};

/// A run that has stopped in an outage, with `count` samples of `size` bytes in its spool.
fn stopped_with(count: usize, size: usize) -> Bench {
    let mut bench = Bench::in_outage(json!({}));
    bench.fetch(count, size);
    assert_eq!(bench.stop(), 0);
    bench
}

/// Starts again with a working Core. Returns the serial numbers that never arrive.
fn deliver_after_a_restart(bench: &mut Bench) -> Vec<u32> {
    bench.restart();
    bench.core.state = CoreState::Prompt;
    bench.wait(10.0);
    bench.core.missing()
}

/// What `hsp spool` finds: the messages, and the rest.
fn contents(disk: &dyn Disk) -> (Vec<String>, Contents) {
    let mut messages = Vec::new();
    let contents = Contents::read(disk, false, |message, _| {
        String::from_utf8(message.to_vec()).map(|message| messages.push(message))
    });
    (messages, contents.unwrap().unwrap())
}
