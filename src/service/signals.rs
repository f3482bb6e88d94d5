//! The signal thread. It writes thread dumps and bounds a stop itself, since both have to work
//! when the main thread is stuck.

use std::sync::atomic::{AtomicBool, Ordering};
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
/// A stop that shows no sign of life for this long is ended.
const STOP_LIMIT: Duration = Duration::from_millis(9500);
const CHECK_EVERY: Duration = Duration::from_millis(50);
/// Room for every notice that there can be.
const MAX_NOTICES: usize = 8;

static IS_STOP_ALIVE: AtomicBool = AtomicBool::new(false);

/// What the main thread waits for.
pub struct Notices {
    pub(super) sender: Sender<Notice>,
    pub(super) receiver: Receiver<Notice>,
    /// For the reload thread. One that waits is enough.
    pub(super) reloads: Receiver<()>,
}

impl Notices {
    /// Takes over the process's signals. Without `reloads`, SIGHUP is a stop.
    pub fn listen(reloads: bool) -> Result<Self, String> {
        let (listening, reload) = Self::without_signals();
        let (notices, reload) = (listening.sender.clone(), reloads.then_some(reload));
        // Caught, SIGXFSZ turns a limit on file size into an ordinary write error.
        Signals::new([SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGXFSZ])
            .and_then(|signals| {
                threads::spawn(SIGNAL_THREAD, move || handle(signals, &notices, reload))
            })
            .map_err(|error| format!("cannot handle signals: {}", text::cause(&error)))?;
        Ok(listening)
    }

    pub(super) fn without_signals() -> (Self, Sender<()>) {
        let (sender, receiver) = crossbeam_channel::bounded(MAX_NOTICES);
        let (reload, reloads) = crossbeam_channel::bounded(1);
        (Self { sender, receiver, reloads }, reload)
    }

    pub fn wait_for_stop(&self) {
        self.receiver.iter().find(|notice| *notice == Notice::Stop);
    }
}

/// Has the same effect as SIGTERM, so that a stop which no signal began has a time limit too.
pub fn raise_stop() {
    let _ = low_level::raise(SIGTERM);
}

/// The stop is saving samples, and gives up by itself if the disk makes no progress.
pub(super) fn note_stop_is_alive() {
    IS_STOP_ALIVE.store(true, Ordering::Relaxed);
}

#[inline(never)]
fn handle(mut signals: Signals, notices: &Sender<Notice>, reload: Option<Sender<()>>) {
    for signal in signals.forever() {
        match (signal, &reload) {
            (SIGQUIT, _) => dump_threads(),
            (SIGHUP, Some(reload)) => drop(reload.try_send(())),
            (SIGXFSZ, _) => {}
            _ => break,
        }
    }
    let _ = notices.try_send(Notice::Stop);
    let mut deadline = Instant::now() + STOP_LIMIT;
    while Instant::now() < deadline {
        thread::sleep(CHECK_EVERY);
        if IS_STOP_ALIVE.swap(false, Ordering::Relaxed) {
            deadline = Instant::now() + STOP_LIMIT;
        }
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
