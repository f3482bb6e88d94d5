//! The verdict on a reply: its whole body, or a cause that an operator can act on.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use ureq::Body;
use ureq::http::{HeaderValue, Response, StatusCode, header};

use super::transport::MAX_HEAD_BYTES;
use crate::config::Endpoint;
use crate::status::Failure;
use crate::text;

/// The complete, decoded body of a successful reply.
pub fn read(response: Response<Body>, endpoint: &Endpoint) -> Result<Vec<u8>, Failure> {
    check_status(&response).map_err(Failure::new)?;
    let is_gzip = is_gzip(&response).map_err(Failure::new)?;
    let limit = endpoint.max_body_bytes as u64;
    let declared = response.body().content_length().filter(|_| !is_gzip);
    if declared.is_some_and(|declared| declared > limit) {
        return Err(too_large(limit));
    }
    // gzip can be a little longer than what it holds, but not endless.
    let raw = response.into_body().into_with_config().limit(2 * limit + 1024).reader();
    let mut bytes = Vec::with_capacity(declared.unwrap_or(0) as usize);
    let read = if is_gzip {
        gunzip(raw, limit + 1, &mut bytes)
    } else {
        raw.take(limit + 1).read_to_end(&mut bytes)
    };
    match read.map_err(ureq::Error::from) {
        Ok(len) if len as u64 <= limit => {
            bytes.shrink_to_fit();
            Ok(bytes)
        }
        Ok(_) | Err(ureq::Error::BodyExceedsLimit(_)) => Err(too_large(limit)),
        Err(ureq::Error::Io(error)) if error.kind() == ErrorKind::TimedOut => {
            Err(timed_out(endpoint, "reading the body"))
        }
        Err(error) if is_gzip => {
            Err(Failure::new(format!("gzip body is damaged or cut short ({})", detail(error))))
        }
        Err(error) => Err(Failure::new(body_fault(error, bytes.len(), declared))),
    }
}

pub fn timed_out(endpoint: &Endpoint, doing: &str) -> Failure {
    Failure::new(format!(
        "timed out after {} {doing} (timeout_seconds)",
        text::duration(endpoint.timeout)
    ))
}

/// Why no head has come.
pub fn head_failure(error: ureq::Error, endpoint: &Endpoint) -> Failure {
    Failure::new(match error {
        ureq::Error::Io(error) => match error.kind() {
            ErrorKind::TimedOut => return timed_out(endpoint, "waiting for a reply"),
            ErrorKind::UnexpectedEof => "connection closed without a complete reply".to_owned(),
            _ => text::cause(&error),
        },
        ureq::Error::LargeResponseHeader(..) => {
            format!("reply head is larger than {MAX_HEAD_BYTES} bytes")
        }
        other => format!("reply is not valid HTTP ({})", detail(other)),
    })
}

fn check_status(response: &Response<Body>) -> Result<(), String> {
    let (status, code) = (response.status(), response.status().as_u16());
    if status.is_success() && status != StatusCode::PARTIAL_CONTENT {
        return Ok(());
    }
    Err(match response.headers().get(header::LOCATION).filter(|_| status.is_redirection()) {
        Some(target) => format!("HTTP {code} redirect to {}, which is not followed", shown(target)),
        None => format!("HTTP {code} {}", status.canonical_reason().unwrap_or_default())
            .trim_end()
            .to_owned(),
    })
}

fn is_gzip(response: &Response<Body>) -> Result<bool, String> {
    let named = response
        .headers()
        .get_all(header::CONTENT_ENCODING)
        .iter()
        .map(|name| shown(name).to_lowercase());
    let encoding =
        Vec::from_iter(named.filter(|name| !["", "identity"].contains(&name.as_str()))).join(", ");
    match encoding.as_str() {
        "" => Ok(false),
        _ if has_no_body(response) => Ok(false),
        "gzip" | "x-gzip" => Ok(true),
        _ => Err(format!("unsupported content encoding \"{encoding}\"")),
    }
}

fn has_no_body(response: &Response<Body>) -> bool {
    let headers = response.headers();
    let length = headers
        .get(header::CONTENT_LENGTH)
        .filter(|_| !headers.contains_key(header::TRANSFER_ENCODING));
    response.status() == StatusCode::NO_CONTENT || length.is_some_and(|length| length == "0")
}

/// Not ureq's gzip feature, which puts the decoder's 43 KiB on the stack of every poll.
#[inline(never)]
fn gunzip(raw: impl Read, most: u64, bytes: &mut Vec<u8>) -> io::Result<usize> {
    MultiGzDecoder::new(raw).take(most).read_to_end(bytes)
}

fn too_large(limit: u64) -> Failure {
    let cause = format!("body is larger than {limit} bytes (http_polling.max_body_bytes)");
    Failure { cause: cause.into(), rejected: true }
}

fn body_fault(error: ureq::Error, read: usize, declared: Option<u64>) -> String {
    let is_end = match &error {
        ureq::Error::Io(error) => error.kind() == ErrorKind::UnexpectedEof,
        ureq::Error::BodyStalled => true,
        _ => return format!("chunked body is malformed ({})", detail(error)),
    };
    match (declared, is_end) {
        (Some(declared), true) => format!("body ended after {read} of {declared} bytes"),
        (Some(declared), false) => {
            format!("body ended after {read} of {declared} bytes: {}", detail(error))
        }
        (None, true) => format!(
            "chunked body ended after {}, without its last chunk",
            text::count(read, "byte")
        ),
        (None, false) => {
            format!("body ended after {}: {}", text::count(read, "byte"), detail(error))
        }
    }
}

fn shown(value: &HeaderValue) -> String {
    text::excerpt(&String::from_utf8_lossy(value.as_bytes()))
}

fn detail(error: ureq::Error) -> String {
    let text = text::cause(&error.into_io());
    text::excerpt(text.trim_start_matches("protocol: ").trim_start_matches("http parse fail: "))
}
