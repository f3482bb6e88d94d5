//! One attempt: a blocking GET on the device's connection, or on a new one.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Instant;

use ureq::Agent;

use super::connection::{self, Connection};
use super::reply;
use super::timeout::Timeout;
use super::transport::{Handover, Loan, MAX_HEAD_BYTES, WorkerBuffers};
use crate::config::{Endpoint, Header};
use crate::status::Failure;
use crate::{text, threads};

const USER_AGENT: &str = concat!("HSP/", env!("CARGO_PKG_VERSION"));
/// More than the request line and our own headers take, apart from the URL.
const REQUEST_FRAME_BYTES: usize = 128;

/// A worker's HTTP client.
pub struct Fetcher {
    agent: Agent,
    handover: Handover,
    buffers: WorkerBuffers,
    /// The status of the latest attempt's reply, if one came.
    pub status: Option<u16>,
}

impl Default for Fetcher {
    fn default() -> Self {
        let config = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .max_response_header_size(MAX_HEAD_BYTES)
            // ureq would write these in lower case.
            .user_agent("")
            .accept("")
            .accept_encoding("")
            .build();
        let handover = Handover::default();
        let agent = Agent::with_parts(config, handover.clone(), handover.clone());
        Self { agent, handover, buffers: WorkerBuffers::default(), status: None }
    }
}

/// How a request on one socket ended.
struct Exchange {
    result: Result<Vec<u8>, Failure>,
    reply_began: bool,
}

impl Fetcher {
    /// The complete body of a successful reply.
    pub fn fetch(
        &mut self,
        endpoint: &Endpoint,
        connection: &mut Connection,
    ) -> Result<Vec<u8>, Failure> {
        self.status = None;
        connection
            .refresh(Instant::now(), || connection::look_up(&endpoint.device))
            .map_err(|error| Failure::new(text::cause(&error)))?;

        let now = Instant::now();
        let mut timeout = Timeout::new(endpoint.timeout, now);
        if let Some(socket) = connection.take_idle(now) {
            let Exchange { result, reply_began } =
                self.exchange(endpoint, socket, &mut timeout, connection);
            // A device may close an idle connection just as we use it. That is no failure.
            if reply_began || timeout.next_wait(Instant::now()).is_none() {
                return result;
            }
        }
        let socket = connection.connect(&mut timeout).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => reply::timed_out(endpoint, "connecting"),
            _ => Failure::new(text::cause(&error)),
        })?;
        self.exchange(endpoint, socket, &mut timeout, connection).result
    }

    fn exchange(
        &mut self,
        endpoint: &Endpoint,
        socket: TcpStream,
        timeout: &mut Timeout,
        connection: &mut Connection,
    ) -> Exchange {
        let mut buffers = std::mem::take(&mut self.buffers);
        let headers_len: usize = endpoint.headers().map(Header::wire_len).sum();
        buffers.reset(REQUEST_FRAME_BYTES + endpoint.url.len() + headers_len);
        let loan = Loan { socket, buffers, timeout: *timeout, reply_began: false, reusable: false };
        self.handover.put(Some(loan));

        let result = self.get(endpoint);

        let loan = self.handover.take().expect("ureq has dropped the transport");
        (self.buffers, *timeout) = (loan.buffers, loan.timeout);
        if loan.reusable && endpoint.keep_alive {
            connection.keep(loan.socket, Instant::now());
        }
        Exchange { result, reply_began: loan.reply_began }
    }

    fn get(&mut self, endpoint: &Endpoint) -> Result<Vec<u8>, Failure> {
        let host = endpoint.uri.authority().map_or("", |authority| authority.as_str());
        let ours = [("Host", host), ("User-Agent", USER_AGENT), ("Accept", "*/*")]
            .into_iter()
            .filter(|(name, _)| !endpoint.headers().any(|header| header.is(name)))
            .chain((!endpoint.keep_alive).then_some(("Connection", "close")));
        let theirs = endpoint.headers().map(|header| (&*header.name, &*header.value));
        let request =
            ours.chain(theirs).fold(self.agent.get(&endpoint.uri), |request, (name, value)| {
                request.header_raw(name, value.as_bytes())
            });

        let response = request.call().map_err(|error| reply::head_failure(error, endpoint))?;
        self.status = Some(response.status().as_u16());
        threads::step("reading the body of");
        reply::read(response, endpoint)
    }
}
