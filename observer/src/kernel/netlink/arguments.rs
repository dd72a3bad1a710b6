//! Turns netlink attributes into the arguments that make `ip` set them, by way of a table.

use super::attributes::attributes;
use crate::model::network::attributes::Argument;
use crate::model::network::link::mac_text;
use crate::model::network::name::Name;

/// An attribute's number, the word that `ip` has for it, and how its value is written.
pub(super) type Row = (u16, &'static str, Format);

/// A number in a format is the attribute's default, which needs no argument.
#[derive(Clone, Copy)]
pub(super) enum Format {
    Number(u64),
    /// The word, then `on` or `off`.
    OnOff(u64),
    /// The word alone, with `no` before it for 0.
    Negatable(u64),
    /// The word, then the name of the value. The names are in order, and the first is the default.
    Named(&'static [&'static str]),
    /// The word alone, whenever the attribute is there.
    Present,
    /// The word, then a string.
    Text,
    /// The word, then a MAC address.
    Mac([u8; 6]),
    /// The word, then another link.
    Link,
    /// A function that returns all the words with spaces between them, or `None` if it cannot.
    With(fn(&[u8]) -> Option<String>),
    /// Any other value than the default cannot be written.
    Only(u64),
}

/// The default of an attribute that varies with the kernel or with `ip`, and so is always written.
pub(super) const VARIES: u64 = u64::MAX;

/// Reads a number of up to 64 bits in native byte order. Anything longer counts as 0.
pub(super) fn number(bytes: &[u8]) -> u64 {
    match *bytes {
        [byte] => byte.into(),
        [a, b] => u16::from_ne_bytes([a, b]).into(),
        [a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        _ => bytes.try_into().map_or(0, u64::from_ne_bytes),
    }
}

pub(super) fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |all, byte| all << 8 | u64::from(*byte))
}

pub(super) fn words(text: &str) -> impl Iterator<Item = Argument> {
    text.split_whitespace().map(|word| Argument::Word(word.into()))
}

pub(super) fn unwritable(what: &str) -> Argument {
    Argument::Unwritable { unwritable: what.into() }
}

/// Returns the words if the condition holds, and otherwise none. It serves `Format::With`.
pub(super) fn when(condition: bool, words: impl ToString) -> Option<String> {
    Some(if condition { words.to_string() } else { String::new() })
}

/// Writes the attributes in `bytes`. Those for which `is_skipped` holds are state, or are decoded
/// elsewhere. Any other that the table lacks is from a newer kernel, and is taken to be at its
/// default only if it is all zeros.
pub(super) fn decode(
    bytes: &[u8],
    table: &[Row],
    is_skipped: impl Fn(u16) -> bool,
) -> Vec<Argument> {
    let mut arguments: Vec<Argument> = Vec::new();
    for (kind, value) in attributes(bytes).flatten() {
        match table.iter().find(|(known, ..)| *known == kind) {
            Some(row) => write(row, value, &mut arguments),
            None if is_skipped(kind) => {}
            None if !value.is_empty() && value.iter().all(|byte| *byte == 0) => {}
            None => arguments.push(unwritable(&format!("netlink attribute {kind}"))),
        }
    }
    arguments
}

fn write((_, word, format): &Row, value: &[u8], arguments: &mut Vec<Argument>) {
    let number = number(value);
    let text = match *format {
        Format::Number(default)
        | Format::OnOff(default)
        | Format::Negatable(default)
        | Format::Only(default)
            if number == default =>
        {
            return;
        }
        Format::Named(_) if number == 0 => return,
        // A link that has no use for the address, such as a VRF, leaves it all zeros.
        Format::Mac(default) if value == default || value == [0; 6] => return,
        Format::Number(_) => Some(format!("{word} {number}")),
        Format::OnOff(_) => Some(format!("{word} {}", if number == 0 { "off" } else { "on" })),
        Format::Negatable(_) => Some(format!("{}{word}", if number == 0 { "no" } else { "" })),
        Format::Named(names) => names.get(number as usize).map(|name| format!("{word} {name}")),
        Format::Present => Some((*word).to_owned()),
        Format::Mac(_) => Some(format!("{word} {}", mac_text(value))),
        Format::With(write) => write(value),
        Format::Only(_) => None,
        Format::Text => {
            return arguments
                .extend(words(word).chain([Argument::Word(Name::from_c_bytes(value))]));
        }
        Format::Link => {
            return arguments.extend(words(word).chain([Argument::Link(number as u32)]));
        }
    };
    match text {
        Some(text) => arguments.extend(words(&text)),
        None => arguments.push(unwritable(word)),
    }
}
