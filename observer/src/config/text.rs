//! Turns a file's bytes into text.

/// Decodes the bytes as UTF-8, or in the encoding that a byte order mark names. The error is the
/// number of the first line that cannot be decoded.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            Err(1 + text.lines().take_while(|line| !line.contains('\u{fffd}')).count())
        }
    }
}

/// Removes a byte order mark, and makes line endings and no-break spaces plain.
pub fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    text.lines().map(plain_spaces).collect()
}

/// Replaces the no-break spaces before a line's first quote, which come along when an example is
/// copied from a web page. Those inside a string may be intended, so they stay.
fn plain_spaces(line: &str) -> String {
    let (bare, quoted) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
    format!("{}{quoted}\n", bare.replace('\u{a0}', " "))
}
