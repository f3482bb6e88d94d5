//! The signal thread. It writes thread dumps and bounds a stop itself, since both have to work
//! when the main thread is stuck.

use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use log::Level;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};
use signal_hook::iterator::Signals;
use signal_hook::low_level;

use super::Notice;
use crate::{logging, text, threads};

/// `hsp reload` knows an HSP by this thread.
pub const SIGNAL_THREAD: &str = "signals";
/// With the wait for the log, a stop ends within 10 s.
const STOP_LIMIT: Duration = Duration::from_millis(9500);
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// Room for every notice but reloads, of which one in the queue is enough.
const MAX_NOTICES: usize = 8;

/// What the main thread waits for.
pub struct Notices {
    pub(super) sender: Sender<Notice>,
    pub(super) receiver: Receiver<Notice>,
}

impl Notices {
    /// Takes over the process's signals. Without `reloads`, SIGHUP is a stop.
    pub fn listen(reloads: bool) -> Result<Self, String> {
        let listening = Self::without_signals();
        let notices = listening.sender.clone();
        // Caught, SIGXFSZ turns a limit on file size into an ordinary write error.
        Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXFSZ])
            .and_then(|signals| {
                threads::spawn(SIGNAL_THREAD, move || handle(signals, &notices, reloads))
            })
            .map_err(|error| format!("cannot handle signals: {}", text::cause(&error)))?;
        Ok(listening)
    }

    pub(super) fn without_signals() -> Self {
        let (sender, receiver) = crossbeam_channel::bounded(MAX_NOTICES);
        Self { sender, receiver }
    }

    pub fn wait_for_stop(&self) {
        self.receiver.iter().find(|notice| *notice == Notice::Stop);
    }
}

/// Has the same effect as SIGTERM, so that a stop which no signal began has a time limit too.
pub fn raise_stop() {
    let _ = low_level::raise(SIGTERM);
}

#[inline(never)]
fn handle(mut signals: Signals, notices: &Sender<Notice>, reloads: bool) {
    for signal in signals.forever() {
        match signal {
            SIGQUIT => dump_threads(),
            SIGHUP if reloads && notices.len() < MAX_NOTICES / 4 => {
                let _ = notices.try_send(Notice::Reload);
            }
            SIGHUP if reloads => {}
            SIGXFSZ => {}
            _ => break,
        }
    }
    let _ = notices.try_send(Notice::Stop);
    let deadline = Instant::now() + STOP_LIMIT;
    while Instant::now() < deadline {
        thread::sleep(LOOK_EVERY);
        signals.pending().filter(|signal| *signal == SIGQUIT).for_each(|_| dump_threads());
    }
    logging::always(
        Level::Error,
        "The stop is blocked. HSP exits, and undelivered samples may be lost",
    );
    dump_threads();
    logging::flush();
    low_level::exit(2);
}

fn dump_threads() {
    threads::dump(Instant::now()).iter().for_each(|line| logging::always(Level::Info, line));
}
