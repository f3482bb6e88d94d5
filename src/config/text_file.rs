//! Reads a file that a person has saved.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::Encoding;

use crate::text;

const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

/// Like [`decode`], but refuses a file that is not text.
pub fn read(path: &Path, encoding_of: fn(&[u8]) -> &'static Encoding) -> Result<String, String> {
    let text = decode(path, encoding_of)?;
    if text.contains('\0') {
        let shown = path.display();
        return Err(format!(
            "{shown} holds NUL bytes; save it as UTF-8 text (a spreadsheet as CSV)"
        ));
    }
    Ok(text)
}

/// The text in the encoding that `encoding_of` gives, unless a byte-order mark names another.
pub fn decode(path: &Path, encoding_of: fn(&[u8]) -> &'static Encoding) -> Result<String, String> {
    let shown = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot read {shown}: {}", text::cause(&error)))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("{shown} is larger than the limit of 16 MiB"));
    }
    Ok(encoding_of(&bytes).decode(&bytes).0.into_owned())
}
