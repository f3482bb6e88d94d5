//! How long an endpoint rests after failed attempts.

use std::time::Duration;

use crate::config::{BackoffStrategy, Retries};
use crate::status::EndpointState;

/// The state and the delay after `failures` failed attempts in a row, counted from 1.
pub fn after_failures(failures: u32, retries: &Retries) -> (EndpointState, Duration) {
    if failures <= retries.max {
        return (EndpointState::Retrying, retries.delay);
    }
    let backoffs = failures - retries.max;
    let steps = match retries.backoff {
        BackoffStrategy::Linear => backoffs,
        BackoffStrategy::Exponential => 2_u32.saturating_pow(backoffs - 1),
    };
    (EndpointState::Failed, retries.backoff_step.saturating_mul(steps).min(retries.backoff_max))
}
