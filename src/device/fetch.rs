//! One attempt: a blocking GET on the device's connection, or on a new one.

use std::time::Instant;

use super::connection::Connection;
use super::reply::{Input, Reader};
use super::socket::Stream;
use super::timeout::Timeout;
use super::transport;
use crate::config::{Endpoint, Fingerprint};
use crate::status::Failure;

/// A worker's HTTP client.
#[derive(Default)]
pub struct Fetcher {
    input: Input,
}

/// What came of one attempt.
#[derive(Debug)]
pub struct Attempt {
    /// The complete, decoded body of a successful reply.
    pub body: Result<Vec<u8>, Failure>,
    /// The reply's status, if a head came.
    pub status: Option<u16>,
    /// What HSP tolerated in the reply.
    pub oddities: Vec<&'static str>,
    /// Of an HTTPS device's certificate, also if it was refused.
    pub certificate: Option<Fingerprint>,
}

impl From<Failure> for Attempt {
    fn from(failure: Failure) -> Self {
        Self { body: Err(failure), status: None, oddities: Vec::new(), certificate: None }
    }
}

/// How a request on one connection ended.
pub(super) struct Outcome {
    pub attempt: Attempt,
    pub reusable: Option<Box<dyn Stream>>,
    reply_began: bool,
}

impl Fetcher {
    pub fn fetch(&mut self, endpoint: &Endpoint, connection: &mut Connection) -> Attempt {
        connection.use_settings_of(endpoint);
        let attempt = self.attempt(endpoint, connection);
        Attempt { certificate: connection.certificate(), ..attempt }
    }

    fn attempt(&mut self, endpoint: &Endpoint, connection: &mut Connection) -> Attempt {
        let now = Instant::now();
        let mut timeout = Timeout::new(endpoint.timeout, now);
        let on_kept = connection
            .take_idle(now)
            .map(|stream| self.request(endpoint, stream, &mut timeout))
            // A device may close an idle connection just as we use it. That is no failure.
            .filter(|outcome| outcome.reply_began || timeout.next_wait(Instant::now()).is_none());
        let outcome = match on_kept {
            Some(outcome) => outcome,
            None => match connection.open(endpoint, &mut timeout) {
                Ok(stream) => self.request(endpoint, stream, &mut timeout),
                Err(failure) => return failure.into(),
            },
        };
        if let Some(stream) = outcome.reusable.filter(|_| endpoint.keep_alive) {
            connection.keep(stream, Instant::now());
        }
        outcome.attempt
    }

    pub(super) fn request(
        &mut self,
        endpoint: &Endpoint,
        stream: Box<dyn Stream>,
        timeout: &mut Timeout,
    ) -> Outcome {
        let input = std::mem::take(&mut self.input);
        let reader = Reader::new(stream, *timeout, input, endpoint.max_body_bytes);
        let (mut reader, raw) = transport::get(endpoint, reader);
        let result = raw.and_then(|raw| reader.finish(raw));

        (self.input, *timeout) = (reader.input, reader.timeout);
        self.input.clear();
        let reusable = matches!(result, Ok((_, true))).then_some(reader.stream);
        let body = result.map(|(body, _)| body);
        let attempt = Attempt {
            body,
            status: reader.status,
            oddities: reader.notes.oddities,
            certificate: None,
        };
        Outcome { attempt, reusable, reply_began: reader.has_begun }
    }
}
