//! A sample, and the JSON message that it becomes.

#[cfg(test)]
mod tests;

use std::io::Write;
use std::sync::{Arc, LazyLock};
use std::time::{Instant, SystemTime};

use base64::Engine;

use crate::text;

pub const PLUGIN_NAME: &str = "HTTP sender plugin";

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
pub static BASE64: LazyLock<base64::engine::Simd> =
    LazyLock::new(|| base64::engine::Simd::standard(base64::engine::general_purpose::PAD));
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub static BASE64: LazyLock<base64::engine::GeneralPurpose> =
    LazyLock::new(|| base64::engine::general_purpose::STANDARD);

/// A message with no source, size or payload. Every timestamp has this length.
const FRAME_LEN: usize =
    r#"{"plugin_name":"","timestamp":"1970-01-01T00:00:00.000Z","source_endpoint":,"data_size":,"payload":""}"#.len()
        + PLUGIN_NAME.len();

/// An endpoint's URL as a JSON string, escaped once and not for each sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Source(Arc<str>);

impl Source {
    pub fn new(url: &str) -> Self {
        Self(serde_json::Value::from(url).to_string().into())
    }

    /// The length of this source's message for a body of `body_len` bytes.
    pub fn message_len(&self, body_len: usize) -> usize {
        let digits = body_len.checked_ilog10().unwrap_or(0) as usize + 1;
        FRAME_LEN + self.0.len() + digits + body_len.div_ceil(3) * 4
    }
}

/// When the sample of a message was fetched. The time is always at the same place.
pub fn timestamp_of(message: &[u8]) -> Option<SystemTime> {
    let start = r#"{"plugin_name":"","timestamp":""#.len() + PLUGIN_NAME.len();
    let text = message.get(start..start + "1970-01-01T00:00:00.000Z".len())?;
    humantime::parse_rfc3339(str::from_utf8(text).ok()?).ok()
}

pub fn source_of(message: &[u8]) -> Option<String> {
    #[derive(serde::Deserialize)]
    struct Message {
        source_endpoint: String,
    }
    serde_json::from_slice::<Message>(message).ok().map(|message| message.source_endpoint)
}

/// "from URL at TIME".
pub fn describe(message: &[u8]) -> String {
    let time = timestamp_of(message).map(|time| format!(" at {}", text::timestamp(time)));
    format!("from {}{}", source_of(message).unwrap_or_default(), time.unwrap_or_default())
}

/// One successful poll.
#[derive(Clone, Debug)]
pub struct Sample {
    pub source: Source,
    pub body: Vec<u8>,
    /// When the body was complete, for the message.
    pub timestamp: SystemTime,
    /// The same moment on the clock that deadlines use.
    pub completed: Instant,
}

impl Sample {
    pub fn message_len(&self) -> usize {
        self.source.message_len(self.body.len())
    }

    /// Fills `out`, which is [`Self::message_len`] bytes long.
    pub fn write_message(&self, mut out: &mut [u8]) {
        write!(
            out,
            r#"{{"plugin_name":"{PLUGIN_NAME}","timestamp":"{}","source_endpoint":{},"data_size":{},"payload":""#,
            text::timestamp(self.timestamp),
            self.source.0,
            self.body.len(),
        )
        .expect("message_len counts the head");
        let payload_len =
            BASE64.encode_slice(&self.body, out).expect("message_len counts the payload");
        out[payload_len..].copy_from_slice(br#""}"#);
    }

    #[cfg(test)]
    pub fn to_message(&self) -> Vec<u8> {
        let mut message = vec![0; self.message_len()];
        self.write_message(&mut message);
        message
    }
}
