//! Reads the ipsets. The numbers are those of the attributes in `ip_set.h`.

use std::net::IpAddr;

use anyhow::{Context, Result};

use super::channel::Queries;
use super::message::Attributes;
use super::nftables::{check_items, check_lines};
use crate::kernel::modules::is_loaded;
use crate::kernel::sys::confined::Query;
use crate::model::firewall::ruleset::{
    Ipset, MAX_ELEMENTS, MAX_ELEMENTS_READ, MAX_ELEMENTS_WALKED, Member,
};
use crate::model::network::name::unescape;

/// The first version of the protocol that tells a set's index.
const PROTOCOL: (u16, &[u8]) = (1, &[7]);
/// The high bit of this attribute's kind says that its value is in the network's byte order.
const ONLY_HEADERS: (u16, &[u8]) = (0x4006, &4_u32.to_be_bytes());
const NAME_BYTES: usize = 32;
const IPV4: u8 = 2;

fn address(data: &Attributes, kind: u16) -> Option<IpAddr> {
    let nested = data.nested(kind).ok()?;
    let ipv4 = nested.bytes(1).and_then(|bytes| <[u8; 4]>::try_from(bytes).ok()).map(IpAddr::from);
    ipv4.or(nested.bytes(2).and_then(|bytes| <[u8; 16]>::try_from(bytes).ok()).map(IpAddr::from))
}

/// Like `list`, without making the kernel load its module.
pub fn list_if_loaded(kernel: &mut dyn Queries) -> Result<Vec<Ipset>> {
    if is_loaded("ip_set") { list(kernel) } else { Ok(Vec::new()) }
}

/// Lists the sets without their members.
pub fn list(kernel: &mut dyn Queries) -> Result<Vec<Ipset>> {
    let mut sets: Vec<Ipset> = Vec::new();
    kernel.ask(Query::Ipsets, IPV4, &[PROTOCOL, ONLY_HEADERS], &mut |_, message| {
        let data = message.nested(7)?;
        sets.push(Ipset {
            name: message.name(2).context("an ipset has no name")?,
            index: message.u16(11).context("an ipset has no index")?,
            kind: message.name(3).unwrap_or_default(),
            family: message.u8(5).unwrap_or(0),
            addresses: address(&data, 1).zip(address(&data, 2)),
            ports: data.u16(4).zip(data.u16(5)),
            max_size: data.u32(19).or(data.u32(23)),
            netmask: data.u8(20),
            timeout: data.u32(6),
            flags: data.u32(8).unwrap_or(0),
            members: None,
        });
        check_items(sets.len())
    })?;
    Ok(sets)
}

/// Reads the members of each set that has none yet. A set with too many is left without.
pub fn fill(kernel: &mut dyn Queries, sets: &mut [Ipset]) -> Result<()> {
    let mut lines: usize = 0;
    let is_within_limits = |lasting: &[Member], read: usize| {
        lasting.len() <= MAX_ELEMENTS && read <= MAX_ELEMENTS_READ
    };
    for set in sets.iter_mut().filter(|set| set.members.is_none()) {
        let (mut members, mut count): (Vec<Member>, usize) = Default::default();
        ask_for_members(kernel, set, &mut |all| {
            count += all.len();
            members.extend(all.iter().filter(|data| data.u32(6).unwrap_or(0) == 0).map(member));
            is_within_limits(&members, count)
        })?;
        set.members = is_within_limits(&members, count).then_some(members);
        lines += set.members.as_ref().map_or(0, Vec::len);
        check_lines(lines)?;
    }
    Ok(())
}

/// Reads all of a set's members, also those that expire, unless it has too many.
pub fn with_all_members(kernel: &mut dyn Queries, set: Ipset) -> Result<Ipset> {
    let mut members: Vec<Member> = Vec::new();
    ask_for_members(kernel, &set, &mut |all| {
        members.extend(all.iter().map(member));
        members.len() <= MAX_ELEMENTS_WALKED
    })?;
    Ok(Ipset { members: (members.len() <= MAX_ELEMENTS_WALKED).then_some(members), ..set })
}

/// Passes the members to `each`, some at a time, until that returns false.
fn ask_for_members(
    kernel: &mut dyn Queries,
    set: &Ipset,
    each: &mut dyn FnMut(&[Attributes]) -> bool,
) -> Result<()> {
    let mut name = unescape(&set.name);
    name.resize(NAME_BYTES, 0);
    kernel.ask(Query::IpsetMembers, IPV4, &[PROTOCOL, (2, &name)], &mut |_, message| {
        Ok(each(&message.list(8)?))
    })
}

fn member(data: &Attributes) -> Member {
    Member {
        addresses: [(address(data, 1), data.u8(3)), (address(data, 20), data.u8(21))],
        protocol: data.u8(7),
        port: data.u16(4),
        mac: data.bytes(17).map(<[u8]>::to_vec),
        mark: data.u32(10),
        name: data.bytes(18).or(data.bytes(23)).map(<[u8]>::to_vec),
        flags: data.u32(8).unwrap_or(0),
        comment: data.bytes(26).map(<[u8]>::to_vec),
    }
}
