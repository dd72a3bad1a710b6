//! Decides which facts belong to the node itself, and which to its workloads.

use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::guest_bridge::guest_bridges;
use super::key::{Key, NamedHop, Property, RouteKey};
use super::scope::{Scope, any_contains};
use crate::model::network::name::Name;
use crate::model::network::route::{MAIN_TABLE, Route};
use crate::model::network::rule::{Rule, RuleAction, is_single};
use crate::model::network::section::{ROUTES, SETTINGS};
use crate::model::network::{Address, AddressState, Link, Network};
use crate::model::owners;
use crate::model::owners::table::LinkRole;
use crate::model::pair::Pair;
use crate::model::paths::path::RouteRole;

/// The part of one or more networks that the fingerprint covers.
///
/// Two networks are compared under the merged coverage of both. That way, an uplink veth that loses
/// its address is not also reported as removed.
#[derive(Clone, Debug, Default)]
pub struct Coverage {
    /// The names of the covered links.
    devices: HashSet<Name>,
    /// Bridges with no uplink port, whose carrier and MTU follow their containers.
    portless: HashSet<Name>,
    /// The node's own addresses, which are those on covered links.
    own_addresses: HashSet<IpAddr>,
    own_subnets: HashSet<(Name, IpNet)>,
    /// Bridges that serve one guest. They stay uncovered even while their ports are being removed.
    guest_bridges: HashSet<Name>,
    /// Covered links that look like a workload's.
    plumbing: HashSet<Name>,
    /// Links that look like a workload's, but carry the node's own traffic.
    uplinks: HashSet<Name>,
    tunnels: HashSet<Name>,
    overlays: HashSet<Name>,
    /// One node's subnet from each of a cluster's ranges for pods.
    node_subnets: HashSet<IpNet>,
    /// The gateways of default routes. They are routers, and not nodes of that cluster.
    routers: HashSet<IpAddr>,
    watched_tables: Vec<u32>,
}

/// What two coverages treat differently.
#[derive(Default)]
pub struct Shift {
    pub links: HashSet<Name>,
    /// The addresses and subnets that are the node's own in only one of them.
    pub addresses: HashSet<IpAddr>,
    pub subnets: BTreeSet<IpNet>,
    /// Whether any route may have another role.
    pub has_new_roles: bool,
}

impl Coverage {
    pub fn shift(Pair { old, new }: Pair<&Self>) -> Shift {
        let mut links: HashSet<Name> = HashSet::new();
        for (old, new) in old.link_sets().into_iter().zip(new.link_sets()) {
            links.extend(old.symmetric_difference(new).cloned());
        }
        let subnets = old.own_subnets.symmetric_difference(&new.own_subnets);
        Shift {
            links,
            addresses: old
                .own_addresses
                .symmetric_difference(&new.own_addresses)
                .copied()
                .collect(),
            subnets: subnets.map(|(_, subnet)| *subnet).collect(),
            has_new_roles: (&old.node_subnets, &old.watched_tables)
                != (&new.node_subnets, &new.watched_tables)
                || (old.routers != new.routers && !new.node_subnets.is_empty()),
        }
    }

    fn link_sets(&self) -> [&HashSet<Name>; 6] {
        [
            &self.devices,
            &self.portless,
            &self.plumbing,
            &self.uplinks,
            &self.tunnels,
            &self.overlays,
        ]
    }

    pub fn new(network: &Network, scope: &Scope) -> Self {
        let learnt = scope.learnt.node_subnets.keys().copied();
        let default_hops = network.default_routes().flat_map(|route| network.hops_of(route));
        let mut coverage = Self {
            guest_bridges: guest_bridges(network),
            node_subnets: learnt.chain(owners::node_subnets(network)).collect(),
            routers: default_hops.filter_map(|hop| hop.gateway).collect(),
            watched_tables: scope.watched_tables.clone(),
            ..Self::default()
        };
        for link in network.links.values() {
            coverage.admit_link(link, scope);
        }
        for route in network.default_routes() {
            coverage.admit_route(network, route, scope);
        }
        for link in network.links.values() {
            // An address can admit its link, so the link's other addresses come after that.
            let addresses =
                network.addresses_on(link.id).filter(|address| is_the_nodes(address, scope));
            if coverage.may_be_uplink(link)
                && addresses.clone().any(|address| shows_uplink(address, link))
            {
                coverage.admit_uplink(link, scope);
            }
            if coverage.has_device(&link.name) {
                addresses.for_each(|address| coverage.add_own_address(address, link));
            }
        }
        let masters_with_uplink: HashSet<_> = network
            .links
            .values()
            .filter(|port| {
                port.master.is_some()
                    && (!port.kind.is_plumbing() || coverage.has_device(&port.name))
            })
            .filter_map(|port| port.master)
            .collect();
        let portless = network
            .links
            .values()
            .filter(|link| link.is_bridge() && !masters_with_uplink.contains(&link.id));
        coverage.portless = portless.map(|link| link.name.clone()).collect();
        coverage
    }

    /// Covers whatever either network covers.
    pub fn for_both(networks: Pair<&Network>, scope: &Scope) -> Self {
        Self::new(networks.old, scope).merged_with(&Self::new(networks.new, scope))
    }

    pub fn merged_with(mut self, other: &Self) -> Self {
        self.merge(other);
        self
    }

    /// Adds the links that `other` covers, but not its addresses, subnets or portless bridges.
    pub fn merge_devices(&mut self, other: &Self) {
        for (names, other_names) in [
            (&mut self.devices, &other.devices),
            (&mut self.plumbing, &other.plumbing),
            (&mut self.uplinks, &other.uplinks),
            (&mut self.tunnels, &other.tunnels),
            (&mut self.overlays, &other.overlays),
        ] {
            names.extend(other_names.iter().cloned());
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.merge_devices(other);
        self.portless.extend(other.portless.iter().cloned());
        self.own_addresses.extend(&other.own_addresses);
        self.node_subnets.extend(&other.node_subnets);
        self.routers.extend(&other.routers);
        self.own_subnets.extend(other.own_subnets.iter().cloned());
    }

    /// Covers the link, unless it is ignored, or is a workload's link that the config does not
    /// name. Returns whether the link is newly covered.
    pub fn admit_link(&mut self, link: &Link, scope: &Scope) -> bool {
        (!self.is_plumbing(link) || scope.names_link(link)) && self.admit(link, scope)
    }

    /// Whether the link looks as if it exists only for workloads.
    fn is_plumbing(&self, link: &Link) -> bool {
        self.may_be_uplink(link) || owners::serves_workloads(link)
    }

    /// Whether the link looks like a workload's, but becomes the node's uplink if it has a subnet
    /// or a default route. A node that is itself a container has a veth as its uplink, for example.
    fn may_be_uplink(&self, link: &Link) -> bool {
        link.kind.is_plumbing() || self.guest_bridges.contains(&link.name)
    }

    /// Stops covering a bridge that has turned out to serve one guest.
    pub fn exclude_guest_bridge(&mut self, name: &Name) {
        self.devices.remove(name);
        self.guest_bridges.insert(name.clone());
    }

    /// Records the address as the node's own if its link is covered. The address can also show that
    /// its link is an uplink, which is then covered.
    pub fn admit_address(&mut self, network: &Network, address: &Address, scope: &Scope) {
        let Some(link) = network.links.get(&address.id.link) else {
            return;
        };
        if !is_the_nodes(address, scope) {
            return;
        }
        if self.may_be_uplink(link) && shows_uplink(address, link) {
            self.admit_uplink(link, scope);
        }
        if self.has_device(&link.name) {
            self.add_own_address(address, link);
        }
    }

    fn add_own_address(&mut self, address: &Address, link: &Link) {
        self.own_addresses.insert(address.ip());
        self.own_subnets.extend(address.subnet().map(|subnet| (link.name.clone(), subnet)));
    }

    /// Covers the uplinks that a default route leads through.
    pub fn admit_route(&mut self, network: &Network, route: &Route, scope: &Scope) {
        if route.slot.is_default() && scope.covers_route(&route.slot, route.kind) {
            for hop in network.hops_of(route) {
                if let Some(link) =
                    network.links.get(&hop.link).filter(|link| self.may_be_uplink(link))
                {
                    self.admit_uplink(link, scope);
                }
            }
        }
    }

    fn admit_uplink(&mut self, link: &Link, scope: &Scope) {
        self.admit(link, scope);
        self.uplinks.insert(link.name.clone());
    }

    fn admit(&mut self, link: &Link, scope: &Scope) -> bool {
        if self.has_device(&link.name) || scope.ignores_link(link) {
            return false;
        }
        for (belongs, names) in [
            (self.is_plumbing(link), &mut self.plumbing),
            (link.kind.is_tunnel(), &mut self.tunnels),
            (link.kind.is_overlay(), &mut self.overlays),
        ] {
            names.extend(belongs.then(|| link.name.clone()));
        }
        self.devices.insert(link.name.clone())
    }

    /// Stops covering these links, and takes their addresses for a workload's.
    pub fn exclude_links(&mut self, names: &HashSet<&Name>, network: &Network) {
        if names.is_empty() {
            return;
        }
        self.devices.retain(|name| !names.contains(name));
        self.own_subnets.retain(|(name, _)| !names.contains(name));
        // A server repeats one of its own addresses on the link to each client.
        let (left_out, kept): (Vec<&Address>, Vec<&Address>) = (network.addresses.values())
            .partition(|address| {
                network.name_of(address.id.link).is_some_and(|name| names.contains(name))
            });
        let kept: HashSet<IpAddr> = kept.into_iter().map(Address::ip).collect();
        for ip in left_out.into_iter().map(Address::ip).filter(|ip| !kept.contains(ip)) {
            self.own_addresses.remove(&ip);
        }
    }

    pub fn has_device(&self, name: &Name) -> bool {
        self.devices.contains(name)
    }

    pub fn is_overlay(&self, name: &Name) -> bool {
        self.overlays.contains(name)
    }

    /// Whether any of a route's devices is covered. A route with no device, such as a blackhole,
    /// counts as covered.
    pub(super) fn has_any_device<'a>(
        &self,
        mut names: impl ExactSizeIterator<Item = &'a Name>,
    ) -> bool {
        names.len() == 0 || names.any(|name| self.has_device(name))
    }

    /// Whether the link is unusable without carrier. An empty `docker0` has no carrier, and its
    /// addresses work all the same.
    pub fn needs_carrier(&self, link: &Link) -> bool {
        !self.portless.contains(&link.name)
    }

    /// Whether the link is a bridge that only workloads are behind. If the node's uplink is a veth, only
    /// a default route shows that its bridge is not.
    pub fn is_workloads_bridge(&self, link: &Link, network: &Network) -> bool {
        !self.needs_carrier(link) && network.default_hops_on(link.id).is_empty()
    }

    /// The link, and the node's own links that carry its traffic.
    pub fn links_under<'a>(&self, link: &'a Link, network: &'a Network) -> Vec<&'a Link> {
        network.links_under(link, |port| !port.kind.is_plumbing() || self.has_device(&port.name))
    }

    pub fn is_usable(&self, link: &Link) -> bool {
        link.up && (link.carrier || !self.needs_carrier(link))
    }

    /// Whether the fact with this key is covered.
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
            Key::Route(route) => self.includes_route(route, scope),
            Key::Rule(rule) => self.includes_rule(rule, scope),
            Key::Path(_) => true,
            Key::RouteOptions(route) => {
                !scope.ignores_section(ROUTES) && self.includes_route(route, scope)
            }
            Key::SubnetRoute(name, subnet) => {
                // The route to a watched subnet is covered as an ordinary `Key::Route` instead.
                !scope.ignores_section(ROUTES)
                    && self.own_subnets.contains(&(name.clone(), *subnet))
                    && self.has_device(name)
                    && !any_contains(&scope.watched_routes, subnet)
                    && !any_contains(&scope.ignored_routes, subnet)
            }
            Key::Setting(name, _) => !scope.ignores_section(SETTINGS) && self.has_device(name),
            Key::Section(fact) => {
                !fact.description().is_ignored(&fact.name, scope)
                    && fact.link.iter().all(|name| self.has_device(name))
            }
        }
    }

    /// Whether the route is covered. A key has no protocol, so for a route outside the `v1:`
    /// fingerprint the caller must also check that the route is static.
    pub fn includes_route(&self, route: &RouteKey, scope: &Scope) -> bool {
        if scope.always_keeps_route(&route.slot, route.kind) {
            return scope.covers_route(&route.slot, route.kind)
                && self.has_any_device(route.devices.iter());
        }
        // For the route to one of the node's subnets, it only matters whether there is one, whoever
        // added it. `Key::SubnetRoute` covers that.
        let is_subnet_route = route.slot.table == MAIN_TABLE && self.leads_to_own_subnet(route);
        !scope.ignores_section(ROUTES)
            && !scope.ignores_route(&route.slot)
            && !is_subnet_route
            && self.role_of(route) == RouteRole::Own
    }

    pub fn leads_to_own_subnet(&self, route: &RouteKey) -> bool {
        route
            .direct_link()
            .is_some_and(|link| self.own_subnets.contains(&(link.clone(), route.slot.destination)))
    }

    /// Tells from a route's links whether it serves the node, its workloads or its cluster peers.
    pub fn role_of(&self, route: &RouteKey) -> RouteRole {
        let (slot, is_host) = (&route.slot, is_single(&route.slot.destination));
        let is_watched = self.watched_tables.contains(&slot.table);
        let is_other_nodes = |gateway: &IpAddr| {
            let mut ranges = self.node_subnets.iter();
            ranges.any(|known| owners::is_beside(slot.destination, *known, owners::RANGE_BITS))
                && !self.routers.contains(gateway)
                && !is_watched
        };
        // A subnet behind a mesh counts as a workload's, and not as a peer's, because it must be
        // reported if it takes a part of the node's own networks.
        let is_offered = |device: &Name| {
            slot.table != MAIN_TABLE
                && !(slot.is_default() || is_watched)
                && owners::has_role(device, LinkRole::Mesh)
        };
        let role = |NamedHop { device, gateway, .. }: &NamedHop| {
            let is_own = self.has_device(device)
                && (!self.plumbing.contains(device) || self.uplinks.contains(device))
                && !is_offered(device);
            let to_peer = self.overlays.contains(device)
                || owners::leads_to_peers(device)
                || gateway.as_ref().is_some_and(is_other_nodes)
                || (is_host && !is_watched && owners::is_clients_table(slot.table))
                || (is_host && (!is_own || self.tunnels.contains(device)))
                || (is_host && gateway.is_none() && self.portless.contains(device));
            match (to_peer && !route.slot.is_default(), is_own) {
                (true, _) => RouteRole::Peer,
                (false, true) => RouteRole::Own,
                (false, false) => RouteRole::Workload,
            }
        };
        let roles = route.hops.iter().map(role);
        roles.min().filter(|_| !self.leads_to_own_subnet(route)).unwrap_or(RouteRole::Own)
    }

    /// A rule for single addresses that are not the node's own is taken to be a pod's.
    pub fn is_for_a_pod(&self, rule: &Rule) -> bool {
        rule.single_addresses().next().is_some()
            && !rule.single_addresses().any(|ip| self.own_addresses.contains(&ip))
    }

    /// Whether the rule is covered.
    pub fn includes_rule(&self, rule: &Rule, scope: &Scope) -> bool {
        let ignored_table = matches!(
            rule.action,
            RuleAction::Lookup(table) if scope.ignored_tables.contains(&table)
        );
        !self.is_for_a_pod(rule)
            && !ignored_table
            && !rule.devices().any(|device| scope.ignores_name(device))
    }

    /// The covered links of a network.
    pub fn links<'a>(&'a self, network: &'a Network) -> impl Iterator<Item = &'a Link> {
        // Stop at the last covered link: the node's own usually come before thousands of veths.
        network.links.values().filter(|link| self.has_device(&link.name)).take(self.devices.len())
    }

    /// The covered addresses of a network, including those that are not ready.
    pub fn addresses<'a>(
        &'a self,
        network: &'a Network,
        scope: &'a Scope,
    ) -> impl Iterator<Item = &'a Address> {
        let all = self.links(network).flat_map(|link| network.addresses_on(link.id));
        all.filter(|address| is_the_nodes(address, scope))
    }
}

/// Whether an address counts, provided that its link is covered.
pub(super) fn is_the_nodes(address: &Address, scope: &Scope) -> bool {
    address.is_lasting() && !scope.ignores_address(address.ip())
}

/// Whether the address makes an uplink of a link that looks like a workload's.
fn shows_uplink(address: &Address, link: &Link) -> bool {
    link.is_bridge() || (!is_single(&address.id.cidr) && address.state == AddressState::Ready)
}
