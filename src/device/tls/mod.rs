//! HTTPS: a device's TLS sessions, and the encrypted connection.

mod cause;
mod verifier;

use std::io::{self, ErrorKind, Read, Write};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use rustls::client::Resumption;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, ClientConnection};

use super::socket::{Socket, Stream};
use super::timeout::Timeout;
use crate::config::{Fingerprint, Tls};
use crate::status::Failure;
use crate::threads::{self, lock};
use verifier::Verifier;

/// What rustls keeps for one server.
const SESSIONS: usize = 8;
/// A device that sends more than this while idle is not quiet.
const MAX_IDLE_READS: usize = 16;
/// Closing must not block, and the socket's buffer is empty by then.
const CLOSE_TIMEOUT: Duration = Duration::from_millis(1);

#[expect(deprecated, reason = "the other provider adds a long C build for post-quantum ciphers")]
static PROVIDER: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| rustls::crypto::ring::default_provider().into());

/// One device's settings and sessions. A resumed session skips verification, so sessions are never
/// shared between devices or settings.
pub struct TlsClient {
    config: Arc<ClientConfig>,
    verifier: Arc<Verifier>,
}

pub struct TlsStream {
    socket: Socket,
    session: ClientConnection,
}

impl TlsClient {
    #[inline(never)]
    pub fn new(settings: &Arc<Tls>) -> Self {
        let algorithms = PROVIDER.signature_verification_algorithms;
        let verifier =
            Arc::new(Verifier { settings: settings.clone(), seen: Mutex::default(), algorithms });
        let mut config = ClientConfig::builder_with_provider(PROVIDER.clone())
            .with_safe_default_protocol_versions()
            .expect("ring has TLS 1.2 and 1.3")
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_no_client_auth();
        config.resumption = Resumption::in_memory_sessions(SESSIONS);
        Self { config: config.into(), verifier }
    }

    pub fn settings(&self) -> &Arc<Tls> {
        &self.verifier.settings
    }

    /// Of the certificate that the device showed last.
    pub fn fingerprint(&self) -> Option<Fingerprint> {
        *lock(&self.verifier.seen)
    }

    #[inline(never)]
    pub fn handshake(
        &self,
        socket: Socket,
        host: &str,
        timeout: &mut Timeout,
    ) -> Result<Box<TlsStream>, Failure> {
        threads::step("in the TLS handshake with");
        let without_zone = host.split('%').next().unwrap_or(host);
        let name = ServerName::try_from(without_zone.to_owned()).map_err(|_| {
            Failure::new("TLS does not allow this host name; use the device's address in the URL")
        })?;
        let session = ClientConnection::new(self.config.clone(), name)
            .map_err(|error| Failure::new(cause::explain(&error)))?;
        let mut stream = Box::new(TlsStream { socket, session });
        stream.handshake(timeout).map(|()| stream).map_err(|error| {
            let failure = timeout.explain(&error, "in the TLS handshake");
            match error.kind() {
                ErrorKind::InvalidData => failure,
                ErrorKind::TimedOut => {
                    Failure::new(format!("{}; {}", failure.cause, cause::MAY_NOT_BE_TLS))
                }
                _ => Failure::new(format!(
                    "{} in the TLS handshake; {}",
                    failure.cause,
                    cause::MAY_NOT_BE_TLS
                )),
            }
        })
    }
}

impl TlsStream {
    /// May leave the last message unsent. It then goes in one write with the request.
    fn handshake(&mut self, timeout: &mut Timeout) -> io::Result<()> {
        while self.session.is_handshaking() {
            self.flush(timeout)?;
            if self.read_records(|socket, room| socket.receive(room, timeout))? == 0 {
                return Err(io::Error::other("connection closed"));
            }
            self.decrypt()?;
        }
        Ok(())
    }

    fn flush(&mut self, timeout: &mut Timeout) -> io::Result<()> {
        let mut records = Vec::new();
        while self.session.wants_write() {
            self.session.write_tls(&mut records)?;
        }
        self.socket.send(&records, timeout)
    }

    fn read_records(
        &mut self,
        mut receive: impl FnMut(&mut Socket, &mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        self.session.read_tls(&mut ReadWith(|room: &mut [u8]| receive(&mut self.socket, room)))
    }

    fn decrypt(&mut self) -> io::Result<()> {
        let result = self.session.process_new_packets();
        result
            .map(drop)
            .map_err(|error| io::Error::new(ErrorKind::InvalidData, cause::explain(&error)))
    }

    /// Reads records until they give data or the connection's end.
    fn read(
        &mut self,
        room: &mut [u8],
        mut receive: impl FnMut(&mut Socket, &mut [u8]) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            // Data that came before an error is good, and rustls gives the error again.
            let decrypted = self.decrypt();
            match self.session.reader().read(room) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => decrypted?,
                // Anyone on the path can close a connection, and so cut a body that has no length.
                Err(_) => {
                    return Err(io::Error::other("connection closed with no TLS close_notify"));
                }
                Ok(received) => return Ok(received),
            }
            self.read_records(&mut receive)?;
        }
    }
}

impl Stream for TlsStream {
    fn send(&mut self, bytes: &[u8], timeout: &mut Timeout) -> io::Result<()> {
        self.session.writer().write_all(bytes)?;
        self.flush(timeout)
    }

    fn receive(&mut self, room: &mut [u8], timeout: &mut Timeout) -> io::Result<usize> {
        self.read(room, |socket, room| socket.receive(room, timeout))
    }

    /// Records with no data, such as TLS 1.3's session tickets, may come at any time.
    fn is_quiet(&mut self) -> bool {
        let mut reads_left = 0..MAX_IDLE_READS;
        let read = self.read(&mut [0], |socket, room| match reads_left.next() {
            Some(_) => socket.receive_now(room),
            None => Ok(0),
        });
        read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}

impl Drop for TlsStream {
    /// Without this alert, OpenSSL forgets the session.
    fn drop(&mut self) {
        self.session.send_close_notify();
        let _ = self.flush(&mut Timeout::new(CLOSE_TIMEOUT, Instant::now()));
    }
}

struct ReadWith<F>(F);

impl<F: FnMut(&mut [u8]) -> io::Result<usize>> Read for ReadWith<F> {
    fn read(&mut self, room: &mut [u8]) -> io::Result<usize> {
        self.0(room)
    }
}
