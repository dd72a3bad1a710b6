//! What depends on each link, nexthop and address, so that a message visits nothing else.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::network::route::{Nexthop, Route, Slot};
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

/// Many values for each key. `None` sorts first, and only marks where a key's values begin.
pub struct Pairs<K, V>(BTreeSet<(K, Option<V>)>);

impl<K, V> Default for Pairs<K, V> {
    fn default() -> Self {
        Self(BTreeSet::new())
    }
}

impl<K: Ord + Copy, V: Ord + Copy> Pairs<K, V> {
    pub fn get(&self, key: K) -> impl Iterator<Item = V> {
        self.0.range((key, None)..).map_while(move |(own, value)| value.filter(|_| *own == key))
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
    pub ports_of: Pairs<LinkId, LinkId>,
    pub holders_of: Pairs<IpAddr, AddressId>,
    pub nexthops_on: Pairs<LinkId, u32>,
    pub groups_with: Pairs<u32, u32>,
    pub ipv4_routes_through: Pairs<LinkId, Slot>,
    pub ipv6_routes_through: Pairs<LinkId, Slot>,
    pub routes_with_nexthop: Pairs<u32, Slot>,
    pub routes_with_source: Pairs<IpAddr, Slot>,
}

impl Index {
    /// Without routes, which `set_routes` adds.
    pub fn new(network: &Network) -> Self {
        let mut index = Self::default();
        network.links.values().for_each(|link| index.link(link, Edit::Add));
        network.addresses.values().for_each(|address| index.address(address, Edit::Add));
        network.nexthops.iter().for_each(|(id, nexthop)| index.nexthop(*id, nexthop, Edit::Add));
        index
    }

    pub fn set_routes<'a>(&mut self, routes: impl Iterator<Item = &'a Route>) {
        // One sort is several times faster than adding each route.
        let (mut through, mut with_nexthop, mut with_source): ([Vec<_>; 2], Vec<_>, Vec<_>) =
            Default::default();
        for Route { slot, hops, nexthop, source, .. } in routes {
            let through = &mut through[usize::from(slot.is_ipv6())];
            through.extend(hops.iter().map(|hop| (hop.link, Some(*slot))));
            with_nexthop.extend(nexthop.map(|id| (id, Some(*slot))));
            with_source.extend(source.map(|source| (source, Some(*slot))));
        }
        [self.ipv4_routes_through, self.ipv6_routes_through] =
            through.map(|pairs| Pairs(pairs.into_iter().collect()));
        self.routes_with_nexthop = Pairs(with_nexthop.into_iter().collect());
        self.routes_with_source = Pairs(with_source.into_iter().collect());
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

    /// Routes share their slot's pairs, so a slot is removed and added as a whole.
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
