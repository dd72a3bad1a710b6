//! The facts that each object of a network gives.

use std::collections::HashSet;

use ipnet::IpNet;

use super::key::{Fact, Key, MISSING, NamedHop, Property, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressState, Host, Link, LinkId, Network};

pub fn of_link(network: &Network, link: &Link) -> Vec<Fact> {
    let property = |property: Property, value: &str| {
        (Key::Property(link.name.clone(), property), value.to_owned())
    };
    let master = link.master.and_then(|id| network.name_of(id));
    let mut facts = vec![
        (Key::Link(link.name.clone()), link.kind.to_string()),
        property(Property::State, if link.up { "up" } else { "down" }),
        property(Property::Mtu, &link.mtu.to_string()),
        property(Property::Master, master.map_or("none", Name::as_str)),
        property(Property::Mac, link.permanent_mac.as_deref().unwrap_or("none")),
    ];
    // A link that is down never has carrier, and saying so would report one change twice.
    if link.up {
        facts.push(property(Property::Carrier, if link.carrier { "on" } else { "off" }));
    }
    facts
}

pub fn address_key(network: &Network, address: &Address) -> Option<Key> {
    Some(Key::Address(network.name_of(address.id.link)?.clone(), address.id.cidr, address.id.peer))
}

pub fn of_address(network: &Network, address: &Address) -> Option<Fact> {
    if !address.is_lasting() || address.state != AddressState::Ready {
        return None;
    }
    Some((address_key(network, address)?, String::new()))
}

pub(crate) fn of_settings(network: &Network, link: &Link) -> impl Iterator<Item = Fact> {
    let settings = network.settings_of(link);
    settings.map(|(setting, value)| (Key::Setting(link.name.clone(), setting), value.to_string()))
}

pub(super) fn named_hops(network: &Network, route: &Route) -> Option<Vec<(Name, Hop)>> {
    let named = |hop: &Hop| Some((network.name_of(hop.link)?.clone(), *hop));
    network.borrow_hops(route).iter().map(named).collect()
}

pub(crate) fn route_key(network: &Network, route: &Route) -> Option<RouteKey> {
    let named = |(device, Hop { gateway, weight, .. })| NamedHop { device, gateway, weight };
    let hops = named_hops(network, route)?.into_iter().map(named).collect();
    Some(RouteKey::new(route.slot, route.kind, route.source, hops))
}

pub fn of_route(network: &Network, route: &Route) -> Option<Fact> {
    Some((Key::Route(Box::new(route_key(network, route)?)), String::new()))
}

pub(crate) fn of_route_options(network: &Network, route: &Route) -> Option<Fact> {
    if route.options.is_empty() {
        return None;
    }
    let options = route.options.iter().map(|(word, value)| format!("{word} {value}"));
    let text = options.collect::<Vec<String>>().join(" ");
    Some((Key::RouteOptions(Box::new(route_key(network, route)?)), text))
}

/// Whether each subnet of these addresses has its route. A copy in a table for policy routing does
/// not count, and a VRF's own table does.
pub(crate) fn of_subnet_routes<'a>(
    network: &Network,
    addresses: impl Iterator<Item = &'a Address>,
) -> Vec<Fact> {
    let is_vrf_port = |link: LinkId| {
        let master = network.links.get(&link).and_then(|link| network.links.get(&link.master?));
        master.is_some_and(|master| master.kind.as_str() == "vrf")
    };
    let addresses: Vec<&Address> = addresses.collect();
    let subnets = addresses.iter().filter_map(|address| address.subnet());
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
    let fact = |address: &Address| {
        let (link, subnet) = (network.links.get(&address.id.link)?, address.subnet()?);
        let value = if routed.contains(&(link.id, subnet)) { "" } else { MISSING };
        (link.up && !link.is_loopback() && address.state == AddressState::Ready)
            .then(|| (Key::SubnetRoute(link.name.clone(), subnet), value.to_owned()))
    };
    addresses.into_iter().filter_map(fact).collect()
}

pub fn of_rule(rule: &Rule) -> Fact {
    (Key::Rule(Box::new(rule.clone())), String::new())
}

pub fn of_host(host: &Host) -> impl Iterator<Item = Fact> {
    let (_, bridge) = host.bridge.as_fact();
    let plugins =
        host.cni_plugins.iter().map(|plugin| (Key::CniPlugin(plugin.clone()), String::new()));
    std::iter::once((Key::Bridge, bridge.text.to_string())).chain(plugins)
}

pub(crate) fn of_sections(network: &Network) -> impl Iterator<Item = Fact> {
    let collected = network.sections.iter().flat_map(|(section, content)| {
        let facts = content.facts.iter();
        facts.map(|(name, fact)| (Key::in_section(section, name), fact.value.text.to_string()))
    });
    // A network that no collector has filled can still have `host` set by hand.
    collected
        .chain(network.sections.is_empty().then(|| of_host(&network.host)).into_iter().flatten())
}
