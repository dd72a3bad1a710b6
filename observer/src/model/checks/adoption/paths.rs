//! Adopts a path the first time that it is answered, unless open drift can have moved it.

use std::borrow::Cow;
use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::checks::dependency::SharedSubnets;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::limits::Limit;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::path::{Destination, Path, PathKey, Purpose};
use crate::model::network::prefixes::Prefixes;
use crate::model::network::route::Slot;
use crate::model::network::rule::Rule;
use crate::model::network::section::DNS;
use crate::model::paths::moves::{Outcome, moves, wholes};

pub(crate) fn adopt(
    accepted: &mut Cow<Network>,
    present: &Network,
    scope: &Scope,
    drift: impl FnOnce(&Network) -> Vec<Change>,
) {
    let known = &accepted.paths.answers;
    let is_new = |key: &PathKey, path: &Path| {
        known.get(key).is_none_or(|own| !own.is_reachable() && path.is_reachable())
    };
    let mut new: Vec<(&PathKey, &Path)> =
        present.paths.answers.iter().filter(|(key, path)| is_new(key, path)).collect();
    // Destinations that have gone stay, in case they come back.
    if new.is_empty() || known.len() >= 2 * Limit::Paths.most() {
        return;
    }
    // A new part is held against its whole for as long as it is there.
    let wholes = wholes([accepted, present]);
    new.retain(|(key, path)| {
        path.purpose != Purpose::Part || wholes.around(key.destination.prefix()).next().is_none()
    });
    if new.is_empty() {
        return;
    }
    let reach = Reach::of(drift(accepted), [accepted, present], scope);
    let waiting = new.iter().filter(|(key, path)| reach.includes(**key, path));
    let waiting: HashSet<Destination> = waiting.map(|(key, _)| key.destination).collect();
    // Or what waits would be held against a whole that it never belonged to.
    let parts = waiting.iter().filter(|destination| matches!(destination, Destination::Prefix(_)));
    let parts: Prefixes = parts.map(|destination| destination.prefix()).collect();
    new.retain(|(key, _)| match key.destination {
        Destination::Prefix(prefix) => parts.inside(prefix).next().is_none(),
        other => !waiting.contains(&other),
    });
    for (key, path) in new {
        accepted.to_mut().paths.answers.insert(*key, path.clone());
    }
}

/// What the open findings can affect.
#[derive(Default)]
struct Reach {
    prefixes: Prefixes,
    /// Of the default routes and their halves.
    defaults: Vec<IpNet>,
    rules: Vec<Rule>,
    links: HashSet<Name>,
    sources: HashSet<IpAddr>,
    /// The routes that moved paths now take.
    slots: HashSet<Slot>,
    /// Routes that nobody recorded may come back with a link or an address.
    lacks_routes: bool,
    name_servers: bool,
}

impl Reach {
    fn of(drift: Vec<Change>, networks: [&Network; 2], scope: &Scope) -> Self {
        let (mut reach, shared) = (Self::default(), SharedSubnets::of(networks));
        drift.into_iter().for_each(|change| reach.add(change, &shared));
        let moved = moves(networks, scope).into_iter().filter(|moved| {
            moved.outcome != Outcome::Regained
                && (!moved.is_new_part || moved.new.purpose == Purpose::Part)
        });
        for moved in moved {
            reach.slots.extend(moved.new.way.as_ref().map(|way| way.slot));
            if moved.new.way.is_none() && !matches!(moved.key.destination, Destination::Internet(_))
            {
                reach.prefixes.insert(moved.key.destination.prefix());
            }
        }
        reach
    }

    fn add(&mut self, change: Change, shared: &SharedSubnets) {
        match change.key {
            Key::Route(route) if route.slot.is_default() => {
                self.defaults.push(route.slot.destination)
            }
            Key::Route(route) => self.prefixes.insert(route.slot.destination),
            Key::SubnetRoute(_, subnet) => self.prefixes.insert(subnet),
            Key::Rule(rule) => self.rules.push(*rule),
            Key::Address(device, cidr, peer) => {
                self.sources.insert(cidr.addr());
                if let Some(subnet) = shared.own_subnet(&device, cidr, peer) {
                    self.prefixes.insert(subnet);
                    self.lacks_routes |= change.action == Action::Removed;
                }
                // The source that the kernel picks there changes when it is back.
                self.links.extend((change.action == Action::Removed).then_some(device));
            }
            Key::Link(name)
            | Key::Property(name, Property::State | Property::Carrier | Property::Master) => {
                self.lacks_routes |= change.action != Action::Added;
                self.links.insert(name);
            }
            Key::Section(section, _) => self.name_servers |= section.as_str() == DNS,
            _ => {}
        }
    }

    fn includes(&self, key: PathKey, path: &Path) -> bool {
        let (prefix, probe) = (key.destination.prefix(), IpNet::from(path.probe));
        let is_internet = matches!(key.destination, Destination::Internet(_));
        let target = if is_internet { probe } else { prefix };
        let is_by_default = path.way.as_ref().is_none_or(|way| way.slot.is_default());
        // A default route takes what a specific one does not, or any from a table that is asked first.
        let by_default = self.defaults.iter().any(|half| half.contains(&probe)) && is_by_default;
        let by_rule = |rule: &Rule| rule.may_match(target, key.from);
        let by_way = path.way.as_ref().is_some_and(|way| {
            let mut gateways = way.hops.iter().filter_map(|hop| hop.gateway);
            way.devices().any(|device| self.links.contains(device))
                || way.source.is_some_and(|source| self.sources.contains(&source))
                || gateways.any(|gateway| self.prefixes.around(gateway.into()).next().is_some())
                || self.slots.contains(&way.slot)
        });
        self.prefixes.overlaps(target)
            || by_default
            || by_way
            || self.rules.iter().any(by_rule)
            || key.from.is_some_and(|from| self.sources.contains(&from))
            || (self.lacks_routes && is_by_default && !is_internet)
            || (self.name_servers && path.purpose == Purpose::NameServer)
    }
}
