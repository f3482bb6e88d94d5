//! Each form of reply, byte for byte: whole, split at every byte, and one byte at a time.
//!
//! In a reply, `{body}` and the like stand for the six bytes of `BODY` in that encoding.

use super::script::{Then, Then::*, bytes, chunked, gzip, play, raw_deflate, zlib};
use crate::device::fetch::Outcome;

/// Holds a NUL, a byte that is not UTF-8, and a blank line.
const BODY: &[u8] = b"\0\xff\n\r\n!";

fn expand(reply: &str) -> Vec<u8> {
    let encoded = |name| match name {
        "body" => BODY.to_vec(),
        "chunks" => chunked(BODY, 4),
        "chunks in chunks" => chunked(&chunked(BODY, 4), 9),
        "gzip" => gzip(BODY),
        "gzip members" => [gzip(&BODY[..2]), gzip(b""), gzip(&BODY[2..])].concat(),
        "gzip in chunks" => chunked(&gzip(BODY), 7),
        "gzip in zlib in chunks" => chunked(&zlib(&gzip(BODY)), 7),
        "gzip in zlib" => zlib(&gzip(BODY)),
        "zlib" => zlib(BODY),
        "deflate" => raw_deflate(BODY),
        _ => panic!("no encoding {name}"),
    };
    let parts = reply.split(['{', '}']).enumerate();
    parts
        .flat_map(|(index, part)| if index % 2 == 0 { bytes(part) } else { encoded(part) })
        .collect()
}

fn in_every_split(reply: &[u8], then: Then) -> impl Iterator<Item = Outcome> {
    // A long reply is split at every byte only by the last run.
    let splits = (0..reply.len()).step_by(reply.len() / 400 + 1);
    let in_two = splits.map(move |at| play([&reply[..at], &reply[at..]], then));
    in_two.chain([play(reply.chunks(1), then)])
}

/// Whether the next poll would use the connection again.
fn is_reused(outcome: &mut Outcome) -> bool {
    outcome.reusable.as_mut().is_some_and(|stream| stream.is_quiet())
}

/// `note` is part of one of the notes, or empty if there must be none.
#[track_caller]
fn assert_delivered(reply: &str, then: Then, note: &str, reused: bool) {
    let whole = play([&expand(reply)[..]], then).attempt.oddities;
    let is_noted = whole.iter().any(|oddity| oddity.contains(note));
    assert_eq!(is_noted, !note.is_empty(), "{reply:?} has the notes {whole:?}");
    for mut outcome in in_every_split(&expand(reply), then) {
        assert_eq!(outcome.attempt.body.as_deref(), Ok(BODY), "{reply:?}");
        assert_eq!(is_reused(&mut outcome), reused, "reuse after {reply:?}");
    }
}

#[track_caller]
fn assert_refused(reply: &str, then: Then, cause: &str) {
    let whole = play([&expand(reply)[..]], then).attempt.body.expect_err(reply);
    assert!(whole.cause.contains(cause), "{reply:?} fails with {}", whole.cause);
    for outcome in in_every_split(&expand(reply), then) {
        assert!(outcome.attempt.body.is_err() && outcome.reusable.is_none(), "{reply:?}");
    }
}

fn ok(lines: &str, body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\n{lines}\r\n\r\n{body}")
}

/// Verifies: FR-14, FR-23
#[test]
fn standard_replies_have_no_note_and_keep_their_connection_if_http_allows() {
    for (reply, then, reused) in [
        ("HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n{body}", Keep, true),
        ("HTTP/1.1 200\r\ncontent-length:006\t\r\n\r\n{body}", Keep, true),
        ("HTTP/1.1 203 \u{e4}\r\nContent-Length: 6\r\nX-Empty:\r\n\r\n{body}", Keep, true),
        (
            "HTTP/1.1 200 OK\r\nContent-Length: 6\r\nConnection: TE, Close\r\n\r\n{body}",
            Keep,
            false,
        ),
        ("HTTP/1.0 200 OK\r\nContent-Length: 6\r\n\r\n{body}", Reset, false),
        (
            "HTTP/1.0 200 OK\r\nConnection: Keep-Alive\r\nContent-Length: 6\r\n\r\n{body}",
            Keep,
            true,
        ),
        (
            "HTTP/1.1 200 OK\r\nX-Content-Length: 2\r\nVary: Content-Length\r\n\r\n{body}",
            Close,
            false,
        ),
        ("HTTP/1.1 200 OK\r\nTransfer-Encoding: Chunked\r\n\r\n{chunks}", Keep, true),
        (
            &ok("Transfer-Encoding: chunked", "06 ;a=1\r\n{body}\r\n0\r\nX-Sum: 1\r\n\r\n"),
            Keep,
            true,
        ),
        (&ok("Content-Encoding: identity\r\nContent-Length: 6", "{body}"), Keep, true),
        (
            "HTTP/1.1 103 Hints\r\nContent-Length: 1\r\n\r\nHTTP/1.0 200 OK\r\n\r\n{body}",
            Close,
            false,
        ),
        ("\r\n\nHTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n{body}", Keep, true),
    ] {
        assert_delivered(reply, then, "", reused);
    }
}

/// Verifies: FR-14
#[test]
fn odd_status_lines_are_read() {
    for line in [
        "HTTP/1.1  200 OK",
        "HTTP/1.1\t200\tOK",
        "HTTP/1.1   200   OK  ",
        "HTTP /1.1 200 OK",
        "HTTP/ 1.1 200 OK",
        "http/1.1 200 ok",
        "Http/1.1 200",
        "HTTP/1.1 200OK",
        " \0HTTP/1.1 200OK",
        "\u{ef}\u{bb}\u{bf}http/1.1 200 OK",
    ] {
        assert_delivered(
            &format!("{line}\r\nContent-Length: 6\r\n\r\n{{body}}"),
            Keep,
            "status line",
            true,
        );
    }
    for version in ["1", "1.2", "2.0"] {
        let reply = format!("HTTP/{version} 200 OK\r\nContent-Length: 6\r\n\r\n{{body}}");
        assert_delivered(&reply, Keep, "status line", false);
    }
}

/// Verifies: FR-14
#[test]
fn odd_head_lines_are_read_or_skipped_wherever_they_are() {
    for (lines, note) in [
        ("sensor warming up", "skipped"),
        (": no name", "skipped"),
        ("Build Date: Jan 4", "skipped"),
        ("X-\u{fc}\0\u{7f}: 1", "skipped"),
        ("X-A: one\rtwo", "skipped"),
        ("Content-Type text/html", "skipped"),
        ("HTTP/1.1 200 OK", "skipped"),
        ("http/1.0  200 Fine: yes", "skipped"),
        ("Server: a\0b\u{1}\u{7f}", "control characters"),
        ("X-A: one\r\n two\r\n\t three", "folded"),
        ("Access-Control-Expose-Headers: Date,\r\n Content-Length", "folded"),
        ("Via: 1.0 a,\r\n HTTP/1.1 proxy", "folded"),
        ("  Server: x", "indented"),
        ("Server \t: x", "spaces before its colon"),
        ("Server: x\r", "CR and LF"),
    ] {
        assert_delivered(&ok(&format!("{lines}\r\nContent-Length: 6"), "{body}"), Keep, note, true);
        assert_delivered(&ok(&format!("Content-Length: 6\r\n{lines}"), "{body}"), Keep, note, true);
        assert_delivered(&ok(lines, "{body}"), Close, note, false);
    }
    for ending in ["\n", "\r\r\n"] {
        let head = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\n".replace("\r\n", ending);
        assert_delivered(&(head + "{body}"), Keep, "CR and LF", true);
    }
    assert_delivered(&ok("X-A: 1\r\n \r\nContent-Length: 6", "{body}"), Keep, "only spaces", false);
}

/// Verifies: FR-14
#[test]
fn a_head_may_have_1000_headers_and_64_kib() {
    let with_headers =
        |count: usize| ok(&("X-Row: 1\r\n".repeat(count - 1) + "Content-Length: 6"), "{body}");
    let with_len = |len: usize| ok(&format!("X: {}", "x".repeat(len - 24)), "{body}");

    assert_delivered(&with_headers(1000), Keep, "", true);
    assert_refused(&with_headers(1001), Keep, "more than 1000 headers");
    assert_eq!(play([&expand(&with_len(65_536))[..]], Close).attempt.body.unwrap(), BODY);
    for endless in [with_len(65_537), "\r\n".repeat(40_000), "HTTP/1.1 100 Go\r\n\r\n".repeat(4000)]
    {
        let failure = play([&expand(&endless)[..]], Keep).attempt.body.unwrap_err();
        assert!(failure.cause.contains("larger than 65536 bytes"), "{}", failure.cause);
    }
}

/// Verifies: FR-14, FR-23
#[test]
fn an_oddly_written_length_counts_and_ends_the_connection() {
    for (lines, note) in [
        ("Content-Length : 6", "oddly spaced"),
        (" Content-Length: 6", "oddly spaced"),
        ("Server: x\r\n\tcontent-length:6", "oddly spaced"),
        ("Content - Length: 6", "oddly spaced"),
        ("Content-Length:\r\n 6", "oddly spaced"),
        ("Content-Length: +6", "plus sign"),
        ("Content-Length: 6, 06", "repeated"),
        ("Content-Length: 6\r\nContent-Length: 6", "repeated"),
        ("Content-Length: 6\r\nTransfer-Encoding: identity", "other than chunked"),
        ("Transfer-Encoding:\r\nContent-Length: 6", "other than chunked"),
    ] {
        assert_delivered(&ok(lines, "{body}"), Keep, note, false);
        assert_refused(&ok(lines, "half"), Close, "body ended after 4 of 6 bytes");
    }
    assert_delivered(&ok("Content-Length: 6", "{body}\r\n"), Keep, "stray bytes", false);
}

/// Verifies: FR-23
#[test]
fn a_damaged_length_is_skipped_only_if_the_body_agrees_with_it() {
    for line in [
        "Content-Length 6",
        "Content-Length=6",
        "Content Length: 6",
        "\0Content-Length: 6",
        "A: b\rContent-Length: 6",
    ] {
        assert_delivered(&ok(line, "{body}"), Close, "damaged", false);
        assert_refused(&ok(line, "half"), Close, "length in this damaged line: \"");
        assert_refused(&ok(line, "{body}more"), Close, "length in this damaged line: \"");
    }
    assert_refused(&ok("Content-Length 7\r\nContent-Length 6", "{body}"), Close, "damaged");
    assert_refused(&ok("Content-Length 7\r\nContent-Length: 6", "{body}"), Close, "damaged");
    assert_refused("HTTP/1.1 200 OK\rContent-Length: 6\r\n\r\nhalf", Close, "damaged");
}

/// Verifies: FR-14, FR-23
#[test]
fn odd_chunked_replies_are_read_and_end_the_connection() {
    for (lines, body, note) in [
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked", "{chunks}", "twice"),
        ("Transfer-Encoding: chunked, chunked", "{chunks}", "twice"),
        ("Transfer-Encoding: identity, chunked", "{chunks}", "other than chunked"),
        ("Transfer-Encoding: gzip, chunked", "{gzip in chunks}", "other than chunked"),
        ("Transfer-Encoding: gzip,\r\n chunked", "{gzip in chunks}", "oddly spaced"),
        ("Transfer-Encoding : chunked", "{chunks}", "oddly spaced"),
        ("Server: x\r\n Transfer-Encoding: chunked", "{chunks}", "oddly spaced"),
        ("Content-Length: 2\r\nTransfer-Encoding: chunked", "{chunks}", "also has"),
        ("Transfer-Encoding: chunked\r\nContent-Length: 0", "{chunks}", "also has"),
        ("Transfer-Encoding: chunked", "6\n{body}\n0\n\n", "chunk line"),
        ("Transfer-Encoding: chunked", "6\r\n{body}\n0\r\n\n", "chunk line"),
        ("Transfer-Encoding: chunked", "4\n\0\u{ff}\n\r\n2\n\n!\n0\n\n", "chunk line"),
        ("Transfer-Encoding: chunked", "6\r\r\n{body}\r\r\n0\r\r\n\r\r\n", "chunk line"),
        (
            "Transfer-Encoding: chunked",
            &format!("6;{}\r\n{{body}}\r\n0\r\n\r\n", "x".repeat(9000)),
            "extension",
        ),
    ] {
        assert_delivered(&ok(lines, body), Keep, note, false);
    }
    let old =
        "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nTransfer-Encoding: chunked\r\n\r\n{chunks}";
    assert_delivered(old, Keep, "not HTTP/1.1", false);
    assert_delivered(
        &ok("Transfer-Encoding: identity", "{body}"),
        Close,
        "other than chunked",
        false,
    );
    for then in [Keep, Close, Reset] {
        assert_delivered(
            &ok("Transfer-Encoding: chunked", "6\r\n{body}\r\n0\r\n"),
            then,
            "no blank line",
            false,
        );
    }
}

/// Verifies: FR-14, FR-23
#[test]
fn compressed_bodies_are_decoded_and_labels_that_name_no_encoding_are_ignored() {
    for (label, body) in [
        ("gzip", "{gzip}"),
        ("X-GZIP", "{gzip members}"),
        ("gzip", "{gzip}\0\r\n "),
        ("gzip, identity", "{gzip}"),
        ("deflate", "{zlib}"),
        ("deflate", "{zlib}\r\n"),
        ("Deflate", "{deflate}"),
        ("deflate", "{deflate}\0\0"),
        ("gzip, deflate", "{gzip in zlib}"),
        ("\r\n gzip", "{gzip}"),
    ] {
        assert_delivered(&ok(&format!("Content-Encoding: {label}"), body), Close, "decoded", false);
    }
    let both = "Transfer-Encoding: deflate, chunked\r\n Content-Encoding : gzip";
    assert_delivered(&ok(both, "{gzip in zlib in chunks}"), Keep, "decoded", false);
    for label in
        ["none", "NONE", "utf-8", "UTF8", "ISO-8859-1", "us-ascii", "windows-1252", "utf-32", ""]
    {
        let lines = format!("Content-Encoding: {label}\r\nContent-Length: 6");
        assert_delivered(&ok(&lines, "{body}"), Keep, "names no encoding", true);
    }
}

/// Verifies: FR-24
#[test]
fn an_empty_body_needs_no_decoding() {
    for (reply, reused) in [
        ("HTTP/1.1 204 No Content\r\nContent-Encoding: br\r\n\r\n", true),
        ("HTTP/1.1 204 No Content\r\nContent-Length: 0\r\n\r\n", true),
        ("HTTP/1.1 204 No Content\r\nContent-Length: 5\r\n\r\n", false),
        ("HTTP/1.1 204 No Content\r\nTransfer-Encoding: chunked\r\n\r\n", false),
        (&ok("Content-Encoding: br\r\nContent-Length: 0", ""), true),
        (&ok("Content-Encoding: gzip\r\nTransfer-Encoding: chunked", "0\r\n\r\n"), true),
    ] {
        for mut outcome in in_every_split(reply.as_bytes(), Keep) {
            assert_eq!(
                (is_reused(&mut outcome), outcome.attempt.body),
                (reused, Ok(Vec::new())),
                "{reply:?}"
            );
        }
    }
}

/// Verifies: FR-17, FR-23
#[test]
fn a_doubtful_head_is_refused_and_its_line_is_quoted() {
    for (lines, cause) in [
        ("Content-Length: 6\r\nContent-Length: 2", r#"lengths disagree: "Content-Length: 2""#),
        ("Content-Length: 6, 2", "lengths disagree"),
        ("Content-Length: 6\r\nX: y\r\n Content-Length : 2", r#"disagree: " Content-Length : 2""#),
        ("Content-Length: six", r#"not a number: "Content-Length: six""#),
        ("Content-Length: -6", "not a number"),
        ("Content-Length: 0x6", "not a number"),
        ("Content-Length: 6\0", r#""Content-Length: 6\u{0}""#),
        ("Content-Length:", "not a number"),
        ("Content-Length: 0\r\n 6", "not a number"),
        ("Content-Length: 99999999999999999999", "not a number"),
        ("Content-Length: x\r\nTransfer-Encoding: chunked", "not a number"),
        ("HTTP/1.1 500 Oops", r#"status lines disagree: "HTTP/1.1 500 Oops""#),
        ("A: b\r\n  http/1.0 404", "status lines disagree"),
        ("A: b\rHTTP/1.1 503 Busy", "status lines disagree"),
        ("HTTP/1.1 5", "status lines disagree"),
        ("Transfer-Encoding chunked", r#"damaged: "Transfer-Encoding chunked""#),
        ("Transfer-Enc", "damaged"),
        ("Content-Encoding\u{1}: gzip", "damaged"),
        ("Content-Length\r\n : 6", "damaged"),
        ("Transfer-Encoding: compress", r#"transfer encoding: "Transfer-Encoding: compress""#),
        ("Transfer-Encoding: chunked, gzip", "transfer encoding"),
        ("Transfer-Encoding: chunk", "transfer encoding"),
        ("Transfer-Encoding:", "transfer encoding"),
        ("Content-Encoding: br", r#"content encoding: "Content-Encoding: br""#),
        ("Content-Encoding: utf-8, base64", "content encoding"),
        ("Content-Encoding: gzip, gzip, gzip", "more than 2 encodings"),
        ("A: b\r\n \r\nC: d", r#"head ends at this line: " ""#),
        ("Content-Length: 6\r\n\t", "head ends at this line"),
        ("A: b\r\rC: d", "head ends at this line"),
        ("A: b\r\r ", "head ends at this line"),
        ("A: b\r\r", "head ends at this line"),
        ("A: b\n\rContent-Length: 6", "head ends at this line"),
    ] {
        assert_refused(&ok(lines, "{body}"), Close, cause);
    }
}

/// Verifies: FR-17, FR-23
#[test]
fn a_reply_without_a_whole_head_or_a_good_status_is_refused() {
    for (reply, then, cause) in [
        ("", Close, "closed without a complete reply"),
        ("", Keep, "timed out after 30 s waiting for a reply"),
        ("21.5;on", Keep, r#"not begin with an HTTP status line: "21.5;on""#),
        ("ready\r\nHTTP/1.1 200 OK\r\n\r\n{body}", Close, r#"status line: "ready""#),
        ("Content-Length: 6\r\n\r\n{body}", Close, "status line"),
        ("HTTP/1.1 2000 OK\r\n\r\n{body}", Close, r#""HTTP/1.1 2000 OK""#),
        ("HTTP/1.1 20 0\r\n\r\n{body}", Close, "status line"),
        ("HTTP/1.1 OK\r\n\r\n{body}", Close, "status line"),
        ("HTTP/x 200 OK\r\n\r\n{body}", Close, "status line"),
        ("\u{15}\u{3}\u{3}\0\u{2}\u{2}2", Close, "use https://"),
        (
            "HTTP/1.0 200 OK\r\nA: b\r\n21.5\r\n",
            Close,
            r#"no blank line ends the head after: "21.5""#,
        ),
        ("HTTP/1.0 200 OK\r\nA: b\r\n21.5\r\n", Keep, "reading the head (timeout_seconds)"),
        ("HTTP/1.0 200 OK\rA: b\r\r{body}", Close, "head ends at this line"),
        ("HTTP/1.1 100 Continue\r\nHTTP/1.1 200 OK\r\n\r\n{body}", Close, "disagree"),
        ("http/1.1  404Gone\r\nContent-Length: x\r\n\r\n", Keep, "HTTP 404 Not Found"),
        ("HTTP/1.1 101 Switch\r\n\r\n{body}", Close, "HTTP 101"),
        ("HTTP/1.1 206 Part\r\n\r\n{body}", Close, "HTTP 206"),
        ("HTTP/1.1 302 Found\r\nLocation : /login\r\n\r\n", Keep, "redirect to /login,"),
    ] {
        assert_refused(reply, then, cause);
    }
}

/// Verifies: FR-17, FR-23
#[test]
fn a_doubtful_body_is_refused() {
    const CHUNKED: &str = "Transfer-Encoding: chunked";
    for (lines, body, then, cause) in [
        ("A: b", "{body}", Reset, "no length ended after 6 bytes: connection reset"),
        ("A: b", "{body}", Keep, "reading the body (timeout_seconds)"),
        (CHUNKED, "6\r\n{body}\r\n", Close, "without its last chunk"),
        (CHUNKED, "6\r\n{body}\r\n0", Close, "without its last chunk"),
        (CHUNKED, "{body}", Close, "size is not a number"),
        (CHUNKED, "+6\r\n{body}\r\n0\r\n\r\n", Keep, r#"size is not a number: "+6""#),
        (CHUNKED, "6;a\rb\r\n{body}\r\n0\r\n\r\n", Keep, "size is not a number"),
        (CHUNKED, "2\r\nabc\r\n0\r\n\r\n", Keep, r#"does not end at its size: "c""#),
        (CHUNKED, "4\r\nabc\r\n0\r\n\r\n", Keep, "shorter than its size"),
        (CHUNKED, "4\nabc\r\n0\r\n\r\n", Keep, "shorter than its size"),
        (CHUNKED, "5\r\nabc\r\n0\r\n\r\n", Keep, "does not end at its size"),
        (CHUNKED, "1\r\na\r\n0\r\n1\r\nb\r\n0\r\n\r\n", Keep, "follows the last chunk"),
        (CHUNKED, "ffffffffffffffff\r\n", Keep, "max_body_bytes"),
        (CHUNKED, &format!("1;{}", "x".repeat(70_000)), Keep, "chunk line is longer"),
        ("Transfer-Encoding: chunked, chunked", "{chunks in chunks}", Keep, "chunked twice"),
        ("Content-Encoding: gzip", "", Close, "gzip body is damaged"),
        ("Content-Encoding: gzip", "{body}", Close, "gzip body is damaged"),
        ("Content-Encoding: gzip, gzip", "{gzip}", Close, "gzip body is damaged"),
        (
            "Content-Encoding: gzip",
            "{gzip}\tmore",
            Close,
            r#"other bytes follow the gzip or deflate data: "\tmore""#,
        ),
        ("Content-Encoding: gzip", "{gzip}\0{gzip}", Close, "other bytes follow"),
        ("Content-Encoding: deflate", "{zlib}{zlib}", Close, "other bytes follow"),
        ("Content-Encoding: deflate", "{deflate}x", Close, "other bytes follow"),
        ("Content-Encoding: deflate", "{body}", Close, "deflate body is damaged"),
    ] {
        assert_refused(&ok(lines, body), then, cause);
    }
}

/// Verifies: FR-23
#[test]
fn compressed_data_that_is_cut_anywhere_is_refused() {
    let body = BODY.repeat(50);
    for (label, data) in
        [("gzip", gzip(&body)), ("deflate", zlib(&body)), ("deflate", raw_deflate(&body))]
    {
        let head = ok(&format!("Content-Encoding: {label}"), "");
        for len in 0..data.len() {
            assert!(
                play([head.as_bytes(), &data[..len]], Close).attempt.body.is_err(),
                "{label}, {len}"
            );
        }
    }
}
