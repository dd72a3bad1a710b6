//! What depends on each link, nexthop and address, so that a message visits nothing else.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::network::route::{Nexthop, Route, Slot};
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

/// A map with many values for each key. Every stored value is `Some`. `None` sorts first, so a
/// search uses it to find where a key's values begin.
pub struct MultiMap<K, V>(BTreeSet<(K, Option<V>)>);

impl<K, V> Default for MultiMap<K, V> {
    fn default() -> Self {
        Self(BTreeSet::new())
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

#[derive(Default)]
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
    /// Indexes everything but the routes, which `set_routes` adds when they are needed.
    pub fn new(network: &Network) -> Self {
        let mut index = Self::default();
        network.links.values().for_each(|link| index.link(link, Edit::Add));
        network.addresses.values().for_each(|address| index.address(address, Edit::Add));
        network.nexthops.iter().for_each(|(id, nexthop)| index.nexthop(*id, nexthop, Edit::Add));
        index
    }

    pub fn set_routes<'a>(&mut self, routes: impl Iterator<Item = &'a Route>) {
        // One sort is several times faster than adding each route.
        let (mut ipv4, mut ipv6) = (Vec::new(), Vec::new());
        let (mut with_nexthop, mut with_source) = (Vec::new(), Vec::new());
        for Route { slot, hops, nexthop, source, .. } in routes {
            let through = if slot.is_ipv6() { &mut ipv6 } else { &mut ipv4 };
            through.extend(hops.iter().map(|hop| (hop.link, Some(*slot))));
            with_nexthop.extend(nexthop.map(|id| (id, Some(*slot))));
            with_source.extend(source.map(|source| (source, Some(*slot))));
        }
        self.ipv4_routes_through = MultiMap(ipv4.into_iter().collect());
        self.ipv6_routes_through = MultiMap(ipv6.into_iter().collect());
        self.routes_with_nexthop = MultiMap(with_nexthop.into_iter().collect());
        self.routes_with_source = MultiMap(with_source.into_iter().collect());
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
