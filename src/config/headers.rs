//! Request headers. Their values may be secrets, so nothing here shows one.

use std::fmt;

use jsonc_parser::ast::ObjectProp;

use super::reader::{self, Section};
use crate::text;

/// Small firmware takes no more, and the request has to be one write.
const MAX_BYTES: usize = 8192;

const AUTHENTICATION: [&str; 2] = ["authorization", "proxy-authorization"];
const FRAMING: [&str; 5] =
    ["connection", "content-length", "expect", "transfer-encoding", "upgrade"];

#[derive(Clone, PartialEq)]
pub struct Header {
    pub name: String,
    pub value: String,
}

impl Header {
    pub fn is(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }

    pub fn wire_len(&self) -> usize {
        self.name.len() + self.value.len() + ": \r\n".len()
    }
}

impl fmt::Debug for Header {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: ***", self.name)
    }
}

pub(super) fn read(section: &mut Section) -> Vec<Header> {
    let (path, findings) = (section.path_of("headers"), section.findings);
    let properties = reader::properties(&path, section.raw("headers"), findings);
    let mut headers = Vec::new();
    let mut bytes = 0;
    for (property, number) in properties.iter().zip(1..) {
        let name = property.name.as_str();
        // What is no header name can be a secret that was pasted into the wrong place.
        if let Err(problem) = check_name(name, &headers) {
            findings.refuse(&format!("{path}, header {number}"), problem);
            continue;
        }
        match parse(property) {
            Ok(header) => {
                bytes += header.wire_len();
                headers.push(header);
            }
            Err(problem) => findings.refuse(&format!("{path}.{}", text::excerpt(name)), problem),
        }
        if bytes > MAX_BYTES {
            findings.refuse(&path, format_args!("too long; allowed: {MAX_BYTES} bytes together"));
            break;
        }
    }
    headers
}

fn check_name(name: &str, earlier: &[Header]) -> Result<(), &'static str> {
    if name.is_empty() || !name.chars().all(is_token) {
        return Err("not a header name; allowed: letters, digits and hyphens, with no line break");
    }
    if earlier.iter().any(|header| header.is(name)) {
        return Err("the header is repeated; keep one");
    }
    Ok(())
}

fn parse(property: &ObjectProp) -> Result<Header, &'static str> {
    let name = property.name.as_str();
    let among = |names: &[&str]| names.iter().any(|other| other.eq_ignore_ascii_case(name));
    if among(&AUTHENTICATION) {
        return Err("HSP uses no HTTP authentication; remove this header");
    }
    if among(&FRAMING) {
        return Err("HSP manages the connection itself; remove this header, and see keep_alive");
    }
    let value = &property.value.as_string_lit().ok_or("allowed: a string in quotes")?.value;
    if value.chars().any(|c| c.is_control() && c != '\t' || c == '\u{fffd}') {
        return Err("the value holds a line break, a control code or bytes that are not UTF-8");
    }
    Ok(Header { name: conventional(name), value: value.trim().to_owned() })
}

fn is_token(c: char) -> bool {
    c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c)
}

/// `x-site` becomes `X-Site`. A name with capitals of its own, such as `X-API-Key`, is kept.
fn conventional(name: &str) -> String {
    if name.contains(|c: char| c.is_ascii_uppercase()) {
        return name.to_owned();
    }
    name.split_inclusive('-').map(|word| word[..1].to_ascii_uppercase() + &word[1..]).collect()
}
