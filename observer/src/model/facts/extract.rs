//! Makes facts from the links, addresses, routes, rules and sections of a network.

use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;

use super::key::{Key, NamedHop, Property, RouteKey};
use super::value::{Fact, Value};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressState, Link, LinkId, Network};

pub fn link_facts(network: &Network, link: &Link) -> Vec<Fact> {
    let property =
        |property: Property, value: Value| (Key::Property(link.name.clone(), property), value);
    let master = link.master.and_then(|id| network.name_of(id));
    let mut facts = vec![
        (Key::Link(link.name.clone()), Value::Kind(link.kind.clone())),
        property(Property::State, Value::Up(link.up)),
        property(Property::Mtu, Value::Mtu(link.mtu)),
        property(Property::Master, Value::Master(master.cloned())),
        property(Property::Mac, Value::Mac(link.permanent_mac.clone())),
    ];
    // A link that is down never has carrier, and saying so would report one change twice.
    if link.up {
        facts.push(property(Property::Carrier, Value::Carrier(link.carrier)));
    }
    facts
}

pub fn address_key(network: &Network, address: &Address) -> Option<Key> {
    Some(Key::Address(network.name_of(address.id.link)?.clone(), address.id.cidr, address.id.peer))
}

/// Returns the address's fact, or `None` unless the address is lasting and ready.
pub fn address_fact(network: &Network, address: &Address) -> Option<Fact> {
    if !address.is_fact() {
        return None;
    }
    Some((address_key(network, address)?, Value::Present))
}

pub fn setting_facts(network: &Network, link: &Link) -> impl Iterator<Item = Fact> {
    let settings = network.settings_of(link);
    settings.map(|(setting, value)| (Key::Setting(link.name.clone(), setting), Value::text(value)))
}

/// Returns the route's hops with the names of their links, or `None` if a link is unknown.
pub(super) fn named_hops(network: &Network, route: &Route) -> Option<Vec<(Name, Hop)>> {
    let named = |hop: &Hop| Some((network.name_of(hop.link)?.clone(), *hop));
    network.borrow_hops(route).iter().map(named).collect()
}

pub fn route_key(network: &Network, route: &Route) -> Option<RouteKey> {
    let named = |(device, Hop { gateway, weight, .. })| NamedHop { device, gateway, weight };
    let hops = named_hops(network, route)?.into_iter().map(named).collect();
    Some(RouteKey::new(route.slot, route.kind, route.source, hops))
}

pub fn route_fact(network: &Network, route: &Route) -> Option<Fact> {
    Some((Key::Route(route_key(network, route)?.into()), Value::Present))
}

pub fn route_options_fact(network: &Network, route: &Route) -> Option<Fact> {
    if route.options.is_empty() {
        return None;
    }
    let options = route.options.iter().map(|(word, value)| format!("{word} {value}"));
    let text = options.collect::<Vec<String>>().join(" ");
    Some((
        Key::RouteOptions(route_key(network, route)?.into()),
        Value::Text(Name::from_escaped(text)),
    ))
}

/// Returns a fact for each subnet of these addresses, which says whether the subnet has its route.
/// A copy of the route in a table for policy routing does not count, but a VRF's own table does.
pub fn subnet_route_facts<'a>(
    network: &Network,
    addresses: impl Iterator<Item = &'a Address>,
) -> Vec<Fact> {
    let is_vrf_port = |link: LinkId| {
        let master = network.links.get(&link).and_then(|link| network.links.get(&link.master?));
        master.is_some_and(|master| master.kind == LinkKind::Vrf)
    };
    let ready = addresses.filter(|address| address.state == AddressState::Ready);
    let held: BTreeSet<(LinkId, IpNet)> =
        ready.filter_map(|address| Some((address.id.link, address.subnet()?))).collect();
    let subnets = held.iter().map(|(_, subnet)| *subnet);
    let mut routed: HashSet<(LinkId, IpNet)> = HashSet::new();
    for route in
        network.routes_to(subnets.collect()).filter(|route| route.kind == RouteKind::Unicast)
    {
        let is_usual = route.protocol == Protocol::Kernel || route.slot.table == MAIN_TABLE;
        let hops = network.borrow_hops(route);
        let direct = hops.iter().filter(|hop| hop.gateway.is_none());
        let links = direct.map(|hop| hop.link).filter(|link| is_usual || is_vrf_port(*link));
        routed.extend(links.map(|link| (link, route.slot.destination)));
    }
    let fact = |(link, subnet): (LinkId, IpNet)| {
        let link = network.links.get(&link)?;
        let value =
            if routed.contains(&(link.id, subnet)) { Value::Present } else { Value::Missing };
        (link.up && !link.is_loopback())
            .then(|| (Key::SubnetRoute(link.name.clone(), subnet), value))
    };
    held.into_iter().filter_map(fact).collect()
}

pub fn rule_fact(rule: &Rule) -> Fact {
    (Key::Rule(Box::new(rule.clone())), Value::Present)
}

pub fn section_fact(network: &Network, section: &Name, name: &Name) -> Option<Fact> {
    let fact = network.sections.get(section)?.facts.get(name)?;
    Some((Key::in_section(section, name), Value::text(fact.value.text.clone())))
}
