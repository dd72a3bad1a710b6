//! A set of IP prefixes that can be searched for those inside or around another prefix.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::IpNet;

use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

#[derive(Clone, Debug, Default)]
pub struct Prefixes {
    /// The members, each with how often it was inserted.
    all: SharedMap<Prefix, u32>,
    /// The prefix lengths in the set. There are usually few, and `around` tries only these.
    lengths: BTreeSet<u8>,
}

/// A prefix that sorts like `IpNet`, but several times as fast, since `IpNet` compares byte by
/// byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Prefix {
    is_ipv6: bool,
    /// The high and the low half of the prefix's first address.
    first: (u64, u64),
    length: u8,
}

impl Prefix {
    fn new(prefix: IpNet) -> Self {
        let first = number(prefix.network());
        let first = ((first >> 64) as u64, first as u64);
        Self { is_ipv6: prefix.addr().is_ipv6(), first, length: prefix.prefix_len() }
    }

    fn net(self) -> IpNet {
        let first = u128::from(self.first.0) << 64 | u128::from(self.first.1);
        IpNet::new_assert(address(self.is_ipv6, first), self.length)
    }
}

impl FromIterator<IpNet> for Prefixes {
    fn from_iter<T: IntoIterator<Item = IpNet>>(prefixes: T) -> Self {
        let mut all = Self::default();
        prefixes.into_iter().for_each(|prefix| all.insert(prefix));
        all
    }
}

impl Prefixes {
    pub fn insert(&mut self, prefix: IpNet) {
        self.lengths.insert(prefix.prefix_len());
        self.all.count(Prefix::new(prefix), true);
    }

    /// Follows a table that the members come from. A prefix stays until each of its entries has gone.
    pub fn follow(&mut self, changes: impl Iterator<Item = Pair<Option<IpNet>>>) {
        for Pair { old, new } in changes {
            new.into_iter().for_each(|prefix| self.insert(prefix));
            old.into_iter().for_each(|prefix| self.all.count(Prefix::new(prefix), false));
        }
    }

    /// The members that contain or equal `inner`, the longest first.
    pub fn around(&self, inner: IpNet) -> impl Iterator<Item = IpNet> {
        let lengths = self.lengths.range(..=inner.prefix_len()).rev();
        lengths
            .map(move |length| IpNet::new_assert(inner.addr(), *length).trunc())
            .filter(|outer| self.all.contains_key(&Prefix::new(*outer)))
    }

    /// The members that lie in or equal `outer`, in the order of their first address.
    pub fn inside(&self, outer: IpNet) -> impl DoubleEndedIterator<Item = IpNet> {
        self.all
            .range(Prefix::new(outer)..=Prefix::new(outer.broadcast().into()))
            .map(|(member, _)| member.net())
    }

    pub fn overlaps(&self, other: IpNet) -> bool {
        !self.all.is_empty()
            && (self.inside(other).next().is_some() || self.around(other).next().is_some())
    }

    /// The first address of `prefix`, from `start` on, that is in no member longer than `length`.
    /// A subnet's first and last address are special, and never chosen.
    pub fn free_address(&self, prefix: IpNet, start: IpAddr, length: u8) -> Option<IpAddr> {
        let margin = u128::from(prefix.max_prefix_len() - prefix.prefix_len() > 1);
        let last = number(prefix.broadcast()) - margin;
        let next = number(start).max(number(prefix.network()) + margin);
        let first = IpNet::from(address(start.is_ipv6(), next));
        let later = self
            .all
            .range(Prefix::new(first)..)
            .map(|(member, _)| member)
            .take_while(|member| member.is_ipv6 == start.is_ipv6());
        let members = self.around(first).chain(later.map(|member| member.net()));
        first_free(next..=last, members, length).map(|free| address(start.is_ipv6(), free))
    }
}

/// Returns the first address in `range` that is in no member longer than `length`. The members that
/// begin inside `range` must come in order, so that the search can stop at the answer.
fn first_free(
    range: RangeInclusive<u128>,
    members: impl Iterator<Item = IpNet>,
    length: u8,
) -> Option<u128> {
    let (mut next, last) = range.into_inner();
    for member in members {
        if next > last || number(member.addr()) > next {
            break;
        }
        if member.prefix_len() > length {
            next = next.max(number(member.broadcast()).checked_add(1)?);
        }
    }
    (next <= last).then_some(next)
}

/// Every prefix that contains the address, the longest first.
pub fn prefixes_around(address: IpAddr) -> impl Iterator<Item = IpNet> {
    std::iter::successors(Some(address.into()), IpNet::supernet)
}

/// Whether the address is link-local IPv6, which means nothing without its link.
pub fn needs_link(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(ip) if ip.is_unicast_link_local())
}

/// An address in the upper half of a prefix.
pub fn middle(prefix: IpNet) -> IpAddr {
    let (first, last) = (number(prefix.network()), number(prefix.broadcast()));
    address(prefix.addr().is_ipv6(), last.min(first + (last - first) / 2 + 2))
}

/// The address as an integer.
pub fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

fn address(is_ipv6: bool, number: u128) -> IpAddr {
    match is_ipv6 {
        false => Ipv4Addr::from_bits(number as u32).into(),
        true => Ipv6Addr::from_bits(number).into(),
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
    fn the_search_for_a_free_address_ends_at_the_next_prefix_of_any_length() {
        for length in [24, 32] {
            let size = 1 << (32 - length);
            let mut members =
                (1..=1000).map(|n| IpNet::new_assert(address(false, n * size), length));
            assert_eq!(first_free(size..=2 * size - 1, &mut members, length), Some(size));
            assert_eq!(members.count(), 998, "/{length}");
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
