//! Names chosen by someone else, made safe to write anywhere.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// An interface, process or file name as printable text.
///
/// The kernel's names are bytes. Those that are not UTF-8, or that would steer a terminal, become
/// `\xNN`. Different names always give different text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Name(Arc<str>);

impl Name {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut text = String::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            let valid = chunk.valid();
            for (at, character) in valid.char_indices() {
                let rest = &valid.as_bytes()[at..];
                if steers_display(character) || looks_escaped(rest) {
                    escape(&rest[..character.len_utf8()], &mut text);
                } else {
                    text.push(character);
                }
            }
            escape(chunk.invalid(), &mut text);
        }
        Self(text.into())
    }

    /// Reads a C string, which may fill its buffer without a terminator.
    pub fn from_c_bytes(bytes: &[u8]) -> Self {
        Self::from_bytes(bytes.split(|byte| *byte == 0).next().unwrap_or_default())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn steers_display(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn looks_escaped(bytes: &[u8]) -> bool {
    matches!(bytes, [b'\\', b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit())
}

fn escape(bytes: &[u8], text: &mut String) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        Self::from_bytes(text.as_bytes())
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn only_what_is_unsafe_or_ambiguous_is_escaped() {
        for (bytes, text) in [
            (&b"eth0"[..], "eth0"),
            ("bücher".as_bytes(), "bücher"),
            (b"n\xff", r"n\xff"),
            (br"n\xff", r"n\x5cxff"),
            (br#"q"b\x.1"#, r#"q"b\x.1"#),
            (b"\x1b[2J", r"\x1b[2J"),
        ] {
            assert_eq!(Name::from_bytes(bytes).as_str(), text);
        }
    }

    proptest! {
        #[test]
        fn different_names_stay_different(
            names in prop::array::uniform2(prop::collection::vec(prop::sample::select(&b"\\x5cf\xff"[..]), 0..6))
        ) {
            let [a, b] = names;
            prop_assert_eq!(a == b, Name::from_bytes(&a) == Name::from_bytes(&b));
        }
    }
}
