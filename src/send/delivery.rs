//! Decides when a stream is opened and given up, which request is sent, and what counts as
//! delivered.

use std::time::{Duration, Instant};

use super::event::{Action, End, Event};
use super::outage::Outage;
use super::outbox::Outbox;
use crate::config::Grpc;
use crate::status::{StreamStatus, Traffic};
use crate::text;
use crate::wire::Verdict;

/// A Core that leaves a request unanswered for this long is not taking data.
const STALLED_AFTER: Duration = Duration::from_secs(3);
/// Once every request is acknowledged, waiting for the Core to end the stream is a courtesy.
const COURTESY: Duration = Duration::from_millis(200);

pub struct Delivery {
    grpc: Grpc,
    link: Link,
    pub outage: Outage,
    traffic: Traffic,
}

#[derive(Clone, Copy)]
enum Link {
    Down {
        retry: Instant,
    },
    Connecting {
        since: Instant,
    },
    Up(Progress),
    /// It has failed and is still to be closed.
    Failed {
        retry: Instant,
    },
    HalfClosed {
        until: Instant,
    },
    Finished,
}

#[derive(Clone, Copy)]
struct Progress {
    /// How many of the outbox's requests this stream has carried.
    sent: usize,
    writing: bool,
    /// Whether the Core has accepted a request on this stream.
    proven: bool,
    /// When the oldest of those sent became the oldest.
    oldest_since: Instant,
}

impl Progress {
    fn can_send(&self) -> bool {
        !self.writing && (self.proven || self.sent == 0)
    }

    fn waiting_since(&self) -> Option<Instant> {
        (self.sent > 0).then_some(self.oldest_since)
    }
}

impl Delivery {
    pub fn new(grpc: &Grpc, now: Instant) -> Self {
        let outage = Outage::new(&grpc.server);
        Self {
            grpc: grpc.clone(),
            link: Link::Down { retry: now },
            outage,
            traffic: Traffic::default(),
        }
    }

    /// Returns the number of messages that the event has delivered, and removes them.
    pub fn on_event(&mut self, event: Event, outbox: &mut Outbox, now: Instant) -> usize {
        let acknowledges = self.grpc.acknowledgements;
        match (&mut self.link, event) {
            (Link::Connecting { .. }, Event::Up) => {
                self.link = Link::Up(Progress {
                    sent: 0,
                    writing: false,
                    proven: false,
                    oldest_since: now,
                });
                self.traffic.streams_opened += 1;
                self.outage.stream_is_up(self.traffic.streams_opened == 1);
            }
            (Link::Connecting { .. } | Link::Up(_), Event::Ended(end)) => match end {
                End::Ok => self.fail("it ended the stream", now),
                End::Refused(cause) | End::Failed(cause) => self.fail(&cause, now),
            },
            (Link::HalfClosed { .. }, Event::Ended(_)) => self.link = Link::Finished,
            (Link::Up(progress), Event::Written) => {
                progress.writing = false;
                if !acknowledges {
                    return self.deliver(outbox, now);
                }
            }
            (Link::Up(_), Event::Response(Verdict::Refused(response))) => {
                self.fail(
                    &format!("it refused a request with {response}; see grpc.accepted_codes"),
                    now,
                );
            }
            (Link::Up(_), Event::Response(_)) if acknowledges => return self.deliver(outbox, now),
            _ => {}
        }
        0
    }

    /// What to do next. With `flush`, the batch leaves whatever its age.
    pub fn next_action(
        &mut self,
        outbox: &mut Outbox,
        flush: bool,
        now: Instant,
    ) -> Option<Action> {
        self.check_timeout(now);
        match &mut self.link {
            Link::Down { retry } if *retry <= now => {
                self.link = Link::Connecting { since: now };
                Some(Action::Open)
            }
            Link::Failed { retry } => {
                self.link = Link::Down { retry: *retry };
                Some(Action::Close)
            }
            Link::Up(progress) if progress.can_send() => {
                let is_due = outbox.batch_due().is_some_and(|due| flush || due <= now);
                if is_due && progress.sent == outbox.requests() {
                    outbox.seal();
                }
                let request = outbox.request(progress.sent)?;
                self.traffic.requests_resent +=
                    u64::from(std::mem::replace(&mut request.was_sent, true));
                progress.oldest_since = progress.waiting_since().unwrap_or(now);
                progress.sent += 1;
                progress.writing = true;
                Some(Action::Send(request.encoded.clone()))
            }
            _ => None,
        }
    }

    /// Ends the stream at a stop, when nothing is left to send.
    pub fn finish(&mut self, deadline: Instant, now: Instant) -> Option<Action> {
        match self.link {
            Link::Up(_) => {
                // Without acknowledgements, only the stream's end shows that the Core has read it.
                let until = if self.grpc.acknowledgements { now + COURTESY } else { deadline };
                self.link = Link::HalfClosed { until };
                return Some(Action::HalfClose);
            }
            Link::HalfClosed { .. } => {}
            _ => self.link = Link::Finished,
        }
        None
    }

    /// When [`Self::next_action`] has to be asked again, if no event comes first.
    pub fn deadline(&self, outbox: &Outbox, now: Instant) -> Option<Instant> {
        match self.link {
            Link::Down { retry } | Link::Failed { retry } => Some(retry),
            Link::Connecting { since } => Some(since + self.grpc.timeout),
            Link::Up(progress) => {
                let after = |delay| progress.waiting_since().map(|since| since + delay);
                let stall = after(STALLED_AFTER).filter(|stall| now < *stall);
                let batch = outbox.batch_due().filter(|_| progress.can_send());
                [after(self.grpc.timeout), stall, batch].into_iter().flatten().min()
            }
            Link::HalfClosed { until } => Some(until),
            Link::Finished => None,
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(self.link, Link::Up(_))
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.link, Link::Finished)
    }

    /// Whether there will be no stream before `time`.
    pub fn is_down_until(&self, time: Instant) -> bool {
        matches!(self.link, Link::Down { retry } if time <= retry)
    }

    /// Whether the stream is up and the Core answers.
    pub fn is_flowing(&self, now: Instant) -> bool {
        let Link::Up(progress) = self.link else { return false };
        progress.waiting_since().is_none_or(|since| now < since + STALLED_AFTER)
    }

    pub fn status(&self, now: Instant) -> StreamStatus {
        let stalled = || {
            let (core, waited) = (&self.grpc.server, text::duration(STALLED_AFTER));
            format!("the Core at {core} has not taken a request for over {waited}").into()
        };
        let trouble =
            self.outage.trouble().or((self.is_up() && !self.is_flowing(now)).then(stalled));
        StreamStatus { connected: self.is_up(), trouble, traffic: self.traffic }
    }

    fn deliver(&mut self, outbox: &mut Outbox, now: Instant) -> usize {
        let Link::Up(progress @ Progress { sent: 1.., .. }) = &mut self.link else {
            self.fail("it sent a response to no request; see grpc.acknowledgements", now);
            return 0;
        };
        *progress =
            Progress { sent: progress.sent - 1, proven: true, oldest_since: now, ..*progress };
        let (messages, bytes) = outbox.pop(now);
        self.traffic.requests_delivered += 1;
        self.traffic.bytes_delivered += bytes as u64;
        self.outage.end(now);
        messages
    }

    fn check_timeout(&mut self, now: Instant) {
        let (since, missing) = match self.link {
            Link::Connecting { since } => (Some(since), "no connection"),
            Link::Up(progress) if self.grpc.acknowledgements => {
                (progress.waiting_since(), "no acknowledgement")
            }
            Link::Up(progress) => (progress.waiting_since(), "it did not read a request"),
            Link::HalfClosed { until } if until <= now => return self.link = Link::Finished,
            _ => return,
        };
        if since.is_some_and(|since| since + self.grpc.timeout <= now) {
            let timeout = text::duration(self.grpc.timeout);
            self.fail(&format!("{missing} within {timeout}; see grpc.timeout_seconds"), now);
        }
    }

    fn fail(&mut self, cause: &str, now: Instant) {
        self.outage.note_failure(cause, now);
        self.link = Link::Failed { retry: now + self.grpc.reconnect_delay };
    }
}
