//! A set of prefixes that says which of them lie in, or around, another.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

#[derive(Clone, Debug, Default)]
pub(crate) struct Prefixes {
    all: BTreeSet<IpNet>,
    /// Few lengths occur, and only these are searched.
    lengths: BTreeSet<u8>,
}

impl FromIterator<IpNet> for Prefixes {
    fn from_iter<T: IntoIterator<Item = IpNet>>(prefixes: T) -> Self {
        let mut set = Self::default();
        prefixes.into_iter().for_each(|prefix| set.insert(prefix));
        set
    }
}

impl Prefixes {
    pub(crate) fn insert(&mut self, prefix: IpNet) {
        self.lengths.insert(prefix.prefix_len());
        self.all.insert(prefix.trunc());
    }

    /// Those that contain `inner` or equal it, the longest first.
    pub(crate) fn around(&self, inner: IpNet) -> impl Iterator<Item = IpNet> {
        let lengths = self.lengths.range(..=inner.prefix_len()).rev();
        lengths
            .map(move |length| IpNet::new_assert(inner.addr(), *length).trunc())
            .filter(|outer| self.all.contains(outer))
    }

    /// Those that lie in `outer` or equal it, by their first address.
    pub(crate) fn inside(&self, outer: IpNet) -> impl DoubleEndedIterator<Item = IpNet> {
        self.all.range(outer.trunc()..=IpNet::from(outer.broadcast())).copied()
    }

    pub(crate) fn overlaps(&self, other: IpNet) -> bool {
        self.inside(other).next().is_some() || self.around(other).next().is_some()
    }

    /// The first address of `prefix`, from `start` on, that is in no member longer than `length`.
    /// A subnet's first and last address are special, and never chosen.
    pub(crate) fn free_address(&self, prefix: IpNet, start: IpAddr, length: u8) -> Option<IpAddr> {
        let margin = u128::from(prefix.max_prefix_len() - prefix.prefix_len() > 1);
        let last = number(prefix.broadcast()) - margin;
        let mut next = number(start).max(number(prefix.network()) + margin);
        while next <= last {
            let address = address_like(start, next);
            match self.around(address.into()).filter(|taken| taken.prefix_len() > length).last() {
                Some(taken) => next = number(taken.broadcast()).checked_add(1)?,
                None => return Some(address),
            }
        }
        None
    }
}

/// Every prefix that contains the address, the longest first.
pub(crate) fn prefixes_around(address: IpAddr) -> impl Iterator<Item = IpNet> {
    std::iter::successors(Some(address.into()), IpNet::supernet)
}

/// A link-local IPv6 address means nothing without its link.
pub(crate) fn needs_link(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// An address in the upper half of a prefix.
pub(crate) fn middle(prefix: IpNet) -> IpAddr {
    let (first, last) = (number(prefix.network()), number(prefix.broadcast()));
    address_like(prefix.addr(), last.min(first + (last - first) / 2 + 2))
}

pub(crate) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address_like(family: IpAddr, number: u128) -> IpAddr {
    match family {
        IpAddr::V4(_) => Ipv4Addr::from_bits(number as u32).into(),
        IpAddr::V6(_) => Ipv6Addr::from_bits(number).into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(prefixes: &str) -> Prefixes {
        prefixes.split_whitespace().map(|prefix| prefix.parse().unwrap()).collect()
    }

    #[test]
    fn a_free_address_is_outside_every_more_specific_prefix() {
        for (prefix, taken, free) in [
            ("192.0.2.0/24", "192.0.0.0/16 192.0.2.0/24", Some("192.0.2.1")),
            ("192.0.2.0/24", "192.0.2.0/25 192.0.2.1/32 192.0.2.128/32", Some("192.0.2.129")),
            ("192.0.2.0/24", "192.0.2.0/25 192.0.2.128/25", None),
            ("192.0.2.7/32", "192.0.2.7/32", Some("192.0.2.7")),
            ("192.0.2.0/31", "192.0.2.0/32", Some("192.0.2.1")),
            ("ffff::/16", "ffff::/17 ffff:8000::/17", None),
            ("2001:db8::/64", "2001:db8::1/128 0.0.0.0/2", Some("2001:db8::2")),
        ] {
            let prefix: IpNet = prefix.parse().unwrap();
            let found = set(taken).free_address(prefix, prefix.addr(), prefix.prefix_len());
            assert_eq!(found.map(|address| address.to_string()).as_deref(), free, "{taken}");
        }
    }

    #[test]
    fn neighbours_and_the_other_family_do_not_overlap() {
        let known = set("10.1.0.0/16 ::/1");
        for (other, overlaps) in [
            ("10.0.0.0/8", true),
            ("10.1.255.255/32", true),
            ("10.0.0.0/16", false),
            ("10.2.0.0/16", false),
            ("0.0.0.0/8", false),
        ] {
            assert_eq!(known.overlaps(other.parse().unwrap()), overlaps, "{other}");
        }
    }
}
