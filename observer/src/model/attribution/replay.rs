//! Applies a message to a network, with the consequences that the kernel does not announce.
//!
//! The result says who did what, and whether a read is worthwhile. It is never published: where
//! it is wrong, the next read disagrees and nobody is named.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::event::{Item, Message, Verb};
use crate::model::facts::extract;
use crate::model::facts::key::{Facts, Key, Property};
use crate::model::network::route::{Hop, MAIN_TABLE, Nexthop, Route, RouteKind, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Link, LinkId, Network};

#[derive(Debug, PartialEq)]
pub struct FactChange {
    pub key: Key,
    pub old: Option<String>,
    pub new: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The message says so.
    Stated,
    /// It follows from what the message says.
    Inferred,
    /// Carrier, or a result of losing it. Whichever task next looks at the link announces that.
    Carrier,
}

/// The objects whose facts a message can alter.
#[derive(Default)]
struct Affected<'a> {
    links: Vec<LinkId>,
    addresses: Vec<AddressId>,
    slots: Vec<Slot>,
    rule: Option<&'a Rule>,
}

impl Affected<'_> {
    fn facts(&self, network: &Network) -> Facts {
        let links = self
            .links
            .iter()
            .filter_map(|id| network.links.get(id))
            .flat_map(|link| extract::of_link(network, link));
        let addresses = self
            .addresses
            .iter()
            .filter_map(|id| extract::of_address(network, network.addresses.get(id)?));
        let routes = self.slots.iter().filter_map(|slot| network.routes.get(slot)).flatten();
        let rule = self.rule.filter(|rule| network.rules.contains(rule)).map(extract::of_rule);
        links
            .chain(addresses)
            .chain(routes.filter_map(|route| extract::of_route(network, route)))
            .chain(rule)
            .collect()
    }
}

pub fn apply(network: &mut Network, message: &Message) -> Vec<FactChange> {
    let affected = affected_by(network, message);
    let mut old = affected.facts(network);
    let deleted = message.verb == Verb::Delete;
    let mut route_origin = Origin::Inferred;
    match &message.item {
        Item::Link(link) if deleted => delete_link(network, link.id, &affected),
        Item::Link(link) => route_origin = update_link(network, link, message.truncated, &affected),
        Item::Address(address) if deleted => delete_address(network, address, &affected),
        Item::Address(address) => update_address(network, address, &affected),
        Item::Route(route) => {
            route_origin = Origin::Stated;
            apply_route(network, route, message.verb);
        }
        Item::Nexthop(id, _) if deleted => {
            delete_nexthops(network, BTreeSet::from([*id]), &affected)
        }
        Item::Nexthop(id, nexthop) => drop(network.nexthops.insert(*id, nexthop.clone())),
        Item::Rule(rule) if deleted => drop(network.rules.remove(rule)),
        Item::Rule(rule) => drop(network.rules.insert(rule.clone())),
    }
    let effect = |key: Key, old: Option<String>, new: Option<String>| {
        let origin = match key {
            Key::Property(_, Property::Carrier) => Origin::Carrier,
            Key::Route(_) => route_origin,
            _ => Origin::Stated,
        };
        (old != new).then_some(FactChange { key, old, new, origin })
    };
    let mut effects: Vec<FactChange> = Vec::new();
    for (key, new) in affected.facts(network) {
        let old = old.remove(&key);
        effects.extend(effect(key, old, Some(new)));
    }
    effects.extend(old.into_iter().filter_map(|(key, old)| effect(key, Some(old), None)));
    effects
}

fn affected_by<'a>(network: &Network, message: &'a Message) -> Affected<'a> {
    let slots_where = |wanted: &dyn Fn(&Route) -> bool| -> Vec<Slot> {
        network
            .routes
            .iter()
            .filter(|(_, routes)| routes.iter().any(wanted))
            .map(|(slot, _)| *slot)
            .collect()
    };
    let through = |route: &Route, link: LinkId| match route.nexthop {
        None => route.hops.iter().any(|hop| hop.link == link),
        Some(_) => network.hops_of(route).iter().any(|hop| hop.link == link),
    };
    let deleted = message.verb == Verb::Delete;
    let mut affected = Affected::default();
    match &message.item {
        Item::Link(link) => {
            affected.links.push(link.id);
            let Some(known) = network.links.get(&link.id) else {
                return affected;
            };
            let name_ends = deleted || known.name != link.name;
            if name_ends {
                affected.addresses =
                    network.addresses_on(link.id).map(|address| address.id).collect();
            }
            if name_ends && !known.has_plumbing_kind() {
                affected.links.extend(
                    network
                        .links
                        .values()
                        .filter(|port| port.master == Some(link.id))
                        .map(|port| port.id),
                );
            }
            if name_ends
                || (known.up, known.carrier) != (link.up, link.carrier)
                || !nexthops_without_carrier(network, link).is_empty()
            {
                affected.slots = slots_where(&|route| through(route, link.id));
            }
        }
        Item::Address(address) => {
            affected.addresses.push(address.id);
            let link = address.id.link;
            let is_only_ipv4 = address.ip().is_ipv4() && !has_ipv4_besides(network, address);
            if is_only_ipv4 || (deleted && address.is_lasting()) {
                affected.slots = slots_where(&|route| {
                    route.source == Some(address.ip()) || (is_only_ipv4 && through(route, link))
                });
            }
        }
        Item::Route(route) => affected.slots.push(route.slot),
        Item::Nexthop(..) => affected.slots = slots_where(&|route| route.nexthop.is_some()),
        Item::Rule(rule) => affected.rule = Some(rule),
    }
    affected
}

fn has_ipv4_besides(network: &Network, address: &Address) -> bool {
    network
        .addresses_on(address.id.link)
        .take_while(|other| other.ip().is_ipv4())
        .any(|other| other.id != address.id)
}

/// Edits the affected routes, and removes those for which `keep` says no.
fn edit_routes(
    network: &mut Network,
    affected: &Affected,
    mut keep: impl FnMut(&mut Route) -> bool,
) {
    for slot in &affected.slots {
        if let Some(routes) = network.routes.get_mut(slot) {
            routes.retain_mut(&mut keep);
            if routes.is_empty() {
                network.routes.remove(slot);
            }
        }
    }
}

/// Marks the hops through a link, and returns whether the route lives on.
fn set_dead(route: &mut Route, link: LinkId, dead: bool) -> bool {
    route.hops.iter_mut().filter(|hop| hop.link == link).for_each(|hop| hop.dead = dead);
    route.hops.is_empty() || route.hops.iter().any(|hop| !hop.dead)
}

fn update_link(network: &mut Network, link: &Link, truncated: bool, affected: &Affected) -> Origin {
    let Some(known) = network.links.insert(link.id, link.clone()) else {
        return Origin::Inferred;
    };
    if truncated {
        // These two may have been in the part that is missing.
        let (altnames, permanent_mac) = (known.altnames, known.permanent_mac);
        network.links.insert(link.id, Link { altnames, permanent_mac, ..link.clone() });
    }
    if known.up != link.up {
        let outlives_down = |route: &Route| route.kind == RouteKind::Local && !route.slot.is_ipv6();
        edit_routes(network, affected, |route| {
            outlives_down(route) || set_dead(route, link.id, !link.up)
        });
    }
    delete_nexthops(network, nexthops_without_carrier(network, link), affected);
    if known.up == link.up && known.name == link.name { Origin::Carrier } else { Origin::Inferred }
}

fn delete_link(network: &mut Network, link: LinkId, affected: &Affected) {
    delete_nexthops(network, nexthops_on(network, link), affected);
    // IPv4 drops a multipath route whole; IPv6 only the hop.
    edit_routes(network, affected, |route| {
        let before = route.hops.len();
        route.hops.retain(|hop| hop.link != link);
        route.hops.len() == before || (route.slot.is_ipv6() && !route.hops.is_empty())
    });
    for id in &affected.addresses {
        network.addresses.remove(id);
    }
    network.links.remove(&link);
}

fn update_address(network: &mut Network, address: &Address, affected: &Affected) {
    if network.addresses.insert(address.id, *address).is_none()
        && network.links.get(&address.id.link).is_some_and(|link| link.up)
    {
        edit_routes(network, affected, |route| {
            route.slot.is_ipv6() || set_dead(route, address.id.link, false)
        });
    }
}

fn delete_address(network: &mut Network, address: &Address, affected: &Affected) {
    network.addresses.remove(&address.id);
    if affected.slots.is_empty() {
        return;
    }
    let ip: IpAddr = address.ip();
    let still_held = network.addresses.values().any(|other| other.ip() == ip);
    let was_last_ipv4 = ip.is_ipv4() && !has_ipv4_besides(network, address);
    edit_routes(network, affected, |route| {
        if route.source == Some(ip) && !still_held {
            if ip.is_ipv6() {
                route.source = None;
            } else if route.slot.table == MAIN_TABLE {
                return false;
            }
        }
        !was_last_ipv4 || route.slot.is_ipv6() || set_dead(route, address.id.link, true)
    });
}

/// The kernel removes these when a loss of carrier is announced, which can be a second after a read has shown it.
fn nexthops_without_carrier(network: &Network, link: &Link) -> BTreeSet<u32> {
    if link.up && link.carrier { BTreeSet::new() } else { nexthops_on(network, link.id) }
}

fn nexthops_on(network: &Network, link: LinkId) -> BTreeSet<u32> {
    let on_link = |nexthop: &Nexthop| matches!(nexthop, Nexthop::Single(hop) if hop.link == link);
    network.nexthops.iter().filter(|(_, nexthop)| on_link(nexthop)).map(|(id, _)| *id).collect()
}

fn delete_nexthops(network: &mut Network, mut gone: BTreeSet<u32>, affected: &Affected) {
    if gone.is_empty() {
        return;
    }
    for (id, nexthop) in &mut network.nexthops {
        if let Nexthop::Group(members) = nexthop {
            members.retain(|(member, _)| !gone.contains(member));
            if members.is_empty() {
                gone.insert(*id);
            }
        }
    }
    network.nexthops.retain(|id, _| !gone.contains(id));
    edit_routes(network, affected, |route| route.nexthop.is_none_or(|id| !gone.contains(&id)));
}

fn apply_route(network: &mut Network, route: &Route, verb: Verb) {
    let slot = network.routes.entry(route.slot).or_default();
    let same = slot.iter().position(|known| known.is_same(route));
    // IPv6 joins the gateway routes of a slot into one, and announces its hops one by one.
    let sibling = slot.iter().position(|known| is_ipv6_path(known) && is_ipv6_path(route));
    let has = |hops: &[Hop], hop: &Hop| hops.iter().any(|known| known.is_same(hop));
    match (verb, same, sibling) {
        (Verb::Delete, Some(at), _) => drop(slot.remove(at)),
        (Verb::Delete, None, Some(at)) => {
            slot[at].hops.retain(|hop| !has(&route.hops, hop));
            if slot[at].hops.is_empty() {
                slot.remove(at);
            }
        }
        (Verb::Delete, None, None) => {}
        (_, Some(at), _) => slot[at] = route.clone(),
        (Verb::Replace, None, _) if !slot.is_empty() => slot[sibling.unwrap_or(0)] = route.clone(),
        // A message with one hop does not give its weight.
        (_, None, Some(at)) if route.hops.len() == 1 && has(&slot[at].hops, &route.hops[0]) => {}
        (_, None, Some(at)) => {
            slot[at].hops.retain(|hop| !has(&route.hops, hop));
            slot[at].hops.extend(&route.hops);
        }
        (Verb::New, None, None) if !route.slot.is_ipv6() => slot.insert(0, route.clone()),
        (_, None, None) => slot.push(route.clone()),
    }
    if slot.is_empty() {
        network.routes.remove(&route.slot);
    }
}

fn is_ipv6_path(route: &Route) -> bool {
    route.slot.is_ipv6()
        && !route.kernel_managed
        && route.hops.first().is_some_and(|hop| hop.gateway.is_some())
}
