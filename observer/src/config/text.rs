//! Turns a file's bytes into text.

/// UTF-8, or whatever a byte order mark says. The error is the first line that is neither.
pub fn decode(bytes: &[u8]) -> Result<String, usize> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            Err(1 + text.lines().take_while(|line| !line.contains('\u{fffd}')).count())
        }
    }
}
