//! The sender thread: a loop between the decisions and the stream.

use std::sync::{Arc, Mutex, OnceLock};
use std::task::Context;
use std::time::Instant;

use super::delivery::Delivery;
use super::event::{Action, End, Event};
use super::stream::{Route, Stream};
use crate::backlog::{Backlog, SharedBacklog};
use crate::config::Grpc;
use crate::ring::Ring;
use crate::status::StreamStatus;
use crate::threads::{self, lock};

pub struct Sender {
    grpc: Grpc,
    ring: Arc<Ring>,
    backlog: Arc<SharedBacklog>,
    status: Mutex<StreamStatus>,
    stop_by: OnceLock<Instant>,
}

/// The stream, the backlog and the clock. The simulation has its own.
pub trait SenderIo {
    fn next_event(&mut self) -> Option<Event>;
    fn act(&mut self, action: Action);
    fn with_backlog<T>(&mut self, change: impl FnOnce(&mut Backlog, &Ring, Instant) -> T) -> T;
}

/// There is nothing to do before an event comes.
pub struct Idle {
    pub now: Instant,
    /// Or before this time.
    pub deadline: Option<Instant>,
    /// A stop has delivered all that it will.
    pub is_done: bool,
}

struct ThreadIo<'a> {
    sender: &'a Sender,
    context: Context<'a>,
    route: Route,
    stream: Option<Stream>,
    /// Why the last stream could not be opened, until that is reported.
    open_error: Option<String>,
}

pub fn run_until_idle(delivery: &mut Delivery, io: &mut impl SenderIo) -> Idle {
    loop {
        // Events first: a response that has come must not be taken for the next request's.
        while let Some(event) = io.next_event() {
            io.with_backlog(|backlog, _, now| delivery.on_event(event, backlog, now));
        }
        let (action, now) =
            io.with_backlog(|backlog, ring, now| (delivery.next_action(backlog, ring, now), now));
        match action {
            Some(action) => io.act(action),
            None => {
                return io.with_backlog(|backlog, ring, _| Idle {
                    deadline: delivery.deadline(backlog, ring, now),
                    is_done: delivery.is_done(backlog, ring, now),
                    now,
                });
            }
        }
    }
}

impl Sender {
    pub fn new(grpc: &Grpc, ring: Arc<Ring>, backlog: Arc<SharedBacklog>) -> Self {
        Self {
            grpc: grpc.clone(),
            ring,
            backlog,
            status: Mutex::default(),
            stop_by: OnceLock::new(),
        }
    }

    pub fn status(&self) -> StreamStatus {
        lock(&self.status).clone()
    }

    pub fn stop_by(&self, deadline: Instant) {
        self.stop_by.get_or_init(|| deadline);
        self.ring.sender.wake();
    }

    /// Runs until a stop has delivered what it can. Calls `on_first_stream` when one is up.
    #[inline(never)]
    pub fn run(&self, on_first_stream: impl FnOnce()) {
        let context = Context::from_waker(self.ring.sender.claim());
        let route = Route::new(&self.grpc);
        let mut io = ThreadIo { sender: self, context, route, stream: None, open_error: None };
        let mut delivery = Delivery::new(&self.grpc, Instant::now());
        let mut on_first_stream = Some(on_first_stream);
        loop {
            self.stop_by.get().inspect(|deadline| delivery.stop_by(**deadline));
            let Idle { now, deadline, is_done } = run_until_idle(&mut delivery, &mut io);

            for (level, line) in delivery.take_lines(now) {
                log::log!(level, "{line}");
            }
            let status = delivery.status(now);
            let first = on_first_stream.take_if(|_| status.traffic.streams_opened > 0);
            let _waiting =
                status.trouble.as_ref().map(|trouble| threads::busy("waiting:", trouble));
            *lock(&self.status) = status;
            first.into_iter().for_each(|notify| notify());
            if is_done {
                return;
            }
            let next_poll = io.stream.as_ref().and_then(|stream| stream.next_poll(now));
            threads::park_until(deadline.into_iter().chain(next_poll).min());
        }
    }
}

impl SenderIo for ThreadIo<'_> {
    fn next_event(&mut self) -> Option<Event> {
        threads::heartbeat();
        let failure = self.open_error.take().map(|cause| Event::Ended(End::Failed(cause)));
        failure.or_else(|| self.stream.as_mut()?.poll(&mut self.context))
    }

    fn act(&mut self, action: Action) {
        match (action, self.stream.as_mut()) {
            (Action::Open, _) => match self.route.open() {
                Ok(stream) => self.stream = Some(stream),
                Err(cause) => self.open_error = Some(cause),
            },
            (Action::Send(request), Some(stream)) => stream.send(request),
            (Action::HalfClose, Some(stream)) => stream.half_close(),
            _ => self.stream = None,
        }
    }

    fn with_backlog<T>(&mut self, change: impl FnOnce(&mut Backlog, &Ring, Instant) -> T) -> T {
        self.sender.backlog.update(|backlog, now| change(backlog, &self.sender.ring, now))
    }
}
