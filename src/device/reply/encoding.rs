//! gzip and deflate, which HSP never asks for and some devices send all the same.

use std::io::Read;

use flate2::bufread::{DeflateDecoder, GzDecoder, ZlibDecoder};

use super::notes::refusal;
use crate::status::Failure;
use crate::text;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Clone, Copy)]
pub enum Coding {
    Identity,
    Gzip,
    Deflate,
}

impl Coding {
    pub fn named(label: &[u8]) -> Option<Self> {
        match &*label.to_ascii_lowercase() {
            b"gzip" | b"x-gzip" => Some(Self::Gzip),
            b"deflate" => Some(Self::Deflate),
            b"" | b"identity" | b"none" => Some(Self::Identity),
            // Firmware often names the charset here. The web's list of them lacks these.
            b"utf-7" | b"utf-32" | b"utf-32le" | b"utf-32be" | b"utf16" | b"latin-1" | b"cp437"
            | b"cp850" => Some(Self::Identity),
            other => encoding_rs::Encoding::for_label(other).map(|_| Self::Identity),
        }
    }
}

/// Not inlined, which keeps the decoders off the stack of every other poll.
#[inline(never)]
pub fn decode(coding: Coding, mut rest: &[u8], limit: usize) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    let mut read = |name: &str, decoder: &mut dyn Read| {
        let room = limit - body.len();
        match decoder.take(room as u64 + 1).read_to_end(&mut body) {
            Ok(len) if len <= room => Ok(()),
            Ok(_) => Err(super::too_large(limit)),
            Err(error) => {
                let cause = text::cause(&error);
                Err(Failure::new(format!("{name} body is damaged or cut short ({cause})")))
            }
        }
    };
    match coding {
        Coding::Identity => read("plain", &mut rest)?,
        Coding::Deflate if has_zlib_header(rest) => {
            read("deflate", &mut ZlibDecoder::new(&mut rest))?
        }
        Coding::Deflate => read("deflate", &mut DeflateDecoder::new(&mut rest))?,
        Coding::Gzip => loop {
            read("gzip", &mut GzDecoder::new(&mut rest))?;
            if !rest.starts_with(&GZIP_MAGIC) {
                break;
            }
        },
    }
    if !rest.iter().all(|byte| b"\0\r\n ".contains(byte)) {
        return Err(refusal("other bytes follow the gzip or deflate data", rest));
    }
    Ok(body)
}

/// As raw deflate, these bits would be a stored block with padding that is not zero.
fn has_zlib_header(bytes: &[u8]) -> bool {
    let &[method, flags, ..] = bytes else { return false };
    method & 0x8f == 8 && u16::from_be_bytes([method, flags]).is_multiple_of(31)
}
