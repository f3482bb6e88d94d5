//! The sender thread: a loop between the courier and the stream.

use std::sync::{Arc, Mutex, OnceLock};
use std::task::Context;
use std::time::Instant;

use super::courier::Courier;
use super::event::{Action, End, Event};
use super::stream::{Route, Stream};
use crate::config::Grpc;
use crate::ring::Ring;
use crate::status::StreamStatus;
use crate::threads::{self, lock};

pub struct Sender {
    route: Route,
    ring: Arc<Ring>,
    status: Mutex<StreamStatus>,
    stop_by: OnceLock<Instant>,
}

impl Sender {
    pub fn new(grpc: &Grpc, ring: Arc<Ring>) -> Self {
        Self { route: Route::new(grpc), ring, status: Mutex::default(), stop_by: OnceLock::new() }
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
    pub fn run(&self, courier: &mut Courier, on_first_stream: impl FnOnce()) {
        let mut context = Context::from_waker(self.ring.sender.claim());
        let mut on_first_stream = Some(on_first_stream);
        let mut stream: Option<Stream> = None;
        loop {
            threads::heartbeat();
            // Events first: a response that has come must not be taken for the next request's.
            while let Some(event) = stream.as_mut().and_then(|stream| stream.poll(&mut context)) {
                courier.on_event(event, Instant::now());
            }
            self.stop_by.get().inspect(|deadline| courier.stop_by(**deadline));
            let now = Instant::now();
            if let Some(action) = courier.next_action(now) {
                if let Err(cause) = self.act(action, &mut stream) {
                    courier.on_event(Event::Ended(End::Failed(cause)), now);
                }
                continue;
            }

            let status = courier.status(now);
            let first = on_first_stream.take_if(|_| status.traffic.streams_opened > 0);
            let waiting = status.trouble.as_ref().map(|trouble| threads::busy("waiting:", trouble));
            *lock(&self.status) = status;
            first.into_iter().for_each(|notify| notify());
            if courier.is_done(now) {
                return;
            }
            let look_again = stream.as_ref().and_then(|stream| stream.next_poll(now));
            threads::park_until(courier.deadline(now).into_iter().chain(look_again).min());
            drop(waiting);
        }
    }

    fn act(&self, action: Action, stream: &mut Option<Stream>) -> Result<(), String> {
        match (action, stream.as_mut()) {
            (Action::Open, _) => *stream = Some(self.route.open()?),
            (Action::Send(request), Some(stream)) => stream.send(request),
            (Action::HalfClose, Some(stream)) => stream.half_close(),
            _ => *stream = None,
        }
        Ok(())
    }
}
