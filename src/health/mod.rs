//! The health service.
//!
//! tiny_http answers the requests, but it cannot limit its clients: it gives each a thread, and
//! reads a header of any length. So it has only one client, the `gate`, which owns the port and
//! passes on one complete request at a time. No thread starts after the service has.

mod gate;
mod request;
mod routes;
#[cfg(test)]
mod tests;
mod upstream;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use tiny_http::Server;

use crate::status::{EndpointStatus, Snapshot};
use crate::{text, threads};
use gate::Gate;
use upstream::Upstream;

/// Where the answers come from.
pub trait Reporter: Send + Sync + 'static {
    /// With a `group`, only its endpoints are counted and judged.
    fn snapshot_of(&self, group: Option<&str>) -> Snapshot;
    fn endpoints(&self) -> Vec<EndpointStatus>;

    fn snapshot(&self) -> Snapshot {
        self.snapshot_of(None)
    }
}

/// Starts the health threads, and returns the address that they listen on.
pub fn serve(address: SocketAddr, reporter: Arc<impl Reporter>) -> Result<SocketAddr, String> {
    let start = || -> io::Result<SocketAddr> {
        let listener = TcpListener::bind(address)?;
        let bound = listener.local_addr()?;
        let (mut upstream, server) = Upstream::start()?;
        threads::spawn("health", move || answer_requests(server, &*reporter))?;
        upstream.check()?;
        let mut gate = Gate::new(listener, upstream)?;
        threads::spawn("health-gate", move || gate.run())?;
        Ok(bound)
    };
    start().map_err(|error| {
        format!("cannot serve health on {address}: {}; set health.address", text::cause(&error))
    })
}

#[inline(never)]
fn answer_requests(server: &Server, reporter: &impl Reporter) {
    loop {
        // The only error is the end of tiny_http's listener, which `Upstream` closes on purpose.
        let Ok(request) = server.recv() else { continue };
        // A request that a panic drops is answered with 500.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            let response = routes::answer(reporter, request.method(), request.url());
            request.respond(response)
        }));
    }
}
