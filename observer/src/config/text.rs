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

pub(super) fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    text.lines().map(plain_spaces).collect()
}

/// No-break spaces come along when an example is copied. Inside a string they may be meant.
fn plain_spaces(line: &str) -> String {
    let (bare, quoted) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
    format!("{}{quoted}\n", bare.replace('\u{a0}', " "))
}
