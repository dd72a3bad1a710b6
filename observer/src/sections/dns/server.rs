//! Reads the address of a name server as glibc does.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::lines::quoted;
use crate::model::network::name::Name;

/// One name server of the file.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Server {
    pub(super) address: IpAddr,
    /// What follows the `%` of an IPv6 address: the name or the index of a link.
    pub(super) zone: Option<Name>,
}

impl Server {
    /// Reads the word after `nameserver`. The error says what is wrong with the word.
    pub(super) fn parse(word: &[u8]) -> Result<Self, String> {
        let mut parts = word.splitn(2, |byte| *byte == b'%');
        let address = parts.next().and_then(|address| str::from_utf8(address).ok());
        let zone = parts.next().map(Name::from_bytes);
        let ipv4 = address.filter(|_| zone.is_none()).and_then(parse_ipv4).map(IpAddr::V4);
        let ipv6 = || address?.parse::<Ipv6Addr>().ok().map(IpAddr::V6);
        match ipv4.or_else(ipv6) {
            Some(address) => Ok(Self { address, zone }),
            None if word.ends_with(b"\r") => Err("it ends in a carriage return (CRLF)".into()),
            None if word.contains(&b'\r') => {
                Err("a carriage return (CR) does not end a line".into())
            }
            None if word[1..].iter().any(|byte| b"#;".contains(byte)) => {
                Err(format!("{} has no space before its comment", quoted(word)))
            }
            None => Err(format!("{} is not an IP address", quoted(word))),
        }
    }

    /// The server as the fact lists it.
    pub(super) fn text(&self) -> Name {
        let zone = self.zone.as_ref().map(|zone| format!("%{zone}")).unwrap_or_default();
        Name::from_escaped(format!("{}{zone}", self.address))
    }

    /// Where the queries go, or `None` if none can be sent. The zone matters only to a link-local
    /// address, which cannot be reached without one. glibc drops a zone that names no link.
    pub(super) fn destination(&self) -> Option<Name> {
        match self.address {
            IpAddr::V6(address) if address.is_unicast_link_local() => {
                let could_be_link =
                    |zone: &Name| !zone.is_empty() && !zone.contains(['\\', '#', ';']);
                self.zone.as_ref().is_some_and(could_be_link).then(|| self.text())
            }
            address => Some(Name::from_escaped(address.to_canonical().to_string())),
        }
    }
}

/// Reads an IPv4 address in any form that `inet_aton` takes. It has up to four numbers, of which
/// the last fills all remaining bytes.
fn parse_ipv4(text: &str) -> Option<Ipv4Addr> {
    let numbers: Vec<u32> = text.split('.').map(parse_c_number).collect::<Option<_>>()?;
    let (last, leading) = numbers.split_last().filter(|(_, leading)| leading.len() < 4)?;
    let mut octets = last.to_be_bytes();
    for (octet, number) in octets.iter_mut().zip(leading) {
        *octet = u8::try_from(*number).ok().filter(|_| *octet == 0)?;
    }
    Some(octets.into())
}

/// Reads a number as C writes it: hexadecimal after `0x`, and octal after a leading zero.
fn parse_c_number(text: &str) -> Option<u32> {
    let (digits, radix) = match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => (digits, 16),
        None => (text, if text.starts_with('0') { 8 } else { 10 }),
    };
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}
