//! What the unit tests and the simulation share.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::task::Wake;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::config::{Config, Refusal};
use crate::message::{Sample, Source};
use crate::threads::Wakeup;

pub const URL: &str = "http://device/diag";

/// Virtual time, in seconds.
pub fn at(seconds: f64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + secs(seconds)
}

/// The system clock, which is at 1970 when virtual time is at 0.
pub fn clock_at(time: Instant) -> SystemTime {
    UNIX_EPOCH + (time - at(0.0))
}

pub fn seconds_of(time: Instant) -> f64 {
    (time - at(0.0)).as_micros() as f64 / 1e6
}

/// Rounded to the microsecond, so that sums of fractions compare equal.
pub fn secs(seconds: f64) -> Duration {
    Duration::from_micros((seconds * 1e6).round() as u64)
}

/// One endpoint and the defaults, but for these settings, each named by its dotted path.
pub fn try_config(settings: Value) -> Result<Config, Refusal> {
    let mut document = json!({ "http_polling": { "endpoints": [URL] } });
    for (path, value) in settings.as_object().unwrap() {
        *path.split('.').fold(&mut document, |object, key| &mut object[key]) = value.clone();
    }
    Config::parse(&document.to_string(), Path::new("/etc/hsp/hsp.json"))
}

pub fn config(settings: Value) -> Config {
    try_config(settings).unwrap()
}

pub fn sample(body: impl Into<Vec<u8>>, completed: Instant) -> Sample {
    Sample { source: Source::new(URL), body: body.into(), timestamp: UNIX_EPOCH, completed }
}

/// In memory where the host has that, so that syncing costs no time.
pub fn scratch_directory() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

/// Runs `check` for each seed. A failure names its seed, and `HSP_SEED` runs that one alone.
pub fn for_each_seed(seeds: u64, check: impl Fn(&mut fastrand::Rng)) {
    struct Running(u64);

    impl Drop for Running {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("To run this case again: HSP_SEED={}", self.0);
            }
        }
    }

    let number = |name| std::env::var(name).ok().map(|text| text.parse::<f64>().unwrap());
    let all = 0..(seeds as f64 * number("HSP_SEEDS_FACTOR").unwrap_or(1.0)).ceil() as u64;
    for seed in number("HSP_SEED").map_or(all, |seed| seed as u64..seed as u64 + 1) {
        let _running = Running(seed);
        check(&mut fastrand::Rng::with_seed(seed));
    }
}

/// Prints a step of a simulation, if `HSP_SEED` runs one case alone.
pub fn trace(now: Instant, step: std::fmt::Arguments) {
    static IS_ON: LazyLock<bool> = LazyLock::new(|| std::env::var_os("HSP_SEED").is_some());
    if *IS_ON {
        eprintln!("{:9.3} {step}", seconds_of(now));
    }
}

pub fn random_bytes(random: &mut fastrand::Rng, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; random.usize(..=most)];
    random.fill(&mut bytes);
    bytes
}

/// Stands in for the thread behind a wakeup.
pub struct Wakes(Arc<Count>);

#[derive(Default)]
struct Count(AtomicUsize);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Wakes {
    pub fn of(wakeup: &Wakeup) -> Self {
        let count = Arc::<Count>::default();
        wakeup.claim_for(count.clone().into());
        Self(count)
    }

    /// Whether it was woken since the last call.
    pub fn take(&self) -> bool {
        self.0.0.swap(0, Ordering::Relaxed) > 0
    }
}
