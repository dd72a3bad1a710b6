//! Applies a message to a network, with the side effects that the kernel does not announce.
//!
//! The result says who did what, and whether a read is worthwhile. It is never published: where
//! it is wrong, the next read disagrees and nobody is named.

use std::collections::{BTreeSet, HashSet};

use super::affected::{Affected, is_only_ipv4};
use super::index::{Edit, Index};
use super::loss::{Loss, keeps_nexthops, loses_ipv6, set_dead};
use crate::model::event::{Item, Message, Verb};
use crate::model::facts::key::{Key, Property, RouteKey};
use crate::model::facts::value::{Facts, Value};
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Nexthop, Route, Slot};
use crate::model::network::{Address, Link, LinkId, Network};

/// A change that one message made to one fact.
#[derive(Debug, PartialEq)]
pub struct FactChange {
    pub key: Key,
    pub old: Option<Value>,
    pub new: Option<Value>,
    pub origin: Origin,
}

/// How a message tells of a change, which decides whether its sender is named for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The message states the change.
    Stated,
    /// The change is a side effect of what the message states.
    Inferred,
    /// Carrier changed, or its loss had this effect. The sender is whichever task next looked at
    /// the link.
    Carrier,
    /// A setting changed while its link was down. The kernel sends no message for that, so the
    /// change shows in any later message.
    Unannounced,
}

/// What applying one message did.
pub struct Applied {
    pub changes: Vec<FactChange>,
    /// The slots in which routes may have changed.
    pub slots: BTreeSet<Slot>,
    /// The routes in those slots that the kernel made, which a route's key does not tell.
    pub kernel_routes: HashSet<RouteKey>,
    /// The number of other objects that the message touched, as a measure of its cost.
    pub touched: usize,
}

/// Applies the message, and keeps `index` in step.
pub fn apply(
    message: &Message,
    affected: Affected,
    network: &mut Network,
    index: &mut Index,
) -> Applied {
    let (old, touched) = (affected.facts(network), affected.count_others(network));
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

/// Edits the network, and returns the origin of any change to a route. The affected objects have
/// been taken out of `index` meanwhile.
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
        Item::Nexthop(id, nexthop, _) => drop(network.nexthops.insert(*id, nexthop.clone())),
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

fn lose(network: &mut Network, affected: &Affected, loss: Loss) {
    edit_routes(network, affected, |route| loss.apply(route));
}

/// Brings the dead hops through a link back to life, as the link comes up or gets IPv4 again.
fn revive_hops(network: &mut Network, affected: &Affected, link: LinkId) {
    edit_routes(network, affected, |route| {
        set_dead(route, link, false);
        true
    });
}

/// Returns the origin of any change to a route.
fn update_link(network: &mut Network, link: &Link, truncated: bool, affected: &Affected) -> Origin {
    let Some(known) = network.links.insert(link.id, link.clone()) else {
        return Origin::Inferred;
    };
    let drops_ipv6 = loses_ipv6(&known, link);
    if drops_ipv6 {
        lose(network, affected, Loss::Ipv6(link.id));
    }
    if truncated {
        // These attributes may have been in the part of the message that was cut out.
        let (altnames, permanent_mac) = (known.altnames, known.permanent_mac);
        let settings =
            if link.settings.is_empty() { known.settings } else { link.settings.clone() };
        network.links.insert(link.id, Link { altnames, permanent_mac, settings, ..link.clone() });
    }
    match (known.up, link.up) {
        (true, false) => lose(network, affected, Loss::LinkState(link.id)),
        (false, true) => revive_hops(network, affected, link.id),
        _ => {}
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
    lose(network, affected, Loss::Link(link));
    for id in &affected.addresses {
        network.addresses.remove(id);
    }
    network.links.remove(&link);
}

fn update_address(network: &mut Network, address: &Address, affected: &Affected) {
    if network.addresses.insert(address.id, *address).is_none()
        && network.links.get(&address.id.link).is_some_and(|link| link.up)
    {
        revive_hops(network, affected, address.id.link);
    }
}

fn delete_address(network: &mut Network, address: &Address, affected: &Affected, index: &Index) {
    network.addresses.remove(&address.id);
    let ip = address.ip();
    // One link's link-local address says nothing about another's.
    let still_held = address.is_link_local() || index.holders_of.get(ip).next().is_some();
    let was_last_ipv4 = is_only_ipv4(network, address);
    if !still_held {
        lose(network, affected, Loss::Source(ip));
    }
    if was_last_ipv4 {
        lose(network, affected, Loss::Ipv4(address.id.link));
    }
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
    let slot = network.routes.get_or_insert_with(route.slot, || Vec::with_capacity(1));
    let same = slot.iter().position(|known| known.is_same(route));
    // IPv6 joins the gateway routes of a slot into one, and announces its hops one by one.
    let sibling = slot.iter().position(|known| is_ipv6_sibling(known) && is_ipv6_sibling(route));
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

/// Whether IPv6 would make the route one hop of a multipath route.
fn is_ipv6_sibling(route: &Route) -> bool {
    route.slot.is_ipv6()
        && !route.kernel_managed
        && route.hops.first().is_some_and(|hop| hop.gateway.is_some())
}
