//! Works out which paths a set of changes can have moved.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::path::{Destination, Path, PathKey, Purpose};
use crate::model::baseline::dependency::SharedSubnets;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Value;
use crate::model::network::name::Name;
use crate::model::network::prefixes::Prefixes;
use crate::model::network::route::{MAIN_TABLE, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{MIN_IPV6_MTU, Network};
use crate::model::pair::Pair;
use crate::model::paths::moves::{Move, Outcome, moves};

/// What some changes touched, in a form that a path can be tested against.
#[derive(Default)]
pub struct AffectedPaths {
    prefixes: Prefixes,
    /// The destinations of the changed default routes and halves of default routes.
    defaults: Vec<IpNet>,
    rules: Vec<Rule>,
    links: HashSet<Name>,
    sources: HashSet<IpAddr>,
    /// The slots of the routes that moved paths take after their move.
    slots: HashSet<Slot>,
    /// Whether a link or subnet is missing or changed. Routes that were never recorded may come
    /// back with it.
    lacks_routes: bool,
    /// The purposes whose destinations come from a section that has changed.
    purposes: HashSet<Purpose>,
    /// Whether a change takes IPv6 addresses or advertised routes away, as too small an MTU does.
    blocks_ipv6: bool,
}

impl AffectedPaths {
    pub fn by_change(change: Change, shared: &SharedSubnets) -> Self {
        let mut affected = Self::default();
        affected.add_cause(change, shared);
        affected
    }

    pub fn by_changes(changes: &[Change], networks: Pair<&Network>) -> Self {
        let (mut affected, shared) = (Self::default(), SharedSubnets::new(networks));
        changes.iter().for_each(|change| affected.add_cause(change.clone(), &shared));
        affected
    }

    /// Whether the changes can have caused this move.
    pub fn may_explain(&self, moved: &Move) -> bool {
        [moved.old, moved.new].into_iter().any(|path| self.includes(moved.key, path))
            || (self.blocks_ipv6 && moved.new.probe.is_ipv6())
    }

    fn add_cause(&mut self, change: Change, shared: &SharedSubnets) {
        self.blocks_ipv6 |= match (&change.key, &change.values.new) {
            (Key::Section(fact), Some(value)) => {
                fact.description().blocks_ipv6(&fact.name, value.as_text())
            }
            (_, Some(Value::Mtu(mtu))) => *mtu < MIN_IPV6_MTU,
            _ => false,
        };
        self.add(change, shared);
    }

    /// Returns the paths that the drift can have moved. That includes any path that shares its
    /// route with a moved path, whatever caused that move.
    pub fn by_drift_and_moves(drift: Vec<Change>, networks: Pair<&Network>, scope: &Scope) -> Self {
        let (mut affected, shared) = (Self::default(), SharedSubnets::new(networks));
        for change in drift {
            // Once a table's default route is gone, no path shows that the table was asked first.
            // So everything that the table's rules match is affected.
            if let (Key::Route(route), Action::Removed) = (&change.key, change.action)
                && route.slot.is_default()
                && route.slot.table != MAIN_TABLE
            {
                let asks = |rule: &&Rule| {
                    rule.action == RuleAction::Lookup(route.slot.table)
                        && rule.ipv6 == route.slot.is_ipv6()
                };
                affected.rules.extend(networks.new.rules.iter().filter(asks).cloned());
            }
            affected.add(change, &shared);
        }
        let moved = moves(networks, scope).into_iter().filter(|moved| {
            moved.outcome != Outcome::Regained
                && (!moved.is_new_part || moved.new.purpose == Purpose::Part)
        });
        for moved in moved {
            affected.slots.extend(moved.new.route.as_ref().map(|route| route.slot));
            if moved.new.route.is_none()
                && !matches!(moved.key.destination, Destination::Internet(_))
            {
                affected.prefixes.insert(moved.key.destination.prefix());
            }
        }
        affected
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
                // When the address comes back, the kernel may pick another source on this link.
                self.links.extend((change.action == Action::Removed).then_some(device));
            }
            Key::Link(name)
            | Key::Property(name, Property::State | Property::Carrier | Property::Master) => {
                self.lacks_routes |= change.action != Action::Added;
                self.links.insert(name);
            }
            Key::Section(fact) => self.purposes.extend(fact.description().destination_purpose()),
            _ => {}
        }
    }

    /// Whether the changes can affect this path.
    pub fn includes(&self, key: PathKey, path: &Path) -> bool {
        let (prefix, probe) = (key.destination.prefix(), IpNet::from(path.probe));
        let is_internet = matches!(key.destination, Destination::Internet(_));
        let target = if is_internet { probe } else { prefix };
        let is_by_default = path.route.as_ref().is_none_or(|route| route.slot.is_default());
        // A changed default route affects only the traffic that no more specific route takes.
        let by_default = self.defaults.iter().any(|half| half.contains(&probe)) && is_by_default;
        let by_rule = |rule: &Rule| {
            rule.may_match(target, key.from)
                && (rule.inverted || path.service.is_none_or(|tried| tried.matches_options(rule)))
        };
        let by_route = path.route.as_ref().is_some_and(|route| {
            let mut gateways = route.hops.iter().filter_map(|hop| hop.gateway);
            route.devices().any(|device| self.links.contains(device))
                || route.source.is_some_and(|source| self.sources.contains(&source))
                || gateways.any(|gateway| self.prefixes.around(gateway.into()).next().is_some())
                || self.slots.contains(&route.slot)
        });
        self.prefixes.overlaps(target)
            || by_default
            || by_route
            || self.rules.iter().any(by_rule)
            || key.from.is_some_and(|from| self.sources.contains(&from))
            || (self.lacks_routes && is_by_default && !is_internet)
            || self.purposes.contains(&path.purpose)
    }
}
