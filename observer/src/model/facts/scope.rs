//! The operator's rules about what matters.

use std::net::IpAddr;

use ipnet::IpNet;

use super::declarations::Declared;
use super::pattern::NamePattern;
use crate::model::network::Link;
use crate::model::network::route::{RouteKind, Slot};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub ignored_interfaces: Vec<NamePattern>,
    pub ignored_addresses: Vec<IpNet>,
    pub ignored_tables: Vec<u32>,
    pub watched_interfaces: Vec<NamePattern>,
    pub watched_routes: Vec<IpNet>,
    pub declared: Declared,
}

impl Scope {
    pub fn watches_link(&self, link: &Link) -> bool {
        self.watched_interfaces.iter().any(|pattern| pattern.matches_link(link))
    }

    /// `watch` wins, so that one link can be picked out of an ignored family.
    pub fn ignores_link(&self, link: &Link) -> bool {
        self.ignored_interfaces.iter().any(|pattern| pattern.matches_link(link))
            && !self.watches_link(link)
    }

    pub fn ignores_name(&self, name: &str) -> bool {
        let any = |patterns: &[NamePattern]| patterns.iter().any(|pattern| pattern.matches(name));
        any(&self.ignored_interfaces) && !any(&self.watched_interfaces)
    }

    pub fn names_link(&self, link: &Link) -> bool {
        self.named_links().any(|pattern| pattern.matches_link(link))
    }

    /// The patterns under `watch`, and the interfaces of declared networks.
    pub(crate) fn named_links(&self) -> impl Iterator<Item = &NamePattern> {
        let declared =
            self.declared.networks.iter().filter_map(|network| network.interface.as_ref());
        self.watched_interfaces.iter().chain(declared)
    }

    /// These rules, for only the routes that `other` watches too.
    pub(crate) fn with_routes_of_both(&self, other: &Self) -> Self {
        let inside = |own: &[IpNet], others: &[IpNet]| -> Vec<IpNet> {
            own.iter().filter(|prefix| any_contains(others, prefix)).copied().collect()
        };
        let (own, others) = (&self.watched_routes, &other.watched_routes);
        Self { watched_routes: [inside(own, others), inside(others, own)].concat(), ..self.clone() }
    }

    pub fn ignores_address(&self, address: IpAddr) -> bool {
        self.ignored_addresses.iter().any(|net| net.contains(&address))
    }

    pub fn covers_route(&self, slot: &Slot, kind: RouteKind) -> bool {
        let ignored_local =
            kind == RouteKind::Local && any_contains(&self.ignored_addresses, &slot.destination);
        route_is_wanted(slot.destination, kind, &self.watched_routes)
            && !ignored_local
            && !self.ignored_tables.contains(&slot.table)
    }
}

/// The routes worth keeping in memory. The eBPF filter makes the same choice in the kernel.
pub fn route_is_wanted(destination: IpNet, kind: RouteKind, watched: &[IpNet]) -> bool {
    // Every link has a route to fe80::/64.
    let link_local = matches!(destination.addr(), IpAddr::V6(ip) if ip.is_unicast_link_local());
    destination.prefix_len() <= 1
        || kind == RouteKind::Local
        || (!link_local && any_contains(watched, &destination))
}

pub fn any_contains(prefixes: &[IpNet], inner: &IpNet) -> bool {
    prefixes.iter().any(|prefix| prefix.contains(inner))
}
