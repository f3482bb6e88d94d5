//! The sender thread: a loop between the decisions and the stream.

use std::sync::{Arc, Mutex, OnceLock};
use std::task::Context;
use std::time::Instant;

use super::delivery::Delivery;
use super::event::{Action, End, Event};
use super::stream::{Route, Stream};
use crate::backlog::SharedBacklog;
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
        let mut context = Context::from_waker(self.ring.sender.claim());
        let mut on_first_stream = Some(on_first_stream);
        let (route, mut stream) = (Route::new(&self.grpc), None::<Stream>);
        let mut delivery = Delivery::new(&self.grpc, Instant::now());
        loop {
            threads::heartbeat();
            // Events first: a response that has come must not be taken for the next request's.
            while let Some(event) = stream.as_mut().and_then(|stream| stream.poll(&mut context)) {
                self.backlog.update(|backlog, now| delivery.on_event(event, backlog, now));
            }
            self.stop_by.get().inspect(|deadline| delivery.stop_by(**deadline));
            let (action, now) = self
                .backlog
                .update(|backlog, now| (delivery.next_action(backlog, &self.ring, now), now));
            if let Some(action) = action {
                if let Err(cause) = act(action, &route, &mut stream) {
                    let event = Event::Ended(End::Failed(cause));
                    self.backlog.update(|backlog, now| delivery.on_event(event, backlog, now));
                }
                continue;
            }

            for (level, line) in delivery.take_lines(now) {
                log::log!(level, "{line}");
            }
            let status = delivery.status(now);
            let first = on_first_stream.take_if(|_| status.traffic.streams_opened > 0);
            let _waiting =
                status.trouble.as_ref().map(|trouble| threads::busy("waiting:", trouble));
            *lock(&self.status) = status;
            first.into_iter().for_each(|notify| notify());
            let (is_done, deadline) = self.backlog.read(|backlog| {
                (
                    delivery.is_done(backlog, &self.ring, now),
                    delivery.deadline(backlog, &self.ring, now),
                )
            });
            if is_done {
                return;
            }
            let next_poll = stream.as_ref().and_then(|stream| stream.next_poll(now));
            threads::park_until(deadline.into_iter().chain(next_poll).min());
        }
    }
}

fn act(action: Action, route: &Route, stream: &mut Option<Stream>) -> Result<(), String> {
    match (action, stream.as_mut()) {
        (Action::Open, _) => *stream = Some(route.open()?),
        (Action::Send(request), Some(stream)) => stream.send(request),
        (Action::HalfClose, Some(stream)) => stream.half_close(),
        _ => *stream = None,
    }
    Ok(())
}
