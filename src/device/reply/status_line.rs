//! The first line of a reply.

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Http10,
    Http11,
    Other,
}

#[derive(Clone, Copy)]
pub struct StatusLine {
    pub version: Version,
    pub code: u16,
    /// Whether it is spelled and spaced as the standard asks.
    pub is_standard: bool,
}

impl StatusLine {
    pub fn parse(line: &[u8]) -> Option<Self> {
        let rest = after_protocol(line)?.trim_ascii_start();
        let (number, rest) = rest.split_at(rest.iter().position(u8::is_ascii_whitespace)?);
        let version = match number {
            b"1.0" => Version::Http10,
            b"1.1" => Version::Http11,
            [b'0'..=b'9'] | [b'0'..=b'9', b'.', b'0'..=b'9'] => Version::Other,
            _ => return None,
        };
        let rest = rest.trim_ascii_start();
        let (digits, reason) =
            rest.split_at(rest.iter().take_while(|c| c.is_ascii_digit()).count());
        let [b'1'..=b'9', _, _] = digits else { return None };
        let is_standard = version != Version::Other
            && line[..line.len() - rest.len()]
                .strip_prefix(b"HTTP/1.")
                .is_some_and(|end| matches!(end, [_, b' ']))
            && reason.first().is_none_or(|next| *next == b' ');
        Some(Self { version, code: str::from_utf8(digits).ok()?.parse().ok()?, is_standard })
    }

    /// Whether `line` begins like a status line, whatever follows.
    pub fn begins(line: &[u8]) -> bool {
        after_protocol(line).is_some()
    }

    /// False as soon as the first bytes of a reply show that it is not HTTP.
    pub fn may_begin(bytes: &[u8]) -> bool {
        bytes.iter().zip(b"http").all(|(byte, letter)| byte.eq_ignore_ascii_case(letter))
    }
}

/// What may come before a status line: blank lines, spaces, NUL and a UTF-8 byte-order mark.
pub fn padding_len(bytes: &[u8]) -> usize {
    let is_padding = |byte: &&u8| byte.is_ascii_whitespace() || b"\0\xef\xbb\xbf".contains(byte);
    bytes.iter().take_while(is_padding).count()
}

fn after_protocol(line: &[u8]) -> Option<&[u8]> {
    let (name, rest) = line[padding_len(line)..].split_at_checked(4)?;
    rest.trim_ascii_start().strip_prefix(b"/").filter(|_| name.eq_ignore_ascii_case(b"http"))
}
