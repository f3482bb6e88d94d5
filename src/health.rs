//! `/health` and `/health/endpoints`.
//!
//! tiny_http writes a reply on the calling thread, so each client is answered by a short-lived
//! thread of its own, and one that stalls delays nobody else.

use std::collections::HashSet;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use rustix::net::sockopt::{self, Timeout};
use serde::Serialize;
use serde_json::json;
use tiny_http::{Method, Request, Server, StatusCode};

use crate::status::{EndpointStatus, ServiceStatus, Snapshot};
use crate::text;
use crate::threads::{self, lock};

const THREAD_NAME: &str = "health";
/// A client that neither sends nor reads for this long is cut off.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(60);
const RELISTEN_DELAY: Duration = Duration::from_millis(100);

/// Where the answers come from.
pub trait Reporter: Send + Sync + 'static {
    fn snapshot(&self) -> Snapshot;
    fn endpoints(&self) -> Vec<EndpointStatus>;
}

struct Responder<S> {
    reporter: Arc<S>,
    /// The clients that are being answered.
    clients: Mutex<HashSet<Option<SocketAddr>>>,
}

/// Starts the health thread, and returns the address that it listens on.
pub fn serve(address: SocketAddr, reporter: Arc<impl Reporter>) -> Result<SocketAddr, String> {
    let start = || -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address)?;
        // tiny_http has no timeouts, but the sockets that it accepts inherit these.
        sockopt::set_socket_timeout(&listener, Timeout::Recv, Some(CLIENT_TIMEOUT))?;
        sockopt::set_tcp_user_timeout(&listener, CLIENT_TIMEOUT.as_millis() as u32)?;
        sockopt::set_tcp_nodelay(&listener, true)?;
        let bound = listener.local_addr()?;
        let responder = Arc::new(Responder { reporter, clients: Mutex::default() });
        threads::spawn(THREAD_NAME, move || responder.listen(&listener))?;
        Ok(bound)
    };
    start().map_err(|error| {
        format!("cannot serve health on {address}: {}; set health.address", text::cause(&error))
    })
}

impl<S: Reporter> Responder<S> {
    /// Any error in `accept`, also its timeout, ends a tiny_http server. The listener outlives it.
    #[inline(never)]
    fn listen(self: Arc<Self>, listener: &TcpListener) {
        loop {
            if let Some(server) =
                listener.try_clone().ok().and_then(|copy| Server::from_listener(copy, None).ok())
            {
                for request in server.incoming_requests() {
                    let responder = self.clone();
                    let _ = thread::Builder::new()
                        .name(THREAD_NAME.to_owned())
                        .spawn(move || responder.respond(request));
                }
            }
            thread::sleep(RELISTEN_DELAY);
        }
    }

    fn respond(&self, request: Request) {
        let client = request.remote_addr().copied();
        // Every reply says "Connection: close", so requests piled up behind one get none.
        if !lock(&self.clients).insert(client) {
            return drop(request.into_writer());
        }
        let (status, body) = self.answer(request.method(), request.url());
        let head = format!(
            "HTTP/1.1 {status} {}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\
             Cache-Control: no-store\r\nConnection: close\r\n\r\n",
            StatusCode(status).default_reason_phrase(),
            body.len(),
        );
        let body = if *request.method() == Method::Head { &[][..] } else { &body };
        let mut writer = request.into_writer();
        let _ = writer
            .write_all(head.as_bytes())
            .and_then(|()| writer.write_all(body))
            .and_then(|()| writer.flush());
        lock(&self.clients).remove(&client);
    }

    fn answer(&self, method: &Method, url: &str) -> (u16, Vec<u8>) {
        let path = url.split('?').next().unwrap_or(url);
        match path.trim_end_matches('/') {
            _ if !matches!(method, Method::Get | Method::Head) => {
                (405, to_json(&json!({ "error": "use GET" })))
            }
            "/health" => {
                let snapshot = self.reporter.snapshot();
                (
                    if snapshot.service_status == ServiceStatus::Running { 200 } else { 503 },
                    to_json(&snapshot),
                )
            }
            "/health/endpoints" => (200, to_json(&self.reporter.endpoints())),
            _ => (404, to_json(&json!({ "error": "try /health or /health/endpoints" }))),
        }
    }
}

fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = serde_json::to_vec(value).expect("status types have only string keys");
    json.push(b'\n');
    json
}
