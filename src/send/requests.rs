//! Which request is cut from the backlog next, and what the Core's answer does to the backlog.

use std::sync::Arc;
use std::time::{Duration, Instant};

use log::Level;

use super::in_flight::{Content, InFlight, Sent};
use super::refusals::{Finding, Plan, Refusals};
use super::request_size::{Change, RequestSize};
use crate::backlog::{Backlog, Layout, Limit, Settings, request_bytes};
use crate::config::{Config, Grpc};
use crate::logging::LogThrottle;
use crate::status::Traffic;
use crate::wire::{Encoded, Envelope};
use crate::{message, text};

/// A batch is cut this much before its delay is up, so that it is sent within the delay.
const SEND_MARGIN: Duration = Duration::from_millis(50);

pub struct Requests {
    envelope: Envelope,
    acknowledgements: bool,
    /// How long a batch that is not full waits for more.
    pub batch_wait: Duration,
    pub in_flight: InFlight,
    size: RequestSize,
    refusals: Refusals,
    /// The last request needs its answer before another may follow.
    is_test: bool,
    /// The first sample that was never sent.
    never_sent: u64,
    pub traffic: Traffic,
    /// For the log.
    pub lines: Vec<(Level, String)>,
    blocked_throttle: LogThrottle,
}

/// What the stream should do now.
pub enum Next {
    Send(Encoded),
    /// Nothing, until an event or this time.
    Wait(Option<Instant>),
    /// The Core has refused all that there is to try.
    Refused,
    /// Without acknowledgements, only the stream's end gives the answer that is needed.
    HalfClose,
}

/// How a request has failed.
#[derive(Clone, Copy)]
pub enum Failure<'a> {
    /// With a response's code. The stream goes on.
    Code(&'a str),
    /// With an error status.
    Status(&'a str),
    /// A timeout or a lost connection, which says nothing about a sample.
    NoAnswer,
}

pub fn backlog_settings(config: &Config) -> Settings {
    let Config { grpc, spool, .. } = config;
    Settings { spool: spool.clone(), layout: layout(grpc), batch_delay: grpc.max_batch_delay }
}

/// Where the array is in the requests of this Core, and how long it may be.
fn layout(grpc: &Grpc) -> Layout {
    let envelope = grpc.envelope();
    let fits = |bytes: &usize| envelope.request_len(*bytes) <= grpc.max_request_bytes;
    let max_array_bytes = (0..grpc.max_request_bytes).rev().find(fits).unwrap_or_default();
    Layout { headroom: envelope.head(usize::MAX).len(), max_array_bytes }
}

impl Requests {
    pub fn new(grpc: &Grpc) -> Self {
        Self {
            envelope: grpc.envelope(),
            acknowledgements: grpc.acknowledgements,
            batch_wait: grpc.max_batch_delay - SEND_MARGIN.min(grpc.max_batch_delay / 10),
            in_flight: InFlight::default(),
            size: RequestSize::new(layout(grpc).max_array_bytes),
            refusals: Refusals::default(),
            is_test: false,
            never_sent: 0,
            traffic: Traffic::default(),
            lines: Vec::new(),
            blocked_throttle: LogThrottle::default(),
        }
    }

    /// `has_delivered` says so of this stream. With `flush`, no batch waits for more.
    pub fn next(
        &mut self,
        backlog: &mut Backlog,
        has_delivered: bool,
        flush: bool,
        now: Instant,
    ) -> Next {
        let mut limit = Limit { messages: u64::MAX, bytes: self.size.limit() };
        if self.in_flight.is_empty() {
            let plan = self.refusals.plan(backlog);
            self.is_test = plan != Plan::Flow;
            match plan {
                Plan::Flow => backlog.seek(0),
                Plan::Test { from, messages } => {
                    backlog.seek(from);
                    limit.messages = messages;
                }
                Plan::Wait => return Next::Refused,
            }
        } else if self.is_test && !self.acknowledgements {
            return Next::HalfClose;
        } else if self.is_test
            || self.acknowledgements && !(has_delivered && self.size.is_steady(now))
        {
            return Next::Wait(None);
        }

        let batch = backlog.batch(limit, now);
        let due = batch.as_ref().map(|batch| batch.fetched + self.batch_wait);
        let awaits_answer = self.acknowledgements && !self.in_flight.is_empty();
        match batch {
            // Behind an unanswered request only a full one follows, so a slow Core gets fewer.
            Some(batch)
                if awaits_answer
                    && !(batch.is_full
                        && self.in_flight.has_room_for(self.envelope.request_len(batch.bytes))) =>
            {
                Next::Wait(None)
            }
            Some(batch) if batch.is_full || flush || self.is_test || due <= Some(now) => {
                let (buffer, range) = backlog.cut(&batch, &self.envelope.head(batch.bytes));
                self.traffic.requests_resent += u64::from(batch.numbers.start < self.never_sent);
                self.never_sent = self.never_sent.max(batch.numbers.end);
                self.in_flight.push(Content::Batch(batch), range.len());
                Next::Send(Encoded { buffer, range })
            }
            // A new stream starts with the oldest sample, where it can show that it works.
            _ if flush
                || self.is_test
                || self.acknowledgements && !has_delivered && backlog.has_unsent() =>
            {
                Next::Wait(due)
            }
            _ => self.retry(backlog, now).unwrap_or(Next::Wait(due)),
        }
    }

    /// Sends a set-aside sample again, alone.
    fn retry(&mut self, backlog: &Backlog, now: Instant) -> Option<Next> {
        let (id, message) = backlog.due_retry(now)?;
        if !self.in_flight.is_empty() {
            return (!self.acknowledgements).then_some(Next::HalfClose);
        }
        let head = self.envelope.head(message.len() + "[]".len());
        let request = request_bytes(&head, message);
        self.is_test = true;
        self.traffic.requests_resent += 1;
        self.in_flight.push(Content::Retry(id, message::describe(message)), request.len());
        Some(Next::Send(Encoded { range: 0..request.len(), buffer: Arc::new(request) }))
    }

    pub fn delivered(&mut self, sent: Sent, backlog: &mut Backlog, now: Instant) {
        self.traffic.requests_delivered += 1;
        self.traffic.bytes_delivered += sent.bytes as u64;
        let batch = match sent.content {
            Content::Batch(batch) => batch,
            Content::Retry(id, sample) => return backlog.retry_accepted(id, sample),
        };
        self.refusals.accepted(&batch.numbers, backlog.numbers().start);
        backlog.acknowledge(&batch, now);
        self.size.succeeded(batch.bytes);
        if !self.refusals.is_narrowing(backlog.numbers().start) && self.size.grow(batch.bytes, now)
        {
            self.lines.push((Level::Info, "The Core takes larger requests again".to_owned()));
        }
    }

    /// Returns whether it was the oldest sample that the Core has refused.
    pub fn failed(
        &mut self,
        sent: Sent,
        failure: Failure,
        backlog: &mut Backlog,
        now: Instant,
    ) -> bool {
        self.is_test = true;
        let answer = match failure {
            Failure::Code(answer) | Failure::Status(answer) => Some(answer),
            Failure::NoAnswer => None,
        };
        let keeps_stream = matches!(failure, Failure::Code(_));
        let batch = match sent.content {
            Content::Batch(batch) => batch,
            Content::Retry(id, _) => {
                answer.inspect(|_| backlog.retry_refused(id));
                if !keeps_stream {
                    backlog.postpone_retries(now);
                }
                return false;
            }
        };
        let oldest = backlog.numbers().start;
        let is_alone = batch.numbers.end - batch.numbers.start == 1;
        let halves = !is_alone
            && batch.numbers.start == oldest
            && self.shrink(batch.bytes, keeps_stream, now);
        let Some(answer) = answer else { return false };
        if is_alone {
            self.size.is_not_the_cause();
        }
        match self.refusals.refused(&batch.numbers, oldest, halves) {
            Finding::Nothing => {}
            Finding::SetAside(number) => backlog.set_aside(number, answer, now),
            Finding::Blocks(number) => self.name_blocking_sample(number, backlog, now),
        }
        batch.numbers.start == oldest
    }

    /// What is in flight will be sent again.
    pub fn stream_has_ended(&mut self, by_refusing_the_oldest: bool, backlog: &mut Backlog) {
        self.in_flight = InFlight::default();
        self.refusals.stream_has_ended(by_refusing_the_oldest);
        backlog.seek(0);
        backlog.set_overdue_from(0);
    }

    fn shrink(&mut self, bytes: usize, at_once: bool, now: Instant) -> bool {
        let change = self.size.failed(bytes, at_once, now);
        if let Change::Standing(limit) = change {
            let limit = text::size(limit as u64);
            let line = format!(
                "Requests are now limited to {limit}, since larger ones fail and smaller ones \
                 succeed; see grpc.max_request_bytes, and the limits of the Core and its link"
            );
            self.lines.push((Level::Warn, line));
        }
        change != Change::None
    }

    fn name_blocking_sample(&mut self, number: u64, backlog: &Backlog, now: Instant) {
        if !backlog.can_set_aside()
            && let Some(sample) = backlog.describe(number)
            && self.blocked_throttle.allows(now)
        {
            let line = format!(
                "The Core refuses the sample {sample}, which holds up all later ones. HSP can set \
                 it aside only with a working spool; see spool.mode"
            );
            self.lines.push((Level::Warn, line));
        }
    }
}
