//! Asks whether the Core is there and has the method, with a call that carries no request.

use std::task::Context;
use std::time::{Duration, Instant};

use grpcio::{RpcStatus, RpcStatusCode};

use super::call::Progress;
use super::connect::{Connection, Connector};
use super::{End, Route, cause};
use crate::config::Grpc;
use crate::wire::Shape;
use crate::{text, threads};

const ANSWER_WAIT: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq)]
pub enum Probed {
    HasTheMethod,
    /// Connected, but the call stayed open for this long.
    NoAnswer(Duration),
}

pub fn probe_core(grpc: &Grpc) -> Result<Probed, String> {
    let (route, waker) = (Route::new(grpc), threads::current_waker());
    let mut context = Context::from_waker(&waker);
    let connection = connect(&route, &mut context)?;
    let mut call = connection.call(&route.method)?;
    call.half_close();
    let deadline = Instant::now() + ANSWER_WAIT;
    while Instant::now() < deadline {
        match call.poll(&mut context) {
            // Its code is about no data, but its form has to fit.
            Some(Progress::Response(response)) => {
                drop(grpc.definition.response.verdict(&response)?)
            }
            Some(Progress::Ended(status)) => {
                status.or_else(|status| check_error(&status, grpc.definition.shape))?;
                return Ok(Probed::HasTheMethod);
            }
            _ => threads::park_until(Some(deadline)),
        }
    }
    Ok(Probed::NoAnswer(ANSWER_WAIT))
}

fn connect(route: &Route, context: &mut Context) -> Result<Connection, String> {
    let mut connector = Connector::start(route)?;
    let deadline = Instant::now() + route.grpc.timeout;
    while Instant::now() < deadline {
        if let Some(connection) = connector.poll(context)? {
            return Ok(connection);
        }
        let next_poll = connector.next_poll(Instant::now()).unwrap_or(deadline);
        threads::park_until(Some(next_poll.min(deadline)));
    }
    let timeout = text::duration(route.grpc.timeout);
    Err(format!("no connection within {timeout}; see grpc.server_address and grpc.server_port"))
}

/// A method that complains about the missing request is there.
pub(super) fn check_error(status: &RpcStatus, shape: Shape) -> Result<(), String> {
    let is_unary = shape == Shape::Unary;
    let could_be_a_complaint = match status.code() {
        RpcStatusCode::INVALID_ARGUMENT => true,
        RpcStatusCode::INTERNAL | RpcStatusCode::UNKNOWN => is_unary,
        _ => false,
    };
    match cause::of_status(status, false) {
        _ if is_unary && cause::is_about_the_request_count(status) => Ok(()),
        End::Refused(cause) if !could_be_a_complaint => Err(cause),
        End::Failed(cause) => Err(cause),
        _ => Ok(()),
    }
}
