//! What depends on each link, nexthop and address, so that a message visits nothing else.

use std::net::IpAddr;

use crate::model::network::route::{Nexthop, Route, Slot};
use crate::model::network::{Address, AddressId, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::{SharedMap, SharedSet};

/// A map with many values for each key. Every stored value is `Some`. `None` sorts first, so a
/// search uses it to find where a key's values begin.
#[derive(Clone)]
pub struct MultiMap<K, V>(SharedSet<(K, Option<V>)>);

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(SharedSet::default())
    }
}

impl<K: Ord + Copy, V: Ord + Copy> MultiMap<K, V> {
    pub fn get(&self, key: K) -> impl Iterator<Item = V> {
        self.0.range((key, None)..).map_while(move |(found, value)| value.filter(|_| *found == key))
    }

    fn edit(&mut self, key: K, value: V, edit: Edit) {
        match edit {
            Edit::Add => self.0.insert((key, Some(value))),
            Edit::Remove => self.0.remove(&(key, Some(value))),
        };
    }
}

#[derive(Clone, Copy)]
pub enum Edit {
    Add,
    Remove,
}

#[derive(Clone, Default)]
pub struct Index {
    pub ports_of: MultiMap<LinkId, LinkId>,
    pub holders_of: MultiMap<IpAddr, AddressId>,
    pub nexthops_on: MultiMap<LinkId, u32>,
    pub groups_with: MultiMap<u32, u32>,
    pub ipv4_routes_through: MultiMap<LinkId, Slot>,
    pub ipv6_routes_through: MultiMap<LinkId, Slot>,
    pub routes_with_nexthop: MultiMap<u32, Slot>,
    pub routes_with_source: MultiMap<IpAddr, Slot>,
}

impl Index {
    /// Turns the index of the old network into that of the new one.
    pub fn follow(&mut self, networks: Pair<&Network>) {
        let edits = [Edit::Remove, Edit::Add];
        for (_, links) in SharedMap::differences(networks.map(|network| &network.links)) {
            for (link, edit) in links.into_iter().zip(edits) {
                link.into_iter().for_each(|link| self.link(link, edit));
            }
        }
        for (_, addresses) in SharedMap::differences(networks.map(|network| &network.addresses)) {
            for (address, edit) in addresses.into_iter().zip(edits) {
                address.into_iter().for_each(|address| self.address(address, edit));
            }
        }
        for (id, nexthops) in SharedMap::differences(networks.map(|network| &network.nexthops)) {
            for (nexthop, edit) in nexthops.into_iter().zip(edits) {
                nexthop.into_iter().for_each(|nexthop| self.nexthop(*id, nexthop, edit));
            }
        }
        for (_, routes) in SharedMap::differences(networks.map(|network| &network.routes)) {
            for (routes, edit) in routes.into_iter().zip(edits) {
                routes.into_iter().flatten().for_each(|route| self.route(route, edit));
            }
        }
    }

    pub fn link(&mut self, link: &Link, edit: Edit) {
        if let Some(master) = link.master {
            self.ports_of.edit(master, link.id, edit);
        }
    }

    pub fn address(&mut self, address: &Address, edit: Edit) {
        if !address.is_link_local() {
            self.holders_of.edit(address.ip(), address.id, edit);
        }
    }

    pub fn nexthop(&mut self, id: u32, nexthop: &Nexthop, edit: Edit) {
        match nexthop {
            Nexthop::Single(hop) => self.nexthops_on.edit(hop.link, id, edit),
            Nexthop::Group(members) => {
                members.iter().for_each(|(member, _)| self.groups_with.edit(*member, id, edit))
            }
            Nexthop::Blackhole => {}
        }
    }

    /// The routes of one slot share their entries, so callers remove and add a whole slot at a
    /// time.
    pub fn route(&mut self, route: &Route, edit: Edit) {
        let through = match route.slot.is_ipv6() {
            true => &mut self.ipv6_routes_through,
            false => &mut self.ipv4_routes_through,
        };
        route.hops.iter().for_each(|hop| through.edit(hop.link, route.slot, edit));
        if let Some(id) = route.nexthop {
            self.routes_with_nexthop.edit(id, route.slot, edit);
        }
        if let Some(source) = route.source {
            self.routes_with_source.edit(source, route.slot, edit);
        }
    }
}
