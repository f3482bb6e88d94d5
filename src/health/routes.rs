//! `/health` and `/health/endpoints`.

use std::io::Cursor;

use serde::de::IntoDeserializer;
use serde::de::value::Error;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tiny_http::{Header, Method};

use super::Reporter;
use crate::status::{EndpointState, EndpointStatus, ServiceStatus};
use crate::text;

pub const ENDPOINTS_PATH: &str = "/health/endpoints";
const ALLOWED_STATES: &str = "allowed as state: pending, ok, rejected, retrying, failed, paused";

type Response = tiny_http::Response<Cursor<Vec<u8>>>;

pub fn answer(reporter: &impl Reporter, method: &Method, target: &str) -> Response {
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let query = form_urlencoded::parse(query.as_bytes());
    match path.trim_end_matches('/') {
        _ if !matches!(method, Method::Get | Method::Head) => {
            error(405, "use GET").with_header(header("Allow", "GET, HEAD"))
        }
        // Monitors add parameters of their own here, to get past caches.
        "/health" => match reporter.snapshot_of(group_in(query).as_deref()) {
            snapshot if snapshot.endpoints == 0 => error(404, "no endpoint is in this group"),
            snapshot if snapshot.service_status == ServiceStatus::Running => json(200, &snapshot),
            snapshot => json(503, &snapshot),
        },
        ENDPOINTS_PATH => match Filter::parse(query) {
            Ok(filter) => {
                let mut endpoints = reporter.endpoints();
                endpoints.retain(|endpoint| filter.admits(endpoint));
                json(200, &endpoints)
            }
            Err(problem) => error(400, &problem),
        },
        _ => error(404, "try /health or /health/endpoints"),
    }
}

fn group_in(mut query: form_urlencoded::Parse) -> Option<String> {
    query.find(|(key, _)| key == "group").map(|(_, group)| text::single_spaced(&group))
}

#[derive(Default)]
struct Filter {
    states: Option<Vec<EndpointState>>,
    group: Option<String>,
}

impl Filter {
    fn parse(query: form_urlencoded::Parse) -> Result<Self, String> {
        let mut filter = Self::default();
        for (key, value) in query {
            match &*key {
                "group" if filter.group.is_none() => {
                    filter.group = Some(text::single_spaced(&value))
                }
                "state" if filter.states.is_none() => {
                    let states = value
                        .split(',')
                        .map(|state| EndpointState::deserialize(state.into_deserializer()));
                    let states: Result<_, Error> = states.collect();
                    filter.states = Some(states.map_err(|_| ALLOWED_STATES)?);
                }
                _ => return Err("allowed in the query: state and group, each once".to_owned()),
            }
        }
        Ok(filter)
    }

    fn admits(&self, endpoint: &EndpointStatus) -> bool {
        let own_group = endpoint.group.as_deref().unwrap_or_default();
        self.states.as_ref().is_none_or(|states| states.contains(&endpoint.state))
            && self.group.as_ref().is_none_or(|group| group == own_group)
    }
}

pub fn error(status: u16, problem: &str) -> Response {
    json(status, &json!({ "error": problem }))
}

fn json(status: u16, value: &impl Serialize) -> Response {
    let mut body = serde_json::to_vec(value).expect("status types have only string keys");
    body.push(b'\n');
    Response::from_data(body)
        .with_status_code(status)
        .with_header(header("Content-Type", "application/json"))
        .with_header(header("Cache-Control", "no-store"))
        .with_chunked_threshold(usize::MAX)
}

fn header(name: &str, value: &str) -> Header {
    Header::from_bytes(name, value).expect("our headers are ASCII")
}
