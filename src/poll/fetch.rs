//! One attempt: a blocking GET, and the verdict on its reply.

use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;
use std::time::Instant;

use ureq::http::{Response, StatusCode, header};
use ureq::{Agent, Body};

use super::connection::{self, Connection};
use super::patience::Patience;
use super::transport::{Counter, Loan, MAX_HEAD_BYTES, WorkerBuffers};
use crate::config::{Endpoint, Header};
use crate::status::Failure;
use crate::{text, threads};

const USER_AGENT: &str = concat!("HSP/", env!("CARGO_PKG_VERSION"));
/// More than the request line and our own headers take, apart from the URL.
const REQUEST_FRAME_BYTES: usize = 128;

/// A worker's HTTP client.
pub struct Fetcher {
    agent: Agent,
    counter: Counter,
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
        let counter = Counter::default();
        let agent = Agent::with_parts(config, counter.clone(), counter.clone());
        Self { agent, counter, buffers: WorkerBuffers::default(), status: None }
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
        let mut patience = Patience::new(endpoint.timeout, now);
        if let Some(socket) = connection.take_idle(now) {
            let Exchange { result, reply_began } =
                self.exchange(endpoint, socket, &mut patience, connection);
            // A device may close an idle connection just as we use it. That is no failure.
            if reply_began || patience.next_wait(Instant::now()).is_none() {
                return result;
            }
        }
        let socket = connection.connect(&mut patience).map_err(|error| match error.kind() {
            ErrorKind::TimedOut => Failure::new(timed_out(endpoint, "connecting")),
            _ => Failure::new(text::cause(&error)),
        })?;
        self.exchange(endpoint, socket, &mut patience, connection).result
    }

    fn exchange(
        &mut self,
        endpoint: &Endpoint,
        socket: TcpStream,
        patience: &mut Patience,
        connection: &mut Connection,
    ) -> Exchange {
        let mut buffers = std::mem::take(&mut self.buffers);
        let headers_len: usize = endpoint.headers().map(Header::wire_len).sum();
        buffers.reset(REQUEST_FRAME_BYTES + endpoint.url.len() + headers_len);
        let loan =
            Loan { socket, buffers, patience: *patience, reply_began: false, reusable: false };
        self.counter.put(Some(loan));

        let result = self.get(endpoint);

        let loan = self.counter.take().expect("ureq has dropped the transport");
        (self.buffers, *patience) = (loan.buffers, loan.patience);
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

        let response = request.call().map_err(|error| head_failure(error, endpoint))?;
        self.status = Some(response.status().as_u16());
        check_head(&response)?;
        threads::step("reading the body of");
        read_body(response.into_body(), endpoint)
    }
}

fn check_head(response: &Response<Body>) -> Result<(), Failure> {
    let shown = |name| {
        let value = response.headers().get(name)?;
        Some(text::excerpt(&String::from_utf8_lossy(value.as_bytes())))
    };
    let status = response.status();
    let cause = if let Some(target) =
        status.is_redirection().then(|| shown(header::LOCATION)).flatten()
    {
        format!("HTTP {} redirect to {target}, which is not followed", status.as_u16())
    } else if !status.is_success() || status == StatusCode::PARTIAL_CONTENT {
        let words =
            format!("HTTP {} {}", status.as_u16(), status.canonical_reason().unwrap_or_default());
        words.trim_end().to_owned()
    } else {
        // ureq removes this header when it decodes gzip, so "gzip" here means that there is no body.
        let is_plain = |name: &String| ["", "identity", "gzip"].contains(&&*name.to_lowercase());
        match shown(header::CONTENT_ENCODING).filter(|name| !is_plain(name)) {
            Some(name) => format!("unsupported content encoding \"{name}\""),
            None => return Ok(()),
        }
    };
    Err(Failure::new(cause))
}

fn read_body(body: Body, endpoint: &Endpoint) -> Result<Vec<u8>, Failure> {
    let limit = endpoint.max_body_bytes as u64;
    let declared = body.content_length();
    if declared.is_some_and(|declared| declared > limit) {
        return Err(too_large(limit));
    }
    let mut bytes = Vec::with_capacity(declared.unwrap_or(0) as usize);
    // ureq's limit also counts gzip before decoding, which can be a little longer than the result.
    let reader = body.into_with_config().limit(2 * limit + 1024).reader();
    match reader.take(limit + 1).read_to_end(&mut bytes).map_err(ureq::Error::from) {
        Ok(len) if len as u64 <= limit => {
            bytes.shrink_to_fit();
            Ok(bytes)
        }
        Ok(_) | Err(ureq::Error::BodyExceedsLimit(_)) => Err(too_large(limit)),
        Err(error) => Err(body_failure(error, bytes.len(), declared, endpoint)),
    }
}

fn too_large(limit: u64) -> Failure {
    let cause = format!("body is larger than {limit} bytes (http_polling.max_body_bytes)");
    Failure { cause: cause.into(), rejected: true }
}

fn timed_out(endpoint: &Endpoint, doing: &str) -> String {
    format!("timed out after {} {doing} (timeout_seconds)", text::duration(endpoint.timeout))
}

fn head_failure(error: ureq::Error, endpoint: &Endpoint) -> Failure {
    Failure::new(match error {
        ureq::Error::Io(error) => match error.kind() {
            ErrorKind::TimedOut => timed_out(endpoint, "waiting for a reply"),
            ErrorKind::UnexpectedEof => "connection closed without a complete reply".to_owned(),
            _ => text::cause(&error),
        },
        ureq::Error::LargeResponseHeader(..) => {
            format!("reply head is larger than {MAX_HEAD_BYTES} bytes")
        }
        other => format!("reply is not valid HTTP ({})", detail(&other)),
    })
}

fn body_failure(
    error: ureq::Error,
    read: usize,
    declared: Option<u64>,
    endpoint: &Endpoint,
) -> Failure {
    let progress = match declared {
        Some(declared) => format!("{read} of {declared} bytes"),
        None => text::count(read, "byte"),
    };
    let broken = |error: io::Error| match error.kind() {
        ErrorKind::TimedOut => timed_out(endpoint, "reading the body"),
        ErrorKind::UnexpectedEof if declared.is_some() => format!("body ended after {progress}"),
        ErrorKind::UnexpectedEof => {
            format!("chunked body ended after {progress}, without its last chunk")
        }
        _ => format!("body ended after {progress}: {}", text::cause(&error)),
    };
    Failure::new(match error {
        ureq::Error::Io(error) => broken(error),
        ureq::Error::BodyStalled => broken(ErrorKind::UnexpectedEof.into()),
        ureq::Error::Decompress(_, error) => match error.kind() {
            ErrorKind::TimedOut => broken(error),
            _ => format!("gzip body is damaged or cut short ({})", text::cause(&error)),
        },
        other => format!("chunked body is malformed ({})", detail(&other)),
    })
}

fn detail(error: &ureq::Error) -> String {
    let text = error.to_string();
    text::excerpt(text.trim_start_matches("protocol: ").trim_start_matches("http parse fail: "))
}
