mod phases;
mod reload;
mod retries;
mod ticks;

use std::time::UNIX_EPOCH;

use serde_json::Value;

use super::{Changes, Job, Schedule};
use crate::status::{EndpointStatus, Failure, Outcome, PollStatus};
use crate::testing::{at, config, seconds_of};

const GOOD: Outcome = Outcome::Sample { size: 5, timestamp: UNIX_EPOCH };

fn refused() -> Outcome {
    Outcome::Failed(Failure::new("refused"), UNIX_EPOCH)
}

/// A schedule that began at 0 s, at a tick of its first endpoint. A device's "connection" counts the polls that have used it.
struct Bench(Schedule<u32>);

struct Running {
    job: Job,
    name: String,
    connection: u32,
}

/// `names` such as "a b a/2" stand for the URLs `http://a`, `http://b` and `http://a/2`.
fn polling(names: &str, mut settings: Value) -> crate::config::Polling {
    settings["http_polling.endpoints"] =
        names.split(' ').map(|name| format!("http://{name}")).collect();
    config(settings).polling
}

impl Bench {
    fn new(names: &str, settings: Value) -> Self {
        let polling = polling(names, settings);
        let begun_at = |clock| {
            let mut schedule = Schedule::new(&polling, at(0.0), clock);
            schedule.begin(at(0.0));
            schedule
        };
        let phase = begun_at(UNIX_EPOCH).endpoints[0].grid.tick_from(at(0.0)) - at(0.0);
        Self(begun_at(UNIX_EPOCH + phase))
    }

    fn reload(&mut self, names: &str, settings: Value, time: f64) -> Changes {
        self.0.configure(&polling(names, settings), at(time))
    }

    fn queue(&mut self, time: f64, held: bool) -> Vec<Job> {
        self.0.advance(at(time), held);
        self.0.take_ready().collect()
    }

    fn start(&mut self, job: Job, time: f64) -> Option<Running> {
        let (endpoint, connection) = self.0.start(&job, at(time))?;
        Some(Running { job, name: endpoint.url["http://".len()..].to_owned(), connection })
    }

    /// Starts the one poll that is due.
    fn start_due(&mut self, time: f64) -> Running {
        let [job] = self.queue(time, false).try_into().unwrap();
        self.start(job, time).unwrap()
    }

    fn finish(&mut self, running: Running, outcome: Outcome, time: f64) {
        self.0.finish(running.job, running.connection + 1, outcome, at(time));
    }

    /// Runs from `from` up to `until` with polls that take no time. Returns each as "name@time".
    fn run(&mut self, from: f64, until: f64, outcome: impl Fn(f64) -> Outcome) -> String {
        let (mut polls, mut time) = (Vec::new(), from);
        while time < until {
            let jobs = self.queue(time, false);
            if jobs.is_empty() {
                time = self
                    .0
                    .next_timer()
                    .map_or(until, |next| seconds_of(next + std::time::Duration::from_nanos(999)));
            }
            for job in jobs {
                let running = self.start(job, time).unwrap();
                polls.push(format!("{}@{time}", running.name));
                self.finish(running, outcome(time), time);
            }
            assert!(polls.len() < 100_000);
        }
        polls.join(" ")
    }

    fn run_well(&mut self, from: f64, until: f64) -> String {
        self.run(from, until, |_| GOOD)
    }

    fn status(&self, time: f64) -> PollStatus {
        self.0.status(at(time))
    }

    /// For backpressure, and for overrun.
    fn skipped(&self) -> [u64; 2] {
        let skipped = self.status(0.0).skipped;
        [skipped.backpressure, skipped.overrun]
    }

    fn first(&self, time: f64) -> EndpointStatus {
        self.0.endpoints(at(time)).remove(0)
    }
}
