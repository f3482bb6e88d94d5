//! A connection that plays given bytes, in given pieces, to the real fetcher.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Write};
use std::sync::LazyLock;
use std::time::Instant;

use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::config::Endpoint;
use crate::device::fetch::{Fetcher, Outcome};
use crate::device::socket::Stream;
use crate::device::timeout::Timeout;
use crate::testing::URL;

/// What the device does after its last byte.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Keep,
    Close,
    Reset,
}

struct Script {
    pieces: VecDeque<VecDeque<u8>>,
    then: Then,
}

impl Stream for Script {
    fn send(&mut self, _: &[u8], _: &mut Timeout) -> io::Result<()> {
        Ok(())
    }

    fn receive(&mut self, room: &mut [u8], _: &mut Timeout) -> io::Result<usize> {
        assert!(!room.is_empty(), "a read into no room would look like a close");
        while self.pieces.pop_front_if(|piece| piece.is_empty()).is_some() {}
        match (self.pieces.front_mut(), self.then) {
            (Some(piece), _) => io::Read::read(piece, room),
            (None, Then::Keep) => Err(ErrorKind::TimedOut.into()),
            (None, Then::Close) => Ok(0),
            (None, Then::Reset) => Err(ErrorKind::ConnectionReset.into()),
        }
    }

    fn is_quiet(&mut self) -> bool {
        self.pieces.iter().all(VecDeque::is_empty)
    }
}

pub fn play<'a>(pieces: impl IntoIterator<Item = &'a [u8]>, then: Then) -> Outcome {
    static ENDPOINT: LazyLock<Endpoint> = LazyLock::new(|| Endpoint::new(URL).unwrap());
    let pieces = pieces.into_iter().map(|piece| piece.to_vec().into()).collect();
    let mut timeout = Timeout::new(ENDPOINT.timeout, Instant::now());
    Fetcher::default().request(&ENDPOINT, Box::new(Script { pieces, then }), &mut timeout)
}

/// One byte per character.
pub fn bytes(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap()).collect()
}

pub fn gzip(body: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

pub fn zlib(body: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

pub fn raw_deflate(body: &[u8]) -> Vec<u8> {
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(body).unwrap();
    encoder.finish().unwrap()
}

pub fn chunked(body: &[u8], chunk_len: usize) -> Vec<u8> {
    let chunk = |data: &[u8]| [format!("{:x}\r\n", data.len()).as_bytes(), data, b"\r\n"].concat();
    body.chunks(chunk_len).chain([&[][..]]).flat_map(chunk).collect()
}
