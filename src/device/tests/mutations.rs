//! Valid replies with one fault each, and replies made of random parts.

use fastrand::Rng;

use super::script::{Then, chunked, gzip, play, raw_deflate, zlib};
use crate::testing::for_each_seed;

/// Pieces that mean something to the parser, so that bodies and noise can imitate a head or a chunk.
const PIECES: [&[u8]; 26] = [
    b"\r\n",
    b"\r\n",
    b"\r\n\r\n",
    b"\n",
    b"\r",
    b" ",
    b"\t",
    b"\0",
    b"\xff",
    b":",
    b",",
    b";",
    b"0",
    b"3",
    b"a",
    b"+",
    b"0\r\n\r\n",
    b"HTTP/1.1 200 OK",
    b"HTTP/1.0 100 ",
    b"Content-Length: ",
    b"Transfer-Encoding: ",
    b"Content-Encoding: ",
    b"chunked",
    b"gzip",
    b"deflate",
    b"\x1f\x8b",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Status,
    /// Gives the body's length or encoding.
    Framing,
    Other,
    Blank,
}

#[derive(Clone)]
struct Line {
    role: Role,
    text: Vec<u8>,
    ending: &'static str,
}

struct Reply {
    lines: Vec<Line>,
    /// As it is on the wire.
    raw: Vec<u8>,
    body: Vec<u8>,
    is_chunked: bool,
    /// Whether the body or its encoding shows where it ends.
    shows_its_end: bool,
    then: Then,
}

fn noise(random: &mut Rng, most: usize) -> Vec<u8> {
    (0..random.usize(..=most)).flat_map(|_| random.choice(PIECES).unwrap()).copied().collect()
}

impl Reply {
    fn valid(random: &mut Rng) -> Self {
        let line = |role, text: &str| Line { role, text: text.into(), ending: "\r\n" };
        let body = noise(random, 20);
        let (label, encoded) = match random.u8(..8) {
            0 => (Some("gzip"), gzip(&body)),
            1 => (Some("deflate"), zlib(&body)),
            2 => (Some("deflate"), raw_deflate(&body)),
            _ => (None, body.clone()),
        };
        let (framing, raw) = match random.u8(..3) {
            0 => (Some(format!("Content-Length: {}", encoded.len())), encoded),
            1 => {
                (Some("Transfer-Encoding: chunked".into()), chunked(&encoded, random.usize(1..40)))
            }
            _ => (None, encoded),
        };
        let others = [
            "Server: unit 7",
            "Content-Type: text/plain",
            "Connection: close",
            "Vary: a,",
            "X-Empty:",
        ];
        let mut lines = Vec::from_iter(
            others.iter().filter(|_| random.bool()).map(|text| line(Role::Other, text)),
        );
        lines.extend(framing.iter().map(|text| line(Role::Framing, text)));
        lines.extend(label.map(|label| line(Role::Framing, &format!("Content-Encoding: {label}"))));
        random.shuffle(&mut lines);
        lines.insert(0, line(Role::Status, "HTTP/1.1 200 OK"));
        lines.push(line(Role::Blank, ""));
        Self {
            is_chunked: framing.as_ref().is_some_and(|line| line.ends_with("chunked")),
            shows_its_end: framing.is_some() || label.is_some(),
            then: if framing.is_some() && random.bool() { Then::Keep } else { Then::Close },
            lines,
            raw,
            body,
        }
    }

    /// Returns false if the result is a valid reply with another meaning.
    fn mutate(&mut self, random: &mut Rng) -> bool {
        let index = random.usize(..self.lines.len());
        let is_last_header = index + 2 == self.lines.len();
        let starts_with_ending = self.raw.iter().find(|byte| **byte != b'\r') == Some(&b'\n');
        let line = &mut self.lines[index];
        let role = line.role;
        match random.u8(..8) {
            0 => {
                self.lines.remove(index);
                matches!(role, Role::Status | Role::Other)
            }
            1 => {
                let copy = line.clone();
                self.lines.insert(index, copy);
                role != Role::Blank
            }
            2 => {
                line.text.insert(0, *random.choice(b" \t").unwrap());
                role != Role::Blank
            }
            3 if role != Role::Blank => {
                line.text.truncate(random.usize(1..line.text.len()));
                // Cut in its name, a framing header stays recognisable from the second word on.
                role != Role::Framing || (9..14).contains(&line.text.len())
            }
            4 => {
                self.raw.truncate(random.usize(..=self.raw.len()));
                self.then = Then::Close;
                self.shows_its_end
            }
            5 => {
                line.ending = random.choice(["\n", "\r\r\n", "\r"]).unwrap();
                // A lone CR joins what follows. If that is a line ending, the blank line moves.
                let joins_ending = is_last_header || role == Role::Blank && starts_with_ending;
                line.ending != "\r" || !joins_ending
            }
            6 if self.is_chunked => {
                let lost = self.raw.remove(random.usize(..self.raw.len()));
                // Without one of its digits, a chunk's size is another valid size.
                !lost.is_ascii_hexdigit()
            }
            _ => {
                let ending = random.choice(["\n", "\r\r\n", "\r"]).unwrap();
                self.lines.iter_mut().for_each(|line| line.ending = ending);
                ending != "\r" || !starts_with_ending
            }
        }
    }

    fn bytes(&self) -> Vec<u8> {
        let head =
            self.lines.iter().flat_map(|line| [&line.text[..], line.ending.as_bytes()].concat());
        head.chain(self.raw.iter().copied()).collect()
    }
}

fn body_of(reply: &[u8], piece_len: usize, then: Then) -> Option<Vec<u8>> {
    let body = play(reply.chunks(piece_len), then).attempt.body;
    let cause = body.as_ref().err().map_or("", |failure| &failure.cause);
    assert!(cause.len() < 2000 && !cause.contains(char::is_control), "{cause}");
    body.ok()
}

/// Verifies: FR-23, Test-1
#[test]
fn a_reply_with_one_fault_gives_the_original_body_or_nothing() {
    for_each_seed(20_000, |random| {
        let mut reply = Reply::valid(random);
        let piece_len = random.usize(1..200);
        assert_eq!(body_of(&reply.bytes(), piece_len, reply.then).as_ref(), Some(&reply.body));

        let means_the_same = reply.mutate(random);

        let delivered = body_of(&reply.bytes(), piece_len, reply.then);
        let is_right = delivered.is_none_or(|body| body == reply.body);
        assert!(is_right || !means_the_same, "{}", reply.bytes().escape_ascii());
    });
}

/// With `HSP_SEEDS_FACTOR`, this is the fuzz test.
///
/// Verifies: Norm-3
#[test]
fn noise_causes_no_panic_and_its_result_does_not_depend_on_how_it_arrives() {
    for_each_seed(10_000, |random| {
        let mut bytes = Reply::valid(random).bytes();
        for _ in 0..random.usize(1..5) {
            let start = random.usize(..=bytes.len());
            let end = bytes.len().min(start + random.usize(..4));
            let mut new = noise(random, 3);
            new.extend(random.bool().then(|| random.u8(..)).filter(|_| random.bool()));
            bytes.splice(start..end, new);
        }
        let then = random.choice([Then::Keep, Then::Close, Then::Reset]).unwrap();

        let (whole, split) =
            (body_of(&bytes, usize::MAX, then), body_of(&bytes, random.usize(1..9), then));

        assert_eq!(whole, split, "{}", bytes.escape_ascii());
    });
}
