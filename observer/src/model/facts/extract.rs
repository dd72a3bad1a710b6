//! The facts that each object of a network gives.

use super::key::{Fact, Key, Property, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::route::Route;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressState, BridgeSupport, Host, Link, Network};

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

pub fn of_route(network: &Network, route: &Route) -> Option<Fact> {
    let hops = network
        .hops_of(route)
        .into_iter()
        .map(|hop| Some((network.name_of(hop.link)?.clone(), hop)))
        .collect::<Option<Vec<_>>>()?;
    let mut devices: Vec<Name> = hops.iter().map(|(device, _)| device.clone()).collect();
    devices.sort();
    let key = RouteKey {
        slot: route.slot,
        text: route.describe(&hops),
        kind: route.kind,
        source: route.source,
        devices,
    };
    Some((Key::Route(Box::new(key)), String::new()))
}

pub fn of_rule(rule: &Rule) -> Fact {
    (Key::Rule(Box::new(rule.clone())), String::new())
}

pub fn of_host(host: &Host) -> impl Iterator<Item = Fact> {
    // Loading the module on first use is not drift.
    let bridge = if host.bridge == BridgeSupport::Absent { "unsupported" } else { "supported" };
    let plugins =
        host.cni_plugins.iter().map(|plugin| (Key::CniPlugin(plugin.clone()), String::new()));
    std::iter::once((Key::Bridge, bridge.to_owned())).chain(plugins)
}
