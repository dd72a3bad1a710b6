//! Plays a message onto a network, with the consequences that the kernel does not announce.
//!
//! The result says who did what, and whether a read is worthwhile. It is never published: where
//! it is wrong, the next read disagrees and nobody is named.

use std::collections::BTreeSet;
use std::net::IpAddr;

use super::event::{Item, Message, Verb};
use super::fact::{self, Facts, Key, Property};
use super::network::{Address, AddressId, Link, LinkId, Network};
use super::route::{Hop, MAIN_TABLE, Nexthop, Route, RouteKind, Slot};
use super::rule::Rule;

#[derive(Debug, PartialEq)]
pub struct Effect {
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
struct Reach<'a> {
    links: Vec<LinkId>,
    addresses: Vec<AddressId>,
    slots: Vec<Slot>,
    rule: Option<&'a Rule>,
}

impl Reach<'_> {
    fn facts(&self, network: &Network) -> Facts {
        let links = self
            .links
            .iter()
            .filter_map(|id| network.links.get(id))
            .flat_map(|link| fact::of_link(network, link));
        let addresses = self
            .addresses
            .iter()
            .filter_map(|id| fact::of_address(network, network.addresses.get(id)?));
        let routes = self.slots.iter().filter_map(|slot| network.routes.get(slot)).flatten();
        let rule = self.rule.filter(|rule| network.rules.contains(rule)).map(fact::of_rule);
        links
            .chain(addresses)
            .chain(routes.filter_map(|route| fact::of_route(network, route)))
            .chain(rule)
            .collect()
    }
}

pub fn apply(network: &mut Network, message: &Message) -> Vec<Effect> {
    let reach = reach_of(network, message);
    let mut old = reach.facts(network);
    let deleted = message.verb == Verb::Delete;
    let mut route_origin = Origin::Inferred;
    match &message.item {
        Item::Link(link) if deleted => delete_link(network, link.id, &reach),
        Item::Link(link) => route_origin = update_link(network, link, message.truncated, &reach),
        Item::Address(address) if deleted => delete_address(network, address, &reach),
        Item::Address(address) => update_address(network, address, &reach),
        Item::Route(route) => {
            route_origin = Origin::Stated;
            apply_route(network, route, message.verb);
        }
        Item::Nexthop(id, _) if deleted => delete_nexthops(network, BTreeSet::from([*id]), &reach),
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
        (old != new).then_some(Effect { key, old, new, origin })
    };
    let mut effects: Vec<Effect> = Vec::new();
    for (key, new) in reach.facts(network) {
        let old = old.remove(&key);
        effects.extend(effect(key, old, Some(new)));
    }
    effects.extend(old.into_iter().filter_map(|(key, old)| effect(key, Some(old), None)));
    effects
}

fn reach_of<'a>(network: &Network, message: &'a Message) -> Reach<'a> {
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
    let mut reach = Reach::default();
    match &message.item {
        Item::Link(link) => {
            reach.links.push(link.id);
            let Some(known) = network.links.get(&link.id) else {
                return reach;
            };
            let name_ends = deleted || known.name != link.name;
            if name_ends {
                reach.addresses = network.addresses_on(link.id).map(|address| address.id).collect();
            }
            if name_ends && !known.has_plumbing_kind() {
                reach.links.extend(
                    network
                        .links
                        .values()
                        .filter(|port| port.master == Some(link.id))
                        .map(|port| port.id),
                );
            }
            if name_ends
                || (known.up, known.carrier) != (link.up, link.carrier)
                || !doomed_nexthops(network, link).is_empty()
            {
                reach.slots = slots_where(&|route| through(route, link.id));
            }
        }
        Item::Address(address) => {
            reach.addresses.push(address.id);
            let link = address.id.link;
            let is_only_ipv4 = address.ip().is_ipv4() && !has_ipv4_besides(network, address);
            if is_only_ipv4 || (deleted && address.is_lasting()) {
                reach.slots = slots_where(&|route| {
                    route.source == Some(address.ip()) || (is_only_ipv4 && through(route, link))
                });
            }
        }
        Item::Route(route) => reach.slots.push(route.slot),
        Item::Nexthop(..) => reach.slots = slots_where(&|route| route.nexthop.is_some()),
        Item::Rule(rule) => reach.rule = Some(rule),
    }
    reach
}

fn has_ipv4_besides(network: &Network, address: &Address) -> bool {
    network
        .addresses_on(address.id.link)
        .take_while(|other| other.ip().is_ipv4())
        .any(|other| other.id != address.id)
}

/// Edits the routes within reach, and removes those for which `keep` says no.
fn edit_routes(network: &mut Network, reach: &Reach, mut keep: impl FnMut(&mut Route) -> bool) {
    for slot in &reach.slots {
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

fn update_link(network: &mut Network, link: &Link, truncated: bool, reach: &Reach) -> Origin {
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
        edit_routes(network, reach, |route| {
            outlives_down(route) || set_dead(route, link.id, !link.up)
        });
    }
    delete_nexthops(network, doomed_nexthops(network, link), reach);
    if known.up == link.up && known.name == link.name { Origin::Carrier } else { Origin::Inferred }
}

fn delete_link(network: &mut Network, link: LinkId, reach: &Reach) {
    delete_nexthops(network, nexthops_on(network, link), reach);
    // IPv4 drops a multipath route whole; IPv6 only the hop.
    edit_routes(network, reach, |route| {
        let before = route.hops.len();
        route.hops.retain(|hop| hop.link != link);
        route.hops.len() == before || (route.slot.is_ipv6() && !route.hops.is_empty())
    });
    for id in &reach.addresses {
        network.addresses.remove(id);
    }
    network.links.remove(&link);
}

fn update_address(network: &mut Network, address: &Address, reach: &Reach) {
    if network.addresses.insert(address.id, *address).is_none()
        && network.links.get(&address.id.link).is_some_and(|link| link.up)
    {
        edit_routes(network, reach, |route| {
            route.slot.is_ipv6() || set_dead(route, address.id.link, false)
        });
    }
}

fn delete_address(network: &mut Network, address: &Address, reach: &Reach) {
    network.addresses.remove(&address.id);
    if reach.slots.is_empty() {
        return;
    }
    let ip: IpAddr = address.ip();
    let still_held = network.addresses.values().any(|other| other.ip() == ip);
    let was_last_ipv4 = ip.is_ipv4() && !has_ipv4_besides(network, address);
    edit_routes(network, reach, |route| {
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

/// They go when a loss of carrier is announced, which can be a second after a read has shown it.
fn doomed_nexthops(network: &Network, link: &Link) -> BTreeSet<u32> {
    if link.up && link.carrier { BTreeSet::new() } else { nexthops_on(network, link.id) }
}

fn nexthops_on(network: &Network, link: LinkId) -> BTreeSet<u32> {
    let on_link = |nexthop: &Nexthop| matches!(nexthop, Nexthop::Single(hop) if hop.link == link);
    network.nexthops.iter().filter(|(_, nexthop)| on_link(nexthop)).map(|(id, _)| *id).collect()
}

fn delete_nexthops(network: &mut Network, mut gone: BTreeSet<u32>, reach: &Reach) {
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
    edit_routes(network, reach, |route| route.nexthop.is_none_or(|id| !gone.contains(&id)));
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
