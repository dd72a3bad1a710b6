//! Splits a netlink payload into attributes, and reads the values in them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use rtnetlink::packet_core::NlasIterator;

use super::constants::AF_INET;

/// The error for bytes that are too short or malformed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Undecodable;

pub type Decoded<T> = Result<T, Undecodable>;

/// An attribute's kind and its value.
pub type Attribute<'a> = (u16, &'a [u8]);

/// The part of a message that follows the netlink header.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub bytes: &'a [u8],
    /// Whether the message was cut short, so that the bytes may end in the middle of an attribute.
    pub truncated: bool,
}

impl<'a> Payload<'a> {
    /// Splits the payload into its fixed header of `N` bytes and the attributes that follow.
    pub fn split<const N: usize>(
        self,
    ) -> Decoded<(&'a [u8; N], impl Iterator<Item = Decoded<Attribute<'a>>>)> {
        let (header, rest) = self.bytes.split_first_chunk().ok_or(Undecodable)?;
        Ok((header, attributes(rest).filter(move |attribute| attribute.is_ok() || !self.truncated)))
    }
}

pub fn attributes(bytes: &[u8]) -> impl Iterator<Item = Decoded<Attribute<'_>>> {
    NlasIterator::new(bytes).map(|attribute| {
        let attribute = attribute.map_err(|_| Undecodable)?;
        let (kind, length) = (attribute.kind(), usize::from(attribute.length()));
        Ok((kind, attribute.into_inner().get(4..length).ok_or(Undecodable)?))
    })
}

/// The values of all attributes of the kind `wanted` in `bytes`. Malformed attributes are left out.
pub(super) fn nested(bytes: &[u8], wanted: u16) -> impl Iterator<Item = &[u8]> {
    attributes(bytes).flatten().filter(move |(kind, _)| *kind == wanted).map(|(_, value)| value)
}

/// Reads `N` bytes at offset `at`. Further bytes are no error, because the kernel lengthens its
/// structs over time.
pub fn array_at<const N: usize>(bytes: &[u8], at: usize) -> Decoded<[u8; N]> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Undecodable)
}

pub fn u16_at(bytes: &[u8], at: usize) -> Decoded<u16> {
    array_at(bytes, at).map(u16::from_ne_bytes)
}

pub fn u32_at(bytes: &[u8], at: usize) -> Decoded<u32> {
    array_at(bytes, at).map(u32::from_ne_bytes)
}

pub fn ip(family: u8, bytes: &[u8]) -> Decoded<IpAddr> {
    if family == AF_INET {
        array_at::<4>(bytes, 0).map(IpAddr::from)
    } else {
        array_at::<16>(bytes, 0).map(IpAddr::from)
    }
}

/// Builds a prefix. The kernel sends no address for a default route, so `None` means all zeros.
pub fn prefix(family: u8, address: Option<IpAddr>, length: u8) -> Decoded<IpNet> {
    let any: IpAddr =
        if family == AF_INET { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    IpNet::new(address.unwrap_or(any), length).map_err(|_| Undecodable)
}
