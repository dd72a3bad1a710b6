//! Names that netdrift does not control, escaped so that they are safe to write anywhere.

use std::fmt::{self, Write};
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

/// An interface, process or file name as printable text.
///
/// The kernel's names are bytes. Those that are not UTF-8, or that are invisible, become
/// `\xNN`. Different names always give different text.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Name(Arc<str>);

impl Name {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(render(bytes, is_invisible).into())
    }

    /// Wraps text that needs no further escaping, such as text that is put together from names.
    pub fn from_escaped(text: String) -> Self {
        Self(text.into())
    }

    pub fn in_v1_form(&self) -> Self {
        Self(v1_form(self).into())
    }

    /// Reads a C string.
    pub fn from_c_bytes(bytes: &[u8]) -> Self {
        Self::from_bytes(until_nul(bytes))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

fn render(bytes: &[u8], must_escape: fn(char) -> bool) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let valid = chunk.valid();
        // Nearly all names are plain, and a firewall can have tens of thousands.
        let plain =
            valid.bytes().take_while(|byte| byte.is_ascii_graphic() && *byte != b'\\').count();
        text.push_str(&valid[..plain]);
        let valid = &valid[plain..];
        for (index, character) in valid.char_indices() {
            let rest = &valid.as_bytes()[index..];
            if (!character.is_ascii_graphic() && must_escape(character)) || looks_escaped(rest) {
                escape(&rest[..character.len_utf8()], &mut text);
            } else {
                text.push(character);
            }
        }
        escape(chunk.invalid(), &mut text);
    }
    text
}

/// The bytes of a C string, which may fill its buffer without a terminator.
pub fn until_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|byte| *byte == 0).next().unwrap_or_default()
}

/// Escapes invisible characters, and leaves existing escapes alone. This is for stored text whose
/// names may be in the `v1:` form, which escapes fewer characters.
pub fn escape_invisible(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_invisible(character) {
            escape(character.encode_utf8(&mut [0; 4]).as_bytes(), &mut escaped);
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// The bytes that a name's text stands for.
pub fn unescape(name: &str) -> Vec<u8> {
    let (mut bytes, mut rest): (Vec<u8>, &[u8]) = (Vec::new(), name.as_bytes());
    while let Some(first) = rest.first() {
        let escaped = looks_escaped(rest).then(|| hex::decode(&rest[2..4]).ok()).flatten();
        rest = &rest[if escaped.is_some() { 4 } else { 1 }..];
        bytes.extend(escaped.unwrap_or(vec![*first]));
    }
    bytes
}

/// Returns a name in the `v1:` form, which escapes fewer characters. `v1:` fingerprints hash this
/// form, and patterns in older configs match it.
pub fn v1_form(name: &str) -> String {
    render(&unescape(name), |character| {
        character.is_control()
            || matches!(character, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    })
}

/// Whether the character is a control, a format character, a default-ignorable code point, a space
/// other than the plain one, or the blank of Braille. The list is fixed, so that a compiler with
/// newer Unicode tables cannot change a name.
fn is_invisible(character: char) -> bool {
    character.is_control()
        || matches!(
            u32::from(character),
            0xa0 | 0xad | 0x34f | 0x600..=0x605 | 0x61c | 0x6dd | 0x70f | 0x890..=0x891 | 0x8e2
                | 0x115f..=0x1160 | 0x1680 | 0x17b4..=0x17b5 | 0x180b..=0x180f | 0x2000..=0x200f
                | 0x2028..=0x202f | 0x205f..=0x206f | 0x2800 | 0x3000 | 0x3164 | 0xfe00..=0xfe0f
                | 0xfeff | 0xffa0 | 0xfff0..=0xfffb | 0x110bd | 0x110cd | 0x13430..=0x1343f
                | 0x1bca0..=0x1bca3 | 0x1d173..=0x1d17a | 0xe0000..=0xe0fff
        )
}

fn looks_escaped(bytes: &[u8]) -> bool {
    matches!(bytes, [b'\\', b'x', high, low, ..] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit())
}

fn escape(bytes: &[u8], text: &mut String) {
    for byte in bytes {
        let _ = write!(text, "\\x{byte:02x}");
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(escape_invisible(&String::deserialize(deserializer)?).into()))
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

    #[test]
    fn a_name_stored_in_the_v1_form_reads_back_as_the_same_name() {
        let name = Name::from("a\u{2060}\u{200b}\\x41");
        let stored = "a\u{2060}\\xe2\\x80\\x8b\\x5cx41";
        assert_eq!(name.as_str(), r"a\xe2\x81\xa0\xe2\x80\x8b\x5cx41");
        assert_eq!(v1_form(&name), stored);
        assert_eq!(serde_json::from_value::<Name>(stored.into()).unwrap(), name);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn every_invisible_character_is_escaped(
            name in r"\p{Cc}\p{Cf}{8}[\p{Z}--\x20]\p{Default_Ignorable_Code_Point}[\p{Default_Ignorable_Code_Point}&&\x00-\uffff]{4}"
        ) {
            prop_assert!(Name::from(name.as_str()).chars().all(|character| character.is_ascii_graphic()));
        }

        #[test]
        fn different_names_stay_different(
            names in prop::array::uniform2(prop::collection::vec(prop::sample::select(&b"\\x5cf\xff"[..]), 0..6))
        ) {
            let [a, b] = names;
            prop_assert_eq!(a == b, Name::from_bytes(&a) == Name::from_bytes(&b));
        }
    }
}
