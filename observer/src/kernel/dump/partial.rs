//! Reads the part of a large table that events may have changed, and takes the rest from the last
//! read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::pass::{Pass, has_code};
use super::table::{Table, link_request};
use crate::kernel::netlink::socket::{Connection, MAX_MESSAGE_BYTES};
use crate::kernel::netlink::{self, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::network::{LinkId, Network};
use crate::model::reads::touched::Reread;

/// A request for one link costs as much as this many links in a full dump.
const LINKS_PER_REQUEST: usize = 3;
/// A request for one link's addresses costs as much as this many addresses in a full dump.
const ADDRESSES_PER_REQUEST: usize = 50;

impl Pass<'_> {
    /// Reads a table of `size` entries in part. Returns whether the result is complete, or `None`
    /// if the table needs a full dump.
    pub(super) fn reread(
        &mut self,
        table: Table,
        size: usize,
        reread: &Reread,
    ) -> Result<Option<bool>> {
        let (last, network) = (&*reread.last, &mut self.reading.network);
        let links_if_cheaper =
            |cost: usize| reread.links.as_ref().filter(|links| links.len() * cost < size);
        match table.kind {
            RTM_NEWLINK => links_if_cheaper(LINKS_PER_REQUEST)
                .map(|ids| self.reread_links(ids, last))
                .transpose(),
            RTM_NEWADDR => links_if_cheaper(ADDRESSES_PER_REQUEST)
                .map(|ids| self.reread_addresses(table, ids, last))
                .transpose(),
            RTM_NEWROUTE => match &reread.slots {
                Some(slots) => self.reread_routes(table, slots, last),
                None => Ok(None),
            },
            _ if reread.rules_or_nexthops => Ok(None),
            RTM_NEWRULE => {
                let rules = last.rules.iter().filter(|rule| rule.ipv6 == table.is_ipv6());
                network.rules.extend(rules.cloned());
                Ok(Some(true))
            }
            _ => {
                network.nexthops = last.nexthops.clone();
                network.nexthop_attributes = last.nexthop_attributes.clone();
                Ok(Some(true))
            }
        }
    }

    fn reread_links(&mut self, asked: &BTreeSet<LinkId>, last: &Network) -> Result<bool> {
        let (mut connection, mut is_whole) = (Connection::open(MAX_MESSAGE_BYTES)?, true);
        let mut links = last.links.clone();
        for id in asked {
            links.remove(id);
            let answer = match connection.ask_for_message(RTM_NEWLINK + GET, &link_request(*id)) {
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
                answer => answer?,
            };
            match netlink::decode(answer, &[]).map(|message| Some(message?.item)) {
                Ok(Some(Item::Link(link))) => drop(links.insert(link.id, link)),
                _ => (self.reading.undecodable, is_whole) = (self.reading.undecodable + 1, false),
            }
        }
        Table::LINKS.limit().check(links.len())?;
        self.reading.network.links = links;
        Ok(is_whole)
    }

    fn reread_addresses(
        &mut self,
        table: Table,
        asked: &BTreeSet<LinkId>,
        last: &Network,
    ) -> Result<bool> {
        let network = &mut self.reading.network;
        let kept = last.addresses.iter().filter(|(id, address)| {
            table.has_family_of(address.ip())
                && !asked.contains(&id.link)
                && network.links.contains_key(&id.link)
        });
        let mut kept: BTreeMap<_, _> = kept.map(|(id, address)| (*id, *address)).collect();
        network.addresses.append(&mut kept);
        let mut is_whole = true;
        for link in asked {
            match self.dump(table, &table.request_for_addresses_on(*link)) {
                Err(error) if has_code(&error, &[libc::ENODEV]) => {}
                dumped => is_whole &= dumped?.0,
            }
        }
        number_addresses(&mut self.reading.network, table, last);
        Ok(is_whole)
    }
}

/// Gives the addresses the positions that a full dump would: known links keep their order, and new
/// links come last.
fn number_addresses(network: &mut Network, table: Table, last: &Network) {
    let before = last.addresses.values().filter(|address| table.has_family_of(address.ip()));
    let positions: HashMap<LinkId, u32> =
        before.map(|address| (address.id.link, address.position)).collect();
    let all = network.addresses.values_mut().filter(|address| table.has_family_of(address.ip()));
    let mut all: Vec<_> = all.collect();
    all.sort_by_cached_key(|address| {
        (
            positions.get(&address.id.link).copied().unwrap_or(u32::MAX),
            address.id.link,
            address.position,
        )
    });
    all.into_iter().zip(0..).for_each(|(address, position)| address.position = position);
}
