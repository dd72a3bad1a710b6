//! The objects that one message can alter.

use std::collections::{BTreeSet, HashSet};

use super::index::{Edit, Index};
use super::loss::{keeps_nexthops, loses_ipv6};
use crate::model::event::{Item, Message, Verb};
use crate::model::facts::extract;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::value::Facts;
use crate::model::network::route::{Protocol, Route, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

/// The objects that one message alters, by itself or through its side effects. Only these are
/// edited and compared, so that a message costs no more than what it touches.
#[derive(Default)]
pub struct Affected<'a> {
    links: Vec<LinkId>,
    pub addresses: Vec<AddressId>,
    /// The nexthop objects that the message replaces or takes away.
    pub nexthops: BTreeSet<u32>,
    /// The nexthop groups that have any of `nexthops` as a member.
    pub groups: BTreeSet<u32>,
    pub slots: BTreeSet<Slot>,
    rule: Option<&'a Rule>,
}

impl<'a> Affected<'a> {
    pub fn by(message: &'a Message, network: &Network, index: &Index) -> Self {
        let (mut affected, deleted) = (Self::default(), message.verb == Verb::Delete);
        match &message.item {
            Item::Link(link) => affected.add_link(link, deleted, network, index),
            Item::Address(address) => affected.add_address(address, deleted, network, index),
            Item::Route(route) => drop(affected.slots.insert(route.slot)),
            // Routing daemons announce their nexthops again, unchanged.
            Item::Nexthop(id, same, _) if !deleted && network.nexthops.get(id) == Some(same) => {}
            Item::Nexthop(id, ..) => affected.add_nexthop(*id, index),
            Item::Rule(rule) => affected.rule = Some(rule),
        }
        affected
    }

    fn add_link(&mut self, link: &Link, deleted: bool, network: &Network, index: &Index) {
        self.links.push(link.id);
        let Some(known) = network.links.get(&link.id) else {
            return;
        };
        let name_ends = deleted || known.name != link.name;
        if name_ends {
            self.addresses.extend(network.addresses_on(link.id).map(|address| address.id));
            self.links.extend(index.ports_of.get(link.id));
        }
        if name_ends || known.up != link.up {
            self.slots.extend(index.ipv4_routes_through.get(link.id));
        }
        if name_ends || known.up != link.up || loses_ipv6(known, link) {
            self.slots.extend(index.ipv6_routes_through.get(link.id));
        }
        if name_ends || !keeps_nexthops(link) {
            index.nexthops_on.get(link.id).for_each(|id| self.add_nexthop(id, index));
        }
    }

    fn add_address(&mut self, address: &Address, deleted: bool, network: &Network, index: &Index) {
        self.addresses.push(address.id);
        let comes_or_goes = deleted || !network.addresses.contains_key(&address.id);
        if comes_or_goes && is_only_ipv4(network, address) {
            self.slots.extend(index.ipv4_routes_through.get(address.id.link));
        }
        if deleted {
            self.slots.extend(index.routes_with_source.get(address.ip()));
        }
    }

    fn add_nexthop(&mut self, id: u32, index: &Index) {
        self.nexthops.insert(id);
        self.slots.extend(index.routes_with_nexthop.get(id));
        for group in index.groups_with.get(id) {
            if self.groups.insert(group) {
                self.slots.extend(index.routes_with_nexthop.get(group));
            }
        }
    }

    /// Counts the affected objects, without the one that the message is about.
    pub fn count_others(&self, network: &Network) -> usize {
        let counts =
            [self.links.len(), self.addresses.len(), self.nexthops.len(), self.groups.len()];
        (self.routes(network).count() + counts.iter().sum::<usize>()).saturating_sub(1)
    }

    fn routes<'n>(&self, network: &'n Network) -> impl Iterator<Item = &'n Route> {
        self.slots.iter().filter_map(|slot| network.routes.get(slot)).flatten()
    }

    /// The facts that the affected objects have in `network`.
    pub fn facts(&self, network: &Network) -> Facts {
        let links = self.links.iter().filter_map(|id| network.links.get(id)).flat_map(|link| {
            // A negotiated setting, such as the speed, shows in whichever message comes next. The
            // sender of that message did not change it.
            let is_stated =
                |key: &Key| !matches!(key, Key::Setting(_, setting) if setting.is_negotiated());
            let settings =
                extract::setting_facts(network, link).filter(move |(key, _)| is_stated(key));
            extract::link_facts(network, link).into_iter().chain(settings)
        });
        let addresses = self
            .addresses
            .iter()
            .filter_map(|id| extract::address_fact(network, network.addresses.get(id)?));
        let routes = self.routes(network).flat_map(|route| {
            [extract::route_fact(network, route), extract::route_options_fact(network, route)]
        });
        let routes = routes.flatten();
        let rule = self.rule.filter(|rule| network.rules.contains(rule)).map(extract::rule_fact);
        links.chain(addresses).chain(routes).chain(rule).collect()
    }

    pub fn add_kernel_routes(&self, network: &Network, keys: &mut HashSet<RouteKey>) {
        let routes = self.routes(network).filter(|route| route.protocol == Protocol::Kernel);
        keys.extend(routes.filter_map(|route| extract::route_key(network, route)));
    }

    pub fn edit_index(&self, index: &mut Index, network: &Network, edit: Edit) {
        for link in self.links.iter().filter_map(|id| network.links.get(id)) {
            index.link(link, edit);
        }
        for address in self.addresses.iter().filter_map(|id| network.addresses.get(id)) {
            index.address(address, edit);
        }
        for id in self.nexthops.iter().chain(&self.groups) {
            network.nexthops.get(id).into_iter().for_each(|known| index.nexthop(*id, known, edit));
        }
        self.routes(network).for_each(|route| index.route(route, edit));
    }
}

/// Whether the address is an IPv4 address, and its link has no other.
pub fn is_only_ipv4(network: &Network, address: &Address) -> bool {
    let mut ipv4 = network.addresses_on(address.id.link).take_while(|other| other.ip().is_ipv4());
    address.ip().is_ipv4() && ipv4.all(|other| other.id == address.id)
}
