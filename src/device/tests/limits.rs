//! Heads, bodies and chunk lines at their limits.

use super::script::{Then, chunked, gzip, play};
use crate::device::Attempt;

const MAX_BODY_BYTES: usize = 1 << 20;
const CHUNKED: &str = "Transfer-Encoding: chunked";
const GZIP: &str = "Content-Encoding: gzip";

fn attempt(header: &str, body: &[u8]) -> Attempt {
    play([format!("HTTP/1.1 200 OK\r\n{header}\r\n\r\n").as_bytes(), body], Then::Close).attempt
}

/// The sample's length, or whether the failure is a rejection.
fn len(header: &str, body: &[u8]) -> Result<usize, bool> {
    attempt(header, body).body.map(|body| body.len()).map_err(|failure| failure.rejected)
}

/// Verifies: FR-21
#[test]
fn a_body_may_have_max_body_bytes_however_it_is_sent() {
    for (bytes, expected) in [(MAX_BODY_BYTES, Ok(MAX_BODY_BYTES)), (MAX_BODY_BYTES + 1, Err(true))]
    {
        let body = vec![7; bytes];

        assert_eq!(len(&format!("Content-Length: {bytes}"), &body), expected);
        assert_eq!(len("Server: x", &body), expected);
        assert_eq!(len(CHUNKED, &chunked(&body, 100_000)), expected);
        assert_eq!(len(GZIP, &[gzip(&body[..1000]), gzip(&body[1000..])].concat()), expected);
    }
}

/// Verifies: FR-21, NFR-2
#[test]
fn compressed_data_may_be_twice_as_long_and_1_kib_more() {
    for (more, expected) in [(1024, Ok(1)), (1025, Err(true))] {
        let mut padded = gzip(b"a");
        padded.resize(2 * MAX_BODY_BYTES + more, 0);

        assert_eq!(len(GZIP, &padded), expected);
    }
}

#[test]
fn a_chunks_size_line_is_odd_from_21_bytes_on_and_refused_above_64_kib() {
    for (line_len, is_odd, is_read) in
        [(20, false, true), (21, true, true), (65_534, true, true), (65_535, false, false)]
    {
        let body = format!("1;{}\r\na\r\n0\r\n\r\n", "x".repeat(line_len - 2));

        let Attempt { body, oddities, .. } = attempt(CHUNKED, body.as_bytes());

        assert_eq!((!oddities.is_empty(), body.is_ok()), (is_odd, is_read), "{line_len}");
    }
}

/// Verifies: FR-23
#[test]
fn raw_deflate_is_not_taken_for_zlib_if_only_half_of_that_header_fits() {
    // Stored blocks of 1 and of 0 bytes, with the method alone, and with the checksum alone.
    for first_block in [&[0x08, 1, 0, 0xfe, 0xff, b'a'][..], &[0, 0, 0, 0xff, 0xff]] {
        let data = [first_block, &[1, 0, 0, 0xff, 0xff]].concat();

        assert_eq!(len("Content-Encoding: deflate", &data), Ok(first_block.len() - 5));
    }
}

/// Verifies: NFR-2
#[test]
fn all_heads_of_a_reply_share_64_kib() {
    const INTERIM: &str = "HTTP/1.1 100 Continue\r\n\r\n";
    for (interim_heads, is_read) in [(2620, true), (2621, false)] {
        let reply = INTERIM.repeat(interim_heads) + "HTTP/1.1 200 OK\r\n\r\na";

        assert_eq!(play([reply.as_bytes()], Then::Close).attempt.body.is_ok(), is_read);
    }
}

#[test]
fn a_second_last_chunk_is_harmless_and_a_further_chunk_is_not() {
    assert_eq!(len(CHUNKED, b"1\r\na\r\n0\r\n0\r\n\r\n"), Ok(1));
    assert_eq!(len(CHUNKED, b"1\r\na\r\n0\r\n1\r\nz\r\n\r\n"), Err(false));
}
