//! The lines around the data of a chunked body.

use super::input::split_ending;
use super::notes::{Notes, refusal};
use crate::status::Failure;

/// Stricter clients read no longer size line.
const USUAL_SIZE_LINE_BYTES: usize = 20;

#[derive(Clone, Copy, Default, PartialEq)]
enum Expected {
    #[default]
    Size,
    EndOfData,
    Trailer,
    Nothing,
}

#[derive(Default)]
pub struct Chunks {
    expected: Expected,
    /// The most carriage returns that have ended a line.
    most_returns: usize,
    /// The fewest that have ended a chunk whose data itself ends in one.
    fewest_returns_after_return: Option<usize>,
}

impl Chunks {
    /// Whether the last chunk has come. Only the trailer can follow.
    pub fn has_all_data(&self) -> bool {
        matches!(self.expected, Expected::Trailer | Expected::Nothing)
    }

    pub fn has_ended(&self) -> bool {
        self.expected == Expected::Nothing
    }

    /// Takes the next line with its ending, and the last byte of data before it. Returns how many
    /// bytes of data follow.
    pub fn read_line(
        &mut self,
        whole: &[u8],
        last_data: u8,
        notes: &mut Notes,
    ) -> Result<u64, Failure> {
        let (line, returns) = split_ending(whole);
        if returns != 1 {
            notes.add_framing("a chunk line does not end in one CR and LF");
        }
        self.most_returns = self.most_returns.max(returns);
        let mut data = 0;
        self.expected = match self.expected {
            Expected::Size => {
                data = size(line).ok_or_else(|| refusal("a chunk's size is not a number", line))?;
                if line.len() > USUAL_SIZE_LINE_BYTES {
                    notes.add_framing("a chunk has a long extension");
                }
                if data > 0 { Expected::EndOfData } else { Expected::Trailer }
            }
            Expected::EndOfData if line.is_empty() => {
                if last_data == b'\r' {
                    let fewest = self.fewest_returns_after_return.get_or_insert(returns);
                    *fewest = returns.min(*fewest);
                }
                Expected::Size
            }
            Expected::EndOfData => return Err(refusal("a chunk does not end at its size", line)),
            _ if line.is_empty() => Expected::Nothing,
            _ if size(line).is_some_and(|size| size > 0) => {
                return Err(refusal("another chunk follows the last chunk", line));
            }
            _ => Expected::Trailer,
        };
        // A chunk that is a byte short takes the CR of its CR LF as data, and leaves a bare LF.
        if self.fewest_returns_after_return.is_some_and(|fewest| fewest < self.most_returns) {
            return Err(refusal(
                "a chunk may be shorter than its size, as line endings differ",
                whole,
            ));
        }
        Ok(data)
    }
}

/// Whether `bytes` begin with a complete chunked body.
pub fn is_chunked(mut bytes: &[u8]) -> bool {
    let mut chunks = Chunks::default();
    while let Some(line) = bytes.split_inclusive(|byte| *byte == b'\n').next() {
        let Ok(data) = chunks.read_line(line, 0, &mut Notes::default()) else { break };
        if chunks.has_all_data() {
            return true;
        }
        bytes = bytes[line.len()..].get(data as usize..).unwrap_or_default();
    }
    false
}

fn size(line: &[u8]) -> Option<u64> {
    let digits = line.split(|byte| *byte == b';').next()?.trim_ascii();
    let is_clear = digits.iter().all(u8::is_ascii_hexdigit) && !line.contains(&b'\r');
    u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok().filter(|_| is_clear)
}
