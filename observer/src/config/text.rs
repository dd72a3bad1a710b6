//! Turns a file as an editor saved it into text.

pub fn decode(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).map_err(|error| {
            let line = 1 + bytes[..error.utf8_error().valid_up_to()]
                .iter()
                .filter(|byte| **byte == b'\n')
                .count();
            format!("line {line} is not UTF-8; save the file as UTF-8")
        })?,
    };
    // No-break spaces come along when an example is copied from a web page.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .lines()
        .map(plain_indent)
        .collect())
}

fn plain_indent(line: &str) -> String {
    let quote = line.find(['"', '\'']).unwrap_or(line.len());
    format!("{}{}\n", line[..quote].replace('\u{a0}', " "), &line[quote..])
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, String> {
    let (pairs, rest) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok()
        .filter(|_| rest.is_empty())
        .ok_or("the file is damaged UTF-16; save it as UTF-8".into())
}
