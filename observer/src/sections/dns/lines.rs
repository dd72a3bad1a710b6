//! Splits a `resolv.conf` into lines and words as glibc does, and says why glibc skips a line.
//!
//! glibc reads bytes, not text. Only a line feed ends a line, only a space or a tab ends a word,
//! and a keyword counts only at the very start of a line.

use crate::model::network::name::{Name, until_nul};

const UTF8_BOM: &[u8] = b"\xef\xbb\xbf";
/// How many bytes of a word a message quotes.
const MAX_QUOTED: usize = 60;

pub(super) struct Line<'a> {
    /// The line's number, counted from 1.
    pub(super) number: usize,
    bytes: &'a [u8],
}

pub(super) fn lines(file: &[u8]) -> impl Iterator<Item = Line<'_>> {
    file.split(|byte| *byte == b'\n').zip(1..).map(|(bytes, number)| Line { number, bytes })
}

impl<'a> Line<'a> {
    /// The words after `keyword`, or `None` unless the line has that keyword and a word after it.
    pub(super) fn words_after(&self, keyword: &str) -> Option<Vec<&'a [u8]>> {
        // The line is a C string, which ends at a NUL.
        let visible = until_nul(self.bytes);
        let rest = visible.strip_prefix(keyword.as_bytes())?;
        let words: Vec<&[u8]> = rest.split(is_blank).filter(|word| !word.is_empty()).collect();
        (rest.first().is_some_and(is_blank) && !words.is_empty()).then_some(words)
    }

    /// Explains why glibc skips this line, if a person would see `keyword` and a value in it.
    /// Call it only for a line in which `words_after` finds nothing.
    pub(super) fn why_skipped(&self, keyword: &str) -> Option<String> {
        let seems_to_have_keyword = |part: &[u8]| {
            let telling = |byte: &&u8| byte.is_ascii_alphanumeric() || b"#;".contains(byte);
            let letters: Vec<u8> =
                part.iter().filter(telling).map(u8::to_ascii_lowercase).collect();
            letters.starts_with(keyword.as_bytes()) && letters.len() > keyword.len()
        };
        let position = self.bytes.split(|byte| *byte == b'\r').position(seems_to_have_keyword)?;
        let why = match self.bytes {
            bytes if bytes.contains(&0) => "it has NUL bytes, as UTF-16 text does".into(),
            _ if position > 0 => "a carriage return (CR) does not end a line".into(),
            bytes if bytes.starts_with(UTF8_BOM) => "it starts with a byte order mark (BOM)".into(),
            [first, ..] if is_blank(first) => "it is indented".into(),
            bytes => format!("{} does not start with `{keyword}` and a space", quoted(bytes)),
        };
        Some(format!("glibc ignores `{keyword}` in line {}, since {why}", self.number))
    }
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// The start of a word in backquotes, with its invisible characters escaped.
pub(super) fn quoted(word: &[u8]) -> String {
    format!("`{}`", Name::from_bytes(&word[..word.len().min(MAX_QUOTED)]))
}
