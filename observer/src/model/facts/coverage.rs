//! Which facts belong to the node itself, and which to its workloads.

use std::collections::HashSet;
use std::net::IpAddr;

use super::extract;
use super::key::{Facts, Key, Property};
use super::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::route::Route;
use crate::model::network::rule::{Rule, RuleAction, is_single};
use crate::model::network::section::Section;
use crate::model::network::{Address, AddressState, Link, Network};

/// Devices that hold one address for every service in a cluster.
const BULK_DEVICES: [&str; 2] = ["kube-ipvs0", "kube-dummy-if"];

/// The part of one or more networks that the fingerprint covers.
///
/// It only grows. Comparing two networks under the coverage of both means that an uplink veth
/// that loses its address is not also reported as removed.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    devices: HashSet<Name>,
    /// Bridges with no uplink port, whose carrier and MTU follow their containers.
    portless: HashSet<Name>,
    own_addresses: HashSet<IpAddr>,
}

impl Coverage {
    pub fn of(network: &Network, scope: &Scope) -> Self {
        let mut coverage = Self::default();
        for link in network.links.values() {
            coverage.admit_link(link, scope);
        }
        for route in network.all_routes() {
            coverage.admit_route(network, route, scope);
        }
        // A second pass, since one address can admit the link that others are on.
        for _ in 0..2 {
            for address in network.addresses.values().filter(|address| address.is_lasting()) {
                coverage.admit_address(network, address, scope);
            }
        }
        let uplinked: HashSet<_> = network
            .links
            .values()
            .filter(|port| {
                port.master.is_some()
                    && (!port.has_plumbing_kind() || coverage.has_device(&port.name))
            })
            .filter_map(|port| port.master)
            .collect();
        let portless =
            network.links.values().filter(|link| link.is_bridge() && !uplinked.contains(&link.id));
        coverage.portless = portless.map(|link| link.name.clone()).collect();
        coverage
    }

    pub(crate) fn of_both(networks: [&Network; 2], scope: &Scope) -> Self {
        let mut coverage = Self::of(networks[0], scope);
        coverage.merge(&Self::of(networks[1], scope));
        coverage
    }

    pub fn merge_devices(&mut self, other: &Self) {
        self.devices.extend(other.devices.iter().cloned());
    }

    pub fn merge(&mut self, other: &Self) {
        self.merge_devices(other);
        self.portless.extend(other.portless.iter().cloned());
        self.own_addresses.extend(&other.own_addresses);
    }

    /// Returns whether the link is newly covered.
    pub fn admit_link(&mut self, link: &Link, scope: &Scope) -> bool {
        let wanted =
            (!link.has_plumbing_kind() && !is_workload_device(link)) || scope.names_link(link);
        wanted && self.admit(link, scope)
    }

    pub fn admit_address(&mut self, network: &Network, address: &Address, scope: &Scope) {
        let Some(link) = network.links.get(&address.id.link) else {
            return;
        };
        if !address.is_lasting() || scope.ignores_address(address.ip()) {
            return;
        }
        if link.has_plumbing_kind()
            && !is_single(&address.id.cidr)
            && address.state == AddressState::Ready
        {
            self.admit(link, scope);
        }
        if self.has_device(&link.name) {
            self.own_addresses.insert(address.ip());
        }
    }

    pub fn admit_route(&mut self, network: &Network, route: &Route, scope: &Scope) {
        if route.slot.is_default() && scope.covers_route(&route.slot, route.kind) {
            for hop in network.hops_of(route) {
                if let Some(link) =
                    network.links.get(&hop.link).filter(|link| link.has_plumbing_kind())
                {
                    self.admit(link, scope);
                }
            }
        }
    }

    fn admit(&mut self, link: &Link, scope: &Scope) -> bool {
        !self.has_device(&link.name)
            && !scope.ignores_link(link)
            && self.devices.insert(link.name.clone())
    }

    pub fn exclude_device(&mut self, name: &Name) {
        self.devices.remove(name);
    }

    pub fn has_device(&self, name: &Name) -> bool {
        self.devices.contains(name)
    }

    /// An empty `docker0` has no carrier, and its addresses work all the same.
    pub fn needs_carrier(&self, link: &Link) -> bool {
        !self.portless.contains(&link.name)
    }

    pub fn is_usable(&self, link: &Link) -> bool {
        link.up && (link.carrier || !self.needs_carrier(link))
    }

    pub fn includes(&self, key: &Key, scope: &Scope) -> bool {
        match key {
            Key::Property(name, Property::Carrier | Property::Mtu)
                if self.portless.contains(name) =>
            {
                false
            }
            Key::Link(name) | Key::Property(name, _) => self.has_device(name),
            Key::Address(name, cidr, _) => {
                self.has_device(name) && !scope.ignores_address(cidr.addr())
            }
            Key::Route(route) => {
                scope.covers_route(&route.slot, route.kind)
                    && (route.devices.is_empty()
                        || route.devices.iter().any(|device| self.has_device(device)))
            }
            Key::Rule(rule) => self.includes_rule(rule, scope),
            Key::Bridge | Key::CniPlugin(_) | Key::Section(..) => true,
        }
    }

    fn includes_rule(&self, rule: &Rule, scope: &Scope) -> bool {
        let per_pod = rule.single_addresses().next().is_some()
            && !rule.single_addresses().any(|ip| self.own_addresses.contains(&ip));
        let ignored_table = matches!(
            rule.action,
            RuleAction::Lookup(table) if scope.ignored_tables.contains(&table)
        );
        !per_pod && !ignored_table && !rule.devices().any(|device| scope.ignores_name(device))
    }

    pub fn links<'a>(&'a self, network: &'a Network) -> impl Iterator<Item = &'a Link> {
        network.links.values().filter(|link| self.has_device(&link.name))
    }

    pub fn facts(&self, network: &Network, scope: &Scope) -> Facts {
        let of_links = self.links(network).flat_map(|link| {
            let addresses = network
                .addresses_on(link.id)
                .filter_map(|address| extract::of_address(network, address));
            extract::of_link(network, link).into_iter().chain(addresses)
        });
        of_links
            .chain(network.all_routes().filter_map(|route| extract::of_route(network, route)))
            .chain(network.rules.iter().map(extract::of_rule))
            .chain(extract::of_sections(network))
            .filter(|(key, _)| self.includes(key, scope))
            .collect()
    }

    /// The facts of two networks, to be compared.
    pub(crate) fn comparable_facts(&self, [old, new]: [&Network; 2], scope: &Scope) -> [Facts; 2] {
        [self.facts_beside(old, new, scope), self.facts_beside(new, old, scope)]
    }

    /// Without the facts from places where `other` did not look.
    pub(crate) fn facts_beside(&self, network: &Network, other: &Network, scope: &Scope) -> Facts {
        let (mut facts, unread) = (self.facts(network, scope), Section::default());
        for (title, section) in network.sections.iter().filter(|_| !other.sections.is_empty()) {
            let counterpart = other.sections.get(title).unwrap_or(&unread);
            for name in section.facts.keys().filter(|name| !section.can_compare(counterpart, name))
            {
                facts.remove(&Key::in_section(title, name));
            }
        }
        facts
    }
}

fn is_workload_device(link: &Link) -> bool {
    let is_project_id =
        |id: &str| id.len() == 12 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    is_bulk_device(link)
        || (link.is_bridge() && link.name.strip_prefix("br-").is_some_and(is_project_id))
}

pub fn is_bulk_device(link: &Link) -> bool {
    BULK_DEVICES.contains(&link.name.as_str())
}
