//! What the gate makes of the bytes that a client has sent so far.

pub const MAX_REQUEST_BYTES: usize = 16 * 1024;

/// Safe to pass on: ASCII, with no space or line break in either part.
#[derive(Debug, PartialEq)]
pub struct RequestLine {
    pub method: String,
    pub target: String,
}

#[derive(Debug, PartialEq)]
pub enum Parsed {
    Incomplete,
    Complete(RequestLine),
    /// The status, and the reason for the client.
    Refused(u16, &'static str),
}

/// `received[..seen]` was incomplete the last time.
pub fn parse(received: &[u8], seen: usize) -> Parsed {
    let new = &received[seen.saturating_sub(2)..];
    let has_ended =
        new.windows(2).any(|end| end == b"\n\n") || new.windows(3).any(|end| end == b"\n\r\n");
    if !has_ended {
        return match received.len() {
            MAX_REQUEST_BYTES.. => Parsed::Refused(431, "the request is longer than 16 KiB"),
            _ => Parsed::Incomplete,
        };
    }
    let line = received.trim_ascii_start().split(|byte| *byte == b'\n').next().unwrap_or_default();
    match Vec::from_iter(line.trim_ascii_end().split(|byte| *byte == b' '))[..] {
        [method @ [_, ..], target @ [_, ..], b"HTTP/1.0" | b"HTTP/1.1"]
            if method.iter().all(u8::is_ascii_uppercase) =>
        {
            Parsed::Complete(RequestLine { method: escape(method), target: escape(target) })
        }
        [_, _, [b'H', b'T', b'T', b'P', b'/', b'2'..=b'9', ..]] => {
            Parsed::Refused(505, "use HTTP/1.1")
        }
        _ => Parsed::Refused(400, "not an HTTP request; write a space in a URL as %20"),
    }
}

/// curl sends a group's name with its accents as they are.
fn escape(bytes: &[u8]) -> String {
    let escape = |byte: &u8| match byte {
        b'!'..=b'~' => char::from(*byte).to_string(),
        _ => format!("%{byte:02X}"),
    };
    bytes.iter().map(escape).collect()
}
