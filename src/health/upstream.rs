//! The gate's private connection to tiny_http.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::panic::catch_unwind;
use std::time::Duration;

use rustix::net::{self, AddressFamily, Shutdown, SocketAddrUnix, SocketFlags, SocketType};
use tiny_http::Server;

use super::request::RequestLine;

/// tiny_http does not report a thread that it could not start. It just never answers.
const FIRST_REPLY_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Upstream(BufReader<UnixStream>);

impl Upstream {
    /// Starts tiny_http with this one connection, and no way for anyone to open another.
    pub fn start() -> io::Result<(Self, &'static Server)> {
        let socket =
            net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        // The kernel chooses a name outside the file system.
        net::bind(&socket, &SocketAddrUnix::new_unnamed())?;
        net::listen(&socket, 0)?;
        let listener = UnixListener::from(socket);
        let stream = UnixStream::connect_addr(&listener.local_addr()?)?;
        net::shutdown(&listener, Shutdown::Read)?;
        let server = catch_unwind(|| Server::from_listener(listener, None))
            .map_err(|_| io::Error::other("cannot start a thread"))?
            .map_err(io::Error::other)?;
        // tiny_http panics when it drops a server whose socket has no path.
        Ok((Self(BufReader::new(stream)), Box::leak(Box::new(server))))
    }

    /// Fails unless tiny_http answers.
    pub fn check(&mut self) -> io::Result<()> {
        self.0.get_ref().set_read_timeout(Some(FIRST_REPLY_TIMEOUT))?;
        let request = RequestLine { method: "GET".to_owned(), target: "/".to_owned() };
        self.exchange(&request).map_err(|_| io::Error::other("cannot start a thread"))?;
        self.0.get_ref().set_read_timeout(None)
    }

    /// The reply for the client. No answer depends on a header, so none is passed on.
    pub fn exchange(
        &mut self,
        RequestLine { method, target }: &RequestLine,
    ) -> io::Result<Vec<u8>> {
        self.0.get_mut().write_all(format!("{method} {target} HTTP/1.1\r\n\r\n").as_bytes())?;
        let (mut reply, mut body_len) = (Vec::new(), 0);
        for line in self.0.by_ref().lines() {
            let line = line?;
            if line.is_empty() {
                // tiny_http does not let a response have this header.
                reply.extend(b"Connection: close\r\n\r\n");
                let head_len = reply.len();
                reply.resize(head_len + if method == "HEAD" { 0 } else { body_len }, 0);
                return self.0.read_exact(&mut reply[head_len..]).map(|()| reply);
            }
            let length = line.strip_prefix("Content-Length: ").and_then(|len| len.parse().ok());
            body_len = length.unwrap_or(body_len);
            write!(reply, "{line}\r\n")?;
        }
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}
