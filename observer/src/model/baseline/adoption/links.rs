//! Adopts the workload links that the config newly names.

use std::collections::HashSet;
use std::net::IpAddr;

use super::details::lasting_link;
use super::routes::{self, ids_by_name};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::extract;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::route::Route;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, AddressId, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::sections::describe;

/// Copies the newly named workload links from the present, with the addresses, routes, rules and sections' facts
/// that are covered because of them.
///
/// A link that was already covered, or was only ignored, is left as it is, since it may have
/// drifted.
pub fn adopt_newly_named(
    accepted: &mut Network,
    present: &Network,
    named_before: &[NamePattern],
    is_newly_named: impl Fn(&Link) -> bool,
) {
    let scope = Scope { watched_interfaces: named_before.to_vec(), ..Scope::default() };
    let before = Coverage::for_both(Pair::new(accepted, present), &scope);
    let links = accepted.links.values().chain(present.links.values());
    let new = links.filter(|link| is_newly_named(link) && !before.has_device(&link.name));
    let names: HashSet<Name> = new.map(|link| link.name.clone()).collect();
    if names.is_empty() {
        return;
    }
    // A rule for one address is covered only with the link that holds the address.
    let held = [&*accepted, present].map(|network| addresses_on(network, &names).map(Address::ip));
    let held: HashSet<IpAddr> = held.into_iter().flatten().collect();
    let is_new = |rule: &Rule| {
        rule.single_addresses().any(|ip| held.contains(&ip))
            && !before.includes(&extract::rule_fact(rule).0, &scope)
    };
    accepted.rules.retain(|rule| !is_new(rule));
    accepted.rules.extend(present.rules.iter().filter(|rule| is_new(rule)).cloned());

    let is_new = |network: &Network, route: &Route| {
        let key = extract::route_fact(network, route).map(|(key, _)| key);
        key.is_some_and(|key| {
            key.devices().iter().any(|device| names.contains(device))
                && !key.devices().iter().any(|device| before.has_device(device))
        })
    };
    let kept: Vec<Route> =
        accepted.all_routes().filter(|route| !is_new(accepted, route)).cloned().collect();
    accepted.routes = Default::default();
    kept.into_iter().for_each(|route| accepted.add_route(route));
    replace_links(accepted, present, &names, &before);
    routes::add(accepted, present, |route| is_new(present, route));
    for (title, section) in &mut accepted.sections {
        let is_new =
            |fact: &Name| describe(title).link_of(fact).is_some_and(|link| names.contains(&link));
        let facts = present.sections.get(title).into_iter().flat_map(|section| &section.facts);
        section.facts.retain(|name, _| !is_new(name));
        section.facts.extend(
            facts.filter(|(name, _)| is_new(name)).map(|(name, fact)| (name.clone(), fact.clone())),
        );
    }
}

/// Replaces the baseline's links of these names, and their addresses, with the present ones.
fn replace_links(
    accepted: &mut Network,
    present: &Network,
    names: &HashSet<Name>,
    before: &Coverage,
) {
    let mut ids = ids_by_name(accepted);
    let mut last_id = accepted.links.keys().next_back().copied().unwrap_or_default();
    // A new link gets a fresh id, since its ifindex may belong to another link in the baseline.
    let mut id_of = |link: &Link| {
        *ids.entry(link.name.clone()).or_insert_with(|| {
            last_id += 1;
            last_id
        })
    };
    let outdated: Vec<AddressId> =
        addresses_on(accepted, names).map(|address| address.id).collect();
    outdated.iter().for_each(|id| _ = accepted.addresses.remove(id));
    accepted.links.retain(|_, link| !names.contains(&link.name));

    for link in present.links.values().filter(|link| names.contains(&link.name)) {
        let id = id_of(link);
        let master = link.master.and_then(|id| present.links.get(&id));
        let master =
            master.and_then(|master| adopt_master(accepted, id_of(master), master, before));
        accepted.links.insert(id, Link { id, master, ..lasting_link(present, link) });
        for address in present.addresses_on(link.id).filter(|address| address.is_worth_storing()) {
            let id = AddressId { link: id, ..address.id };
            accepted.addresses.insert(id, Address { id, ..*address });
        }
    }
}

/// Adds an adopted link's master to the baseline, and returns the master's id there. Returns `None`
/// for a covered master that the baseline lacks, since that link stays drift.
fn adopt_master(
    accepted: &mut Network,
    id: LinkId,
    master: &Link,
    before: &Coverage,
) -> Option<LinkId> {
    if !before.has_device(&master.name) {
        accepted.links.get_or_insert_with(id, || Link { id, master: None, ..master.clone() });
    }
    let stored = accepted.links.get_mut(&id)?;
    // A covered port makes its bridge's carrier and MTU count for the first time.
    if !before.needs_carrier(master) {
        (stored.carrier, stored.mtu) = (master.carrier, master.mtu);
    }
    Some(id)
}

fn addresses_on<'a>(
    network: &'a Network,
    names: &'a HashSet<Name>,
) -> impl Iterator<Item = &'a Address> {
    let links = network.links.values().filter(|link| names.contains(&link.name));
    links.flat_map(|link| network.addresses_on(link.id))
}
