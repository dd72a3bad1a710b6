//! The attributes of nfnetlink's messages, whose numbers are in the network's byte order.

use anyhow::{Context, Result};

use crate::kernel::netlink::attributes::attributes;
use crate::model::firewall::subject::{Family, TableName, one_word};
use crate::model::network::name::Name;

/// The size of `nfgenmsg`, with which every message starts. Its first byte is the family.
pub const FAMILY_BYTES: usize = 4;

/// A list of attributes. A malformed one is an error, so that nothing is silently left out.
#[derive(Clone, Default)]
pub struct Attributes<'a>(pub Vec<(u16, &'a [u8])>);

impl<'a> Attributes<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        // Few lists have over eight attributes. A large ruleset has so many lists that growing each is slow.
        let mut all: Vec<(u16, &[u8])> = Vec::with_capacity(bytes.len().min(8));
        for attribute in attributes(bytes) {
            all.push(attribute.ok().context("the kernel sent a malformed attribute")?);
        }
        Ok(Self(all))
    }

    /// Returns the family of a message, and its attributes.
    pub fn of_message(payload: &'a [u8]) -> Result<(u8, Self)> {
        let (start, rest) =
            payload.split_at_checked(FAMILY_BYTES).context("the kernel sent a short message")?;
        Ok((start[0], Self::parse(rest)?))
    }

    pub fn bytes(&self, kind: u16) -> Option<&'a [u8]> {
        self.0.iter().find(|(known, _)| *known == kind).map(|(_, value)| *value)
    }

    /// An attribute that holds further attributes. An absent one holds none.
    pub fn nested(&self, kind: u16) -> Result<Self> {
        Self::parse(self.bytes(kind).unwrap_or_default())
    }

    /// The items of an attribute that holds a list, each as its own attributes.
    pub fn list(&self, kind: u16) -> Result<Vec<Self>> {
        self.nested(kind)?.0.into_iter().map(|(_, item)| Self::parse(item)).collect()
    }

    pub fn u8(&self, kind: u16) -> Option<u8> {
        self.bytes(kind)?.first().copied()
    }

    pub fn u16(&self, kind: u16) -> Option<u16> {
        self.bytes(kind)?.try_into().ok().map(u16::from_be_bytes)
    }

    pub fn u32(&self, kind: u16) -> Option<u32> {
        self.bytes(kind)?.try_into().ok().map(u32::from_be_bytes)
    }

    pub fn u64(&self, kind: u16) -> Option<u64> {
        self.bytes(kind)?.try_into().ok().map(u64::from_be_bytes)
    }

    pub fn name(&self, kind: u16) -> Option<Name> {
        self.bytes(kind).map(one_word)
    }

    /// The table that a message of nftables is about, which its first attribute always names.
    pub fn table(&self, family: u8) -> Option<TableName> {
        Some(TableName {
            is_legacy: false,
            family: Family::from_number(family)?,
            name: self.name(1)?,
        })
    }

    /// One value of the user data in this attribute. nft stores comments there, each as a byte for
    /// its kind, a byte for its length, and the value.
    pub fn user_data(&self, kind: u16, wanted: u8) -> Option<&'a [u8]> {
        let mut rest = self.bytes(kind)?;
        while let [kind, length, more @ ..] = rest {
            let value;
            (value, rest) = more.split_at_checked((*length).into())?;
            if *kind == wanted {
                return Some(value);
            }
        }
        None
    }

    pub fn comment(&self, kind: u16) -> Option<Vec<u8>> {
        self.user_data(kind, 0).map(<[u8]>::to_vec)
    }
}
