//! The facts that each object of a network gives.

use super::key::{Fact, Key, NamedHop, Property, RouteKey};
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressState, Host, Link, Network};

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
    let named = |Hop { link, gateway, weight, .. }: Hop| {
        Some(NamedHop { device: network.name_of(link)?.clone(), gateway, weight })
    };
    let hops = network.hops_of(route).into_iter().map(named).collect::<Option<_>>()?;
    let key = RouteKey::new(route.slot, route.kind, route.source, hops);
    Some((Key::Route(Box::new(key)), String::new()))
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
