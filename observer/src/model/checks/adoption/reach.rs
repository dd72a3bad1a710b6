//! Which paths some changes can affect.

use std::collections::HashSet;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::checks::dependency::SharedSubnets;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::{Key, Property};
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::path::{Destination, Path, PathKey, Purpose};
use crate::model::network::prefixes::Prefixes;
use crate::model::network::route::{MAIN_TABLE, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::section::DNS;
use crate::model::network::{LEAST_IPV6_MTU, Network};
use crate::model::paths::moves::{Move, Outcome, moves};

#[derive(Default)]
pub(crate) struct Reach {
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
    holds_ipv6_back: bool,
}

impl Reach {
    pub(crate) fn of_change(change: Change, shared: &SharedSubnets) -> Self {
        let mut reach = Self::default();
        reach.add_cause(change, shared);
        reach
    }

    pub(crate) fn of_changes(changes: &[Change], networks: [&Network; 2]) -> Self {
        let (mut reach, shared) = (Self::default(), SharedSubnets::of(networks));
        changes.iter().for_each(|change| reach.add_cause(change.clone(), &shared));
        reach
    }

    /// Whether the changes can have moved it.
    pub(crate) fn may_explain(&self, moved: &Move) -> bool {
        [moved.old, moved.new].into_iter().any(|path| self.includes(moved.key, path))
            || (self.holds_ipv6_back && moved.new.probe.is_ipv6())
    }

    fn add_cause(&mut self, change: Change, shared: &SharedSubnets) {
        self.holds_ipv6_back |= match (&change.key, change.values.new.as_deref()) {
            (Key::Sysctl(sysctl), Some(value)) => sysctl.holds_ipv6_back(value),
            (Key::Property(_, Property::Mtu), Some(mtu)) => {
                mtu.parse().is_ok_and(|mtu: u32| mtu < LEAST_IPV6_MTU)
            }
            _ => false,
        };
        self.add(change, shared);
    }

    /// With all that the moved paths take, whatever moved them.
    pub(super) fn of(drift: Vec<Change>, networks: [&Network; 2], scope: &Scope) -> Self {
        let (mut reach, shared) = (Self::default(), SharedSubnets::of(networks));
        for change in drift {
            // With it gone, nothing in a path shows that its table was asked first.
            if let (Key::Route(route), Action::Removed) = (&change.key, change.action)
                && route.slot.is_default()
                && route.slot.table != MAIN_TABLE
            {
                let asks = |rule: &&Rule| {
                    rule.action == RuleAction::Lookup(route.slot.table)
                        && rule.ipv6 == route.slot.is_ipv6()
                };
                reach.rules.extend(networks[1].rules.iter().filter(asks).cloned());
            }
            reach.add(change, &shared);
        }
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

    pub(crate) fn includes(&self, key: PathKey, path: &Path) -> bool {
        let (prefix, probe) = (key.destination.prefix(), IpNet::from(path.probe));
        let is_internet = matches!(key.destination, Destination::Internet(_));
        let target = if is_internet { probe } else { prefix };
        let is_by_default = path.way.as_ref().is_none_or(|way| way.slot.is_default());
        // A default route takes what a specific one does not.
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
