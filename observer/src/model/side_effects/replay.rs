//! Applies a message to a network, with the consequences that the kernel does not announce.
//!
//! The result says who did what, and whether a read is worthwhile. It is never published: where
//! it is wrong, the next read disagrees and nobody is named.

use std::collections::{BTreeSet, HashSet};

use super::affected::{Affected, is_only_ipv4, keeps_nexthops, loses_ipv6};
use super::index::{Edit, Index};
use crate::model::event::{Item, Message, Verb};
use crate::model::facts::key::{Key, Property, RouteKey};
use crate::model::facts::value::{Facts, Value};
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, MAIN_TABLE, Nexthop, Route, RouteKind, Slot};
use crate::model::network::{Address, Link, LinkId, Network};

#[derive(Debug, PartialEq)]
pub struct FactChange {
    pub key: Key,
    pub old: Option<Value>,
    pub new: Option<Value>,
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
    /// A setting of a link that was down. That changes in silence, and shows in any later message.
    Unannounced,
}

pub struct Applied {
    pub changes: Vec<FactChange>,
    /// Where routes may have changed.
    pub slots: BTreeSet<Slot>,
    /// The routes there that the kernel made. Their keys do not say so.
    pub kernel_routes: HashSet<RouteKey>,
    /// How many other objects the message touched, which is what it cost.
    pub touched: usize,
}

/// `network` has all that is `affected`, and `index` is kept in step with it.
pub fn apply(
    message: &Message,
    affected: Affected,
    network: &mut Network,
    index: &mut Index,
) -> Applied {
    let (old, touched) = (affected.facts(network), affected.others(network));
    let mut kernel_routes: HashSet<RouteKey> = HashSet::new();
    affected.add_kernel_routes(network, &mut kernel_routes);
    affected.edit_index(index, network, Edit::Remove);
    let down_link = match &message.item {
        Item::Link(link) => network.links.get(&link.id).filter(|known| !known.up),
        _ => None,
    };
    let down_link = down_link.map(|known| known.name.clone());
    let route_origin = edit(network, message, &affected, index);
    affected.edit_index(index, network, Edit::Add);
    let changes = changes_between(old, affected.facts(network), route_origin, down_link);
    affected.add_kernel_routes(network, &mut kernel_routes);
    Applied { changes, touched, kernel_routes, slots: affected.slots }
}

/// Returns the origin of any change to a route. `index` lacks what is affected.
fn edit(network: &mut Network, message: &Message, affected: &Affected, index: &Index) -> Origin {
    let deleted = message.verb == Verb::Delete;
    match &message.item {
        Item::Link(link) if deleted => delete_link(network, link.id, affected),
        Item::Link(link) => return update_link(network, link, message.truncated, affected),
        Item::Address(address) if deleted => delete_address(network, address, affected, index),
        Item::Address(address) => update_address(network, address, affected),
        Item::Route(route) => {
            apply_route(network, route, message.verb);
            return Origin::Stated;
        }
        Item::Nexthop(..) if deleted => delete_nexthops(network, affected),
        Item::Nexthop(id, nexthop) => drop(network.nexthops.insert(*id, nexthop.clone())),
        Item::Rule(rule) if deleted => drop(network.rules.remove(rule)),
        Item::Rule(rule) => drop(network.rules.insert(rule.clone())),
    }
    Origin::Inferred
}

fn changes_between(
    mut old: Facts,
    new: Facts,
    route_origin: Origin,
    down_link: Option<Name>,
) -> Vec<FactChange> {
    let change = |key: Key, old: Option<Value>, new: Option<Value>| {
        let origin = match &key {
            Key::Setting(link, setting)
                if down_link.as_ref() == Some(link)
                    && !setting.is_history_only()
                    && new.is_some() =>
            {
                Origin::Unannounced
            }
            Key::Property(_, Property::Carrier) => Origin::Carrier,
            Key::Route(_) | Key::RouteOptions(_) => route_origin,
            _ => Origin::Stated,
        };
        (old != new).then_some(FactChange { key, old, new, origin })
    };
    let mut changes: Vec<FactChange> = Vec::new();
    for (key, new) in new {
        let old = old.remove(&key);
        changes.extend(change(key, old, Some(new)));
    }
    changes.extend(old.into_iter().filter_map(|(key, old)| change(key, Some(old), None)));
    changes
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

/// Returns whether the route lives on. IPv4 drops a multipath route whole; IPv6 only the hop.
fn drop_hops(route: &mut Route, link: LinkId) -> bool {
    let before = route.hops.len();
    route.hops.retain(|hop| hop.link != link);
    route.hops.len() == before || (route.slot.is_ipv6() && !route.hops.is_empty())
}

fn update_link(network: &mut Network, link: &Link, truncated: bool, affected: &Affected) -> Origin {
    let Some(known) = network.links.insert(link.id, link.clone()) else {
        return Origin::Inferred;
    };
    let drops_ipv6 = loses_ipv6(&known, link);
    if drops_ipv6 {
        edit_routes(network, affected, |route| !route.slot.is_ipv6() || drop_hops(route, link.id));
    }
    if truncated {
        // These may have been in the part that is missing.
        let (altnames, permanent_mac) = (known.altnames, known.permanent_mac);
        let settings =
            if link.settings.is_empty() { known.settings } else { link.settings.clone() };
        network.links.insert(link.id, Link { altnames, permanent_mac, settings, ..link.clone() });
    }
    if known.up != link.up {
        let outlives_down = |route: &Route| route.kind == RouteKind::Local && !route.slot.is_ipv6();
        edit_routes(network, affected, |route| {
            outlives_down(route) || set_dead(route, link.id, !link.up)
        });
    }
    if !keeps_nexthops(link) {
        delete_nexthops(network, affected);
    }
    if known.up == link.up && known.name == link.name && !drops_ipv6 {
        Origin::Carrier
    } else {
        Origin::Inferred
    }
}

fn delete_link(network: &mut Network, link: LinkId, affected: &Affected) {
    delete_nexthops(network, affected);
    edit_routes(network, affected, |route| drop_hops(route, link));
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

fn delete_address(network: &mut Network, address: &Address, affected: &Affected, index: &Index) {
    network.addresses.remove(&address.id);
    let ip = address.ip();
    // One link's link-local address says nothing about another's.
    let still_held = address.is_link_local() || index.holders_of.get(ip).next().is_some();
    let was_last_ipv4 = is_only_ipv4(network, address);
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

fn delete_nexthops(network: &mut Network, affected: &Affected) {
    let mut gone = affected.nexthops.clone();
    for id in &affected.groups {
        if let Some(Nexthop::Group(members)) = network.nexthops.get_mut(id) {
            members.retain(|(member, _)| !affected.nexthops.contains(member));
            if members.is_empty() {
                gone.insert(*id);
            }
        }
    }
    for id in &gone {
        network.nexthops.remove(id);
    }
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
