//! The `grpc` section.

use std::net::Ipv4Addr;
use std::time::Duration;

use super::endpoint::{self, Device};
use super::reader::{self, SECONDS, Section};
use crate::wire;

#[derive(Clone, Debug)]
pub struct Grpc {
    pub server: Device,
    pub method: String,
    pub receiver_id: i32,
    pub acknowledgements: bool,
    pub accepted_codes: Vec<i32>,
    pub timeout: Duration,
    pub reconnect_delay: Duration,
    pub max_request_bytes: usize,
    pub max_batch_delay: Duration,
}

impl Grpc {
    pub fn envelope(&self) -> wire::Envelope {
        wire::Envelope::new(self.receiver_id)
    }
}

pub(super) fn read(mut section: Section) -> Grpc {
    let host = section.value(
        "server_address",
        Ipv4Addr::LOCALHOST.to_string(),
        "a host name or IP address, with no scheme or port",
        |value| endpoint::canonical_host(reader::string(value)?),
    );
    let port = section.whole("server_port", 50_051, 1..=u16::MAX);
    let method = section.value(
        "method",
        wire::DEFAULT_METHOD,
        "a string of the form /package.Service/Method",
        |value| reader::string(value).filter(|method| is_method(method)),
    );
    let any_code = i32::MIN..=i32::MAX;
    Grpc {
        server: Device { host: host.into(), port },
        method: method.to_owned(),
        receiver_id: section.whole("receiver_id", 99, any_code.clone()),
        acknowledgements: section.flag("acknowledgements", true),
        accepted_codes: section.value(
            "accepted_codes",
            vec![0],
            "one or more whole numbers in [ ]",
            |value| {
                let codes = &value.as_array().filter(|codes| !codes.elements.is_empty())?.elements;
                codes.iter().map(|code| reader::whole(code, &any_code)).collect()
            },
        ),
        timeout: section.seconds("timeout_seconds", 30.0, SECONDS),
        reconnect_delay: section.seconds("reconnect_delay_seconds", 5.0, SECONDS),
        max_request_bytes: section.whole("max_request_bytes", 4 << 20, 1024..=wire::WINDOW_BYTES),
        max_batch_delay: section.seconds("max_batch_delay_seconds", 1.0, SECONDS),
    }
}

fn is_method(method: &str) -> bool {
    let is_name = |name: &str| {
        !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
    };
    let names = method.strip_prefix('/').and_then(|names| names.split_once('/'));
    names.is_some_and(|(service, method)| is_name(service) && is_name(method))
}
