//! White space that editors and web pages produce, and TOML refuses.

pub(super) fn normalize(text: &str) -> String {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    text.lines().map(plain_spaces).collect()
}

/// No-break spaces come along when an example is copied. Inside a string they may be meant.
fn plain_spaces(line: &str) -> String {
    let (bare, quoted) = line.split_at(line.find(['"', '\'']).unwrap_or(line.len()));
    format!("{}{quoted}\n", bare.replace('\u{a0}', " "))
}
