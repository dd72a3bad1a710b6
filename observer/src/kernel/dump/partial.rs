//! Reads what events can have touched of a large table, and takes the rest from the last read.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;

use super::pass::{Pass, has_code};
use super::table::{Table, link_request};
use crate::kernel::netlink::socket::{Connection, LARGEST_MESSAGE};
use crate::kernel::netlink::{self, GET, RTM_NEWADDR, RTM_NEWLINK, RTM_NEWROUTE, RTM_NEWRULE};
use crate::model::event::Item;
use crate::model::network::{LinkId, Network};
use crate::model::reads::touched::Reread;

/// Asking for one link, and for one link's addresses, costs as much as dumping so many.
const LINKS_PER_REQUEST: usize = 3;
const ADDRESSES_PER_REQUEST: usize = 50;

impl Pass<'_> {
    /// Returns whether the result is complete, or `None` if the table has to be walked. It has
    /// `size` entries.
    pub(super) fn reread(
        &mut self,
        table: Table,
        size: usize,
        reread: &Reread,
    ) -> Result<Option<bool>> {
        let (last, network) = (&*reread.last, &mut self.reading.network);
        let links = |cost: usize| reread.links.as_ref().filter(|links| links.len() * cost < size);
        match table.kind {
            RTM_NEWLINK => links(LINKS_PER_REQUEST).map(|own| self.links(own, last)).transpose(),
            RTM_NEWADDR => {
                links(ADDRESSES_PER_REQUEST).map(|own| self.addresses(table, own, last)).transpose()
            }
            RTM_NEWROUTE => match &reread.slots {
                Some(slots) => self.routes(table, slots, last),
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
                Ok(Some(true))
            }
        }
    }

    fn links(&mut self, asked: &BTreeSet<LinkId>, last: &Network) -> Result<bool> {
        let (mut connection, mut is_whole) = (Connection::open(LARGEST_MESSAGE)?, true);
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

    fn addresses(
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

/// As a dump of all would: the links keep their order, and new ones come last.
fn number_addresses(network: &mut Network, table: Table, last: &Network) {
    let before = last.addresses.values().filter(|address| table.has_family_of(address.ip()));
    let places: HashMap<LinkId, u32> = before.map(|own| (own.id.link, own.position)).collect();
    let all = network.addresses.values_mut().filter(|address| table.has_family_of(address.ip()));
    let mut all: Vec<_> = all.collect();
    all.sort_by_cached_key(|own| {
        (places.get(&own.id.link).copied().unwrap_or(u32::MAX), own.id.link, own.position)
    });
    all.into_iter().zip(0..).for_each(|(address, position)| address.position = position);
}
