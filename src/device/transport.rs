//! The GET itself: ureq, over the device's connection and the worker's buffers.
//!
//! ureq's own transport spends ten system calls on a request and 256 KiB on a connection. This one
//! owns nothing: a worker leaves an [`Exchange`] for it, and takes that back after the request.

use std::cell::Cell;
use std::fmt;
use std::io::Read;
use std::sync::LazyLock;

use ureq::Agent;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Buffers, ConnectionDetails, Connector, NextTimeout, Transport};

use super::reply::Reader;
use crate::config::{Endpoint, Header};
use crate::status::Failure;
use crate::{text, threads};

const USER_AGENT: &str = concat!("HSP/", env!("CARGO_PKG_VERSION"));
/// More than the request line and our own headers take, apart from the URL.
const REQUEST_FRAME_BYTES: usize = 128;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let config = Agent::config_builder()
        .proxy(None)
        .max_redirects(0)
        // ureq would write these in lower case.
        .user_agent("")
        .accept("")
        .accept_encoding("")
        .build();
    Agent::with_parts(config, AlreadyConnected, AlreadyConnected)
});

thread_local! {
    static EXCHANGE: Cell<Option<Box<Exchange>>> = const { Cell::new(None) };
}

/// One request and its reply.
struct Exchange {
    request: Vec<u8>,
    reader: Reader,
    /// The real cause of the error that ureq was given.
    failure: Option<Failure>,
}

/// Sends the request on the reader's connection. Returns the reader, and the undecoded body.
pub fn get(endpoint: &Endpoint, reader: Reader) -> (Reader, Result<Vec<u8>, Failure>) {
    let headers_len: usize = endpoint.headers().map(Header::wire_len).sum();
    // With room for all of it, ureq sends the request in one write.
    let request = vec![0; REQUEST_FRAME_BYTES + endpoint.url.len() + headers_len];
    EXCHANGE.set(Some(Box::new(Exchange { request, reader, failure: None })));

    let body = call(endpoint);

    let Exchange { reader, failure, .. } =
        *EXCHANGE.take().expect("ureq has dropped the transport");
    let unexpected = |error: ureq::Error| Failure::new(text::excerpt(&error.to_string()));
    (reader, body.map_err(|error| failure.unwrap_or_else(|| unexpected(error))))
}

fn call(endpoint: &Endpoint) -> Result<Vec<u8>, ureq::Error> {
    let host = endpoint.uri.authority().map_or("", |authority| authority.as_str());
    let ours = [
        ("Host", host),
        ("User-Agent", USER_AGENT),
        ("Accept", "*/*"),
        ("Accept-Encoding", "identity"),
    ]
    .into_iter()
    .filter(|(name, _)| !endpoint.headers().any(|header| header.is(name)))
    .chain((!endpoint.keep_alive).then_some(("Connection", "close")));
    let theirs = endpoint.headers().map(|header| (&*header.name, &*header.value));
    let request = ours.chain(theirs).fold(AGENT.get(&endpoint.uri), |request, (name, value)| {
        request.header_raw(name, value.as_bytes())
    });

    let body = request.call()?.into_body();
    let mut bytes = Vec::with_capacity(body.content_length().unwrap_or(0) as usize);
    body.into_reader().read_to_end(&mut bytes)?;
    Ok(bytes)
}

#[derive(Debug)]
struct AlreadyConnected;

impl Resolver for AlreadyConnected {
    fn resolve(
        &self,
        _: &Uri,
        _: &Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

impl Connector for AlreadyConnected {
    type Out = ExchangeTransport;

    fn connect(
        &self,
        _: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Self::Out>, ureq::Error> {
        Ok(Some(ExchangeTransport(EXCHANGE.take())))
    }
}

/// Holds the exchange until ureq drops it.
struct ExchangeTransport(Option<Box<Exchange>>);

impl ExchangeTransport {
    fn exchange(&mut self) -> &mut Exchange {
        self.0.as_mut().expect("given back only on drop")
    }

    fn fail(&mut self, failure: Failure) -> ureq::Error {
        self.exchange().failure = Some(failure);
        ureq::Error::ConnectionFailed
    }
}

impl Drop for ExchangeTransport {
    fn drop(&mut self) {
        // After a panic nobody takes it back, and the connection must close.
        EXCHANGE.set(self.0.take().filter(|_| !std::thread::panicking()));
    }
}

impl fmt::Debug for ExchangeTransport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("ExchangeTransport")
    }
}

impl Transport for ExchangeTransport {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.exchange()
    }

    fn transmit_output(&mut self, amount: usize, _: NextTimeout) -> Result<(), ureq::Error> {
        threads::step("waiting for a reply from");
        let Exchange { request, reader, .. } = self.exchange();
        let sent = reader.stream.send(&request[..amount], &mut reader.timeout);
        sent.map_err(|error| reader.timeout.explain(&error, "sending the request"))
            .map_err(|failure| self.fail(failure))
    }

    fn await_input(&mut self, _: NextTimeout) -> Result<bool, ureq::Error> {
        self.exchange().reader.advance().map_err(|failure| self.fail(failure))
    }

    /// Keeps the connection out of ureq's pool. The device keeps it.
    fn is_open(&mut self) -> bool {
        false
    }

    /// The connection has TLS whenever the URL asks for it.
    fn is_tls(&self) -> bool {
        true
    }
}

impl Buffers for Exchange {
    fn output(&mut self) -> &mut [u8] {
        &mut self.request
    }

    fn input(&self) -> &[u8] {
        self.reader.available()
    }

    fn input_consume(&mut self, amount: usize) {
        self.reader.consume(amount);
    }

    fn can_use_input(&self) -> bool {
        !self.reader.available().is_empty()
    }

    // ureq uses the rest only in its own transports, and for a request with a body.

    fn input_append_buf(&mut self) -> &mut [u8] {
        &mut []
    }

    fn input_appended(&mut self, _: usize) {}

    fn tmp_and_output(&mut self) -> (&mut [u8], &mut [u8]) {
        (&mut [], &mut self.request)
    }
}
