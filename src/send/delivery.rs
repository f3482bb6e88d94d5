//! The life of the stream: when it is opened, ended and given up. Events in, actions out.

use std::time::{Duration, Instant};

use log::Level;

use super::event::{Action, End, Event};
use super::in_flight::Sent;
use super::outage::Outage;
use super::requests::{Failure, Next, Requests};
use crate::backlog::Backlog;
use crate::config::Grpc;
use crate::ring::Ring;
use crate::status::StreamStatus;
use crate::text;
use crate::wire::Verdict;

/// A Core that leaves a request unanswered for this long is not taking data.
const STALLED_AFTER: Duration = Duration::from_secs(3);
/// Once every request is delivered, nothing depends on how the Core ends the stream.
const WAIT_FOR_END: Duration = Duration::from_millis(200);
/// Between two streams that deliver nothing, so that a Core that sends GOAWAY at once is not
/// flooded with connections.
const MIN_STREAM_AGE: Duration = Duration::from_millis(250);

pub struct Delivery {
    grpc: Grpc,
    link: Link,
    requests: Requests,
    outage: Outage,
    /// When the next batch has waited long enough.
    batch_due: Option<Instant>,
    /// When delivery ends, once a stop has begun.
    stop_by: Option<Instant>,
}

#[derive(Clone, Copy)]
enum Link {
    Down {
        reopen: Instant,
    },
    Connecting {
        since: Instant,
    },
    Up(Progress),
    /// The stream is over, and still has to be closed.
    Closing {
        reopen: Instant,
    },
}

#[derive(Clone, Copy)]
struct Progress {
    opened: Instant,
    is_writing: bool,
    has_delivered: bool,
    /// Since when the Core owes the next answer or, without acknowledgements, the read.
    waiting_since: Option<Instant>,
    /// Since when it has refused every request.
    refusing_since: Option<Instant>,
    has_goaway: bool,
    half_closed: Option<Instant>,
}

impl Delivery {
    pub fn new(grpc: &Grpc, now: Instant) -> Self {
        Self {
            grpc: grpc.clone(),
            link: Link::Down { reopen: now },
            requests: Requests::new(grpc),
            outage: Outage::new(&grpc.server),
            batch_due: None,
            stop_by: None,
        }
    }

    pub fn on_event(&mut self, event: Event, backlog: &mut Backlog, now: Instant) {
        let acknowledgements = self.grpc.acknowledgements;
        match (&mut self.link, event) {
            (Link::Connecting { .. }, Event::Up) => {
                self.link = Link::Up(Progress::new(now));
                self.requests.traffic.streams_opened += 1;
                self.outage.stream_is_up(self.requests.traffic.streams_opened == 1);
            }
            (Link::Connecting { .. } | Link::Up(_), Event::Ended(end)) => {
                self.on_end(end, backlog, now)
            }
            (Link::Up(progress), Event::GoAway) => progress.has_goaway = true,
            (Link::Up(progress), Event::Written) => {
                progress.is_writing = false;
                // A call with one response gives it before it ends.
                if !acknowledgements || self.requests.in_flight.is_empty() {
                    progress.waiting_since = None;
                }
                if !acknowledgements {
                    let written = self.requests.in_flight.mark_written(now);
                    written.inspect(|numbers| backlog.set_overdue_from(numbers.end));
                }
            }
            (Link::Up(_), Event::Response(verdict)) if acknowledgements => {
                self.on_response(verdict, backlog, now)
            }
            (Link::Up(_), Event::Response(Verdict::Refused(response))) => {
                self.on_end(End::Refused(refusal(&response)), backlog, now);
            }
            _ => {}
        }
    }

    /// Fills the backlog, and says what to do with the stream. Ask until it says `None`, then wait
    /// for an event or the [`Self::deadline`].
    pub fn next_action(
        &mut self,
        backlog: &mut Backlog,
        ring: &Ring,
        now: Instant,
    ) -> Option<Action> {
        while let Some(sent) = self.requests.in_flight.pop_outlived(self.grpc.timeout, now) {
            self.deliver(sent, backlog, now);
        }
        self.check_timeout(backlog, now);
        backlog.take_from(ring, self.is_up(), now);
        self.batch_due = None;
        let action = match self.link {
            Link::Down { reopen } if reopen <= now && !self.is_done(backlog, ring, now) => {
                self.link = Link::Connecting { since: now };
                Some(Action::Open)
            }
            Link::Up(progress) => self.use_stream(progress, backlog, ring.is_finished(), now),
            _ => None,
        };
        action.or_else(|| {
            let Link::Closing { reopen } = self.link else { return None };
            self.link = Link::Down { reopen };
            Some(Action::Close)
        })
    }

    /// When to ask for an action again, if nothing wakes the sender first.
    pub fn deadline(&self, backlog: &Backlog, ring: &Ring, now: Instant) -> Option<Instant> {
        let Grpc { timeout, reconnect_delay, .. } = self.grpc;
        let after = |time: Option<Instant>, delay| time.map(|time| time + delay);
        let link = match self.link {
            Link::Down { reopen } | Link::Closing { reopen } => vec![Some(reopen)],
            Link::Connecting { since } => vec![Some(since + timeout)],
            Link::Up(progress) => vec![
                after(progress.waiting_since, timeout),
                after(progress.waiting_since, STALLED_AFTER),
                after(progress.refusing_since, reconnect_delay),
                after(progress.half_closed, WAIT_FOR_END),
                self.requests.in_flight.outlived_at(timeout),
            ],
        };
        let others =
            [self.batch_due, self.outage.next_reminder(), self.stop_by, backlog.deadline(now)];
        let timer = link.into_iter().chain(others).flatten().filter(|time| now < *time).min();

        // A new sample wakes the sender only if no timer would find it in time.
        let to_send = (self.is_up() && !backlog.is_full()).then_some(self.requests.batch_wait);
        let may_wait = to_send.into_iter().chain(backlog.write_delay()).min();
        let may_wait = may_wait.filter(|wait| timer.is_none_or(|timer| now + *wait < timer));
        let new_sample = may_wait.and_then(|wait| after(ring.oldest_or_wake(), wait));
        timer.into_iter().chain(new_sample).min()
    }

    /// From now on no batch waits for more, and at `deadline` delivery ends.
    pub fn stop_by(&mut self, deadline: Instant) {
        self.stop_by = Some(deadline);
    }

    /// Whether a stop has delivered all that it will. It waits for another stream only if the
    /// spool does not have the samples.
    pub fn is_done(&self, backlog: &Backlog, ring: &Ring, now: Instant) -> bool {
        let is_saved = || ring.is_finished() && backlog.is_written();
        self.stop_by.is_some_and(|deadline| match self.link {
            _ if deadline <= now => true,
            Link::Down { reopen } => is_saved() || deadline <= reopen && ring.is_closed(),
            Link::Connecting { .. } => is_saved(),
            Link::Up(_) | Link::Closing { .. } => false,
        })
    }

    pub fn status(&self, now: Instant) -> StreamStatus {
        let is_stalled = matches!(self.link, Link::Up(Progress { waiting_since: Some(since), .. }) if since + STALLED_AFTER <= now);
        let stalled = || {
            let (core, waited) = (&self.grpc.server, text::duration(STALLED_AFTER));
            format!(
                "the Core at {core} has not taken a request for over {waited}; see the Core's log"
            )
            .into()
        };
        let trouble = self.outage.trouble().or(is_stalled.then(stalled));
        StreamStatus { connected: self.is_up(), trouble, traffic: self.requests.traffic }
    }

    /// The lines for the log.
    pub fn take_lines(&mut self, now: Instant) -> Vec<(Level, String)> {
        let mut lines = self.outage.take_lines(now);
        lines.append(&mut self.requests.lines);
        lines
    }

    fn is_up(&self) -> bool {
        matches!(self.link, Link::Up(_))
    }

    fn use_stream(
        &mut self,
        mut progress: Progress,
        backlog: &mut Backlog,
        is_all_collected: bool,
        now: Instant,
    ) -> Option<Action> {
        let is_idle = self.requests.in_flight.is_empty();
        if let Some(since) = progress.half_closed {
            if is_idle && since + WAIT_FOR_END <= now {
                self.replace_stream(progress, backlog, now);
            }
            return None;
        }
        if progress.is_writing {
            return None;
        }
        let flush = self.stop_by.is_some();
        let next = if progress.has_goaway {
            Next::HalfClose
        } else {
            self.requests.next(backlog, progress.has_delivered, flush, now)
        };
        let action = match next {
            Next::Send(request) => {
                progress.is_writing = true;
                progress.waiting_since.get_or_insert(now);
                Action::Send(request)
            }
            Next::Refused => {
                let since = progress.refusing_since.unwrap_or(now);
                if since + self.grpc.reconnect_delay <= now || is_all_collected {
                    self.outage.goes_on(now);
                    self.close(since + self.grpc.reconnect_delay, false, backlog);
                }
                return None;
            }
            Next::Wait(due) if !is_all_collected || backlog.has_unsent() => {
                self.batch_due = due;
                return None;
            }
            // A Core may drop the responses that it still owes once the stream is half-closed.
            _ if self.grpc.acknowledgements && !is_idle => return None,
            Next::Wait(_) | Next::HalfClose => {
                progress.half_closed = Some(now);
                Action::HalfClose
            }
        };
        self.link = Link::Up(progress);
        Some(action)
    }

    fn on_response(&mut self, verdict: Verdict, backlog: &mut Backlog, now: Instant) {
        let (Some(sent), Link::Up(progress)) = (self.requests.in_flight.pop(), &mut self.link)
        else {
            let cause = "it sent a response to no request; see grpc.acknowledgements";
            return self.fail(cause, Failure::NoAnswer, backlog, now);
        };
        progress.waiting_since =
            (!self.requests.in_flight.is_empty() || progress.is_writing).then_some(now);
        match verdict {
            Verdict::Accepted => self.deliver(sent, backlog, now),
            Verdict::Refused(response) => {
                if sent.is_batch() {
                    progress.refusing_since.get_or_insert(now);
                    self.outage.note_refusal(&refusal(&response), now);
                }
                self.requests.failed(sent, Failure::Code(&response), backlog, now);
            }
        }
    }

    fn on_end(&mut self, end: End, backlog: &mut Backlog, now: Instant) {
        if let Link::Up(Progress { half_closed: Some(_), .. }) = self.link
            && end == End::Ok
        {
            // Only requests without acknowledgements are still in flight then.
            while let Some(sent) = self.requests.in_flight.pop() {
                self.deliver(sent, backlog, now);
            }
        }
        let is_idle = self.requests.in_flight.is_empty();
        match (self.link, end) {
            (Link::Up(progress), End::Ok) if progress.has_delivered || progress.has_goaway => {
                self.replace_stream(progress, backlog, now);
            }
            (Link::Up(progress), _) if progress.half_closed.is_some() && is_idle => {
                self.replace_stream(progress, backlog, now);
            }
            (_, End::Ok) => self.fail(
                "it ended the stream; see the Core's log",
                Failure::NoAnswer,
                backlog,
                now,
            ),
            (_, End::Refused(cause)) => self.fail(&cause, Failure::Status(&cause), backlog, now),
            (_, End::Failed(cause)) => self.fail(&cause, Failure::NoAnswer, backlog, now),
        }
    }

    fn deliver(&mut self, sent: Sent, backlog: &mut Backlog, now: Instant) {
        if let Link::Up(progress) = &mut self.link {
            (progress.has_delivered, progress.refusing_since) = (true, None);
        }
        self.requests.delivered(sent, backlog, now);
        self.outage.end(now);
    }

    fn check_timeout(&mut self, backlog: &mut Backlog, now: Instant) {
        let (since, missing, advice) = match self.link {
            Link::Connecting { since } => (Some(since), "no connection", NO_CONNECTION),
            Link::Up(progress) if self.grpc.acknowledgements => {
                (progress.waiting_since, "no response", NO_RESPONSE)
            }
            Link::Up(progress) => (progress.waiting_since, "it did not read a request", NO_READ),
            _ => return,
        };
        if since.is_some_and(|since| since + self.grpc.timeout <= now) {
            let timeout = text::duration(self.grpc.timeout);
            let cause = format!("{missing} within {timeout} (grpc.timeout_seconds); {advice}");
            self.fail(&cause, Failure::NoAnswer, backlog, now);
        }
    }

    fn fail(&mut self, cause: &str, failure: Failure, backlog: &mut Backlog, now: Instant) {
        let in_flight = &mut self.requests.in_flight;
        let sent = if self.grpc.acknowledgements {
            in_flight.pop()
        } else {
            std::mem::take(in_flight).merge()
        };
        let refused_the_oldest =
            sent.is_some_and(|sent| self.requests.failed(sent, failure, backlog, now));
        self.outage.note_failure(cause, now);
        self.close(now + self.grpc.reconnect_delay, refused_the_oldest, backlog);
    }

    /// An end that is no failure: the next stream follows at once.
    fn replace_stream(&mut self, progress: Progress, backlog: &mut Backlog, now: Instant) {
        let reopen =
            if progress.has_delivered { now } else { now.max(progress.opened + MIN_STREAM_AGE) };
        self.outage.stream_is_replaced();
        self.close(reopen, false, backlog);
    }

    fn close(&mut self, reopen: Instant, refused_the_oldest: bool, backlog: &mut Backlog) {
        self.requests.stream_has_ended(refused_the_oldest, backlog);
        self.link = Link::Closing { reopen };
    }
}

impl Progress {
    fn new(opened: Instant) -> Self {
        Self {
            opened,
            is_writing: false,
            has_delivered: false,
            waiting_since: None,
            refusing_since: None,
            has_goaway: false,
            half_closed: None,
        }
    }
}

const NO_CONNECTION: &str = "check grpc.server_address, grpc.server_port and the network";
const NO_RESPONSE: &str =
    "see the Core's log, or set grpc.acknowledgements to false if it never responds";
const NO_READ: &str = "see the Core's log";

fn refusal(response: &str) -> String {
    format!("it refused a request with {response}; see grpc.accepted_codes")
}
