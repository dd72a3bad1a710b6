//! The rules about which parts of the network matter: the config's, and what has been learnt.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;

use ipnet::IpNet;

use super::pattern::NamePattern;
use crate::model::network::Link;
use crate::model::network::name::Name;
use crate::model::network::prefixes::number;
use crate::model::network::route::{KeptRoutes, Protocol, Route, RouteKind, Slot};
use crate::model::network::rule::overlap;
use crate::model::network::section::ROUTES;
use crate::model::owners::learnt::{Learnt, LearntFloating};
use crate::model::requirements::declarations::Declared;

/// What the config watches, ignores and declares.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub ignored_interfaces: Vec<NamePattern>,
    pub ignored_addresses: Vec<IpNet>,
    pub ignored_tables: Vec<u32>,
    pub watched_interfaces: Vec<NamePattern>,
    pub watched_routes: Vec<IpNet>,
    pub watched_addresses: Vec<IpNet>,
    pub watched_tables: Vec<u32>,
    pub declared: Declared,
    /// What the daemon has learnt of the programs on this node. A config that was just read has nothing here.
    pub learnt: Arc<Learnt>,
    pub ignored_routes: Vec<IpNet>,
    pub ignored_sysctls: Vec<NamePattern>,
    pub ignored_sections: Vec<Name>,
    pub ignored_chains: Vec<NamePattern>,
    /// Links on which a replaced address is no drift.
    pub renumbered_interfaces: Vec<NamePattern>,
    pub watched_paths: Vec<IpNet>,
    /// Those of `watched_paths` that have a TCP port.
    pub watched_ports: Vec<SocketAddr>,
    pub ignored_services: Vec<NamePattern>,
    pub watched_sysctls: Vec<NamePattern>,
    /// The path from `watch.resolv_conf`, or `None` for the default path.
    pub resolv_conf: Option<PathBuf>,
}

impl Scope {
    pub fn watches_link(&self, link: &Link) -> bool {
        self.watched_interfaces.iter().any(|pattern| pattern.matches_link(link))
    }

    /// Whether the link is ignored. `watch` wins over `ignore`, so that one link can be picked out
    /// of an ignored group.
    pub fn ignores_link(&self, link: &Link) -> bool {
        self.ignored_interfaces.iter().any(|pattern| pattern.matches_link(link))
            && !self.watches_link(link)
    }

    pub fn ignores_name(&self, name: &str) -> bool {
        let any = |patterns: &[NamePattern]| patterns.iter().any(|pattern| pattern.matches(name));
        any(&self.ignored_interfaces) && !any(&self.watched_interfaces)
    }

    /// Whether the config watches or declares the link, which covers it even if it is a workload's.
    pub fn names_link(&self, link: &Link) -> bool {
        self.named_links().any(|pattern| pattern.matches_link(link))
    }

    /// The patterns under `watch`, and the interfaces of declared networks.
    pub fn named_links(&self) -> impl Iterator<Item = &NamePattern> {
        let declared =
            self.declared.networks.iter().filter_map(|network| network.interface.as_ref());
        self.watched_interfaces.iter().chain(declared)
    }

    /// Returns this scope, with its watched routes narrowed to those that `other` watches too.
    pub fn with_routes_of_both(&self, other: &Self) -> Self {
        let inside = |inner: &[IpNet], outer: &[IpNet]| -> Vec<IpNet> {
            inner.iter().filter(|prefix| any_contains(outer, prefix)).copied().collect()
        };
        let (ours, theirs) = (&self.watched_routes, &other.watched_routes);
        Self {
            watched_routes: [inside(ours, theirs), inside(theirs, ours)].concat(),
            ..self.clone()
        }
    }

    pub fn ignores_address(&self, address: IpAddr) -> bool {
        self.ignored_addresses.iter().any(|net| net.contains(&address))
    }

    /// Whether the route is a default, `local` or watched route that is not ignored.
    pub fn covers_route(&self, slot: &Slot, kind: RouteKind) -> bool {
        let ignored_local =
            kind == RouteKind::Local && any_contains(&self.ignored_addresses, &slot.destination);
        route_is_wanted(slot.destination, kind, &self.watched_routes)
            && !ignored_local
            && !self.ignores_route(slot)
    }

    /// Whether the slot's table or destination is ignored. Between `watch.routes` and
    /// `ignore.routes` the longer prefix wins, and `watch` wins a tie.
    pub fn ignores_route(&self, slot: &Slot) -> bool {
        let longest = |prefixes: &[IpNet]| {
            let around = prefixes.iter().filter(|prefix| prefix.contains(&slot.destination));
            around.map(IpNet::prefix_len).max()
        };
        self.ignored_tables.contains(&slot.table)
            || longest(&self.ignored_routes)
                .is_some_and(|ignored| Some(ignored) > longest(&self.watched_routes))
    }

    /// Whether this is a default, `local` or watched route. Every read keeps these routes, and
    /// those that are covered are part of the `v1:` fingerprint.
    pub fn always_keeps_route(&self, slot: &Slot, kind: RouteKind) -> bool {
        route_is_wanted(slot.destination, kind, &self.watched_routes)
    }

    /// Whether a read keeps this route, when `held` says which optional routes it keeps.
    pub fn keeps_route(&self, route: &Route, held: KeptRoutes) -> bool {
        let is_ignored = || self.ignores_section(ROUTES) || self.ignores_route(&route.slot);
        self.always_keeps_route(&route.slot, route.kind)
            || match (held, route.protocol) {
                (KeptRoutes::None, _) | (_, Protocol::Daemon | Protocol::Unknown) => false,
                (KeptRoutes::All, _) | (_, Protocol::Kernel) => true,
                (KeptRoutes::NotIgnored, _) => !is_ignored(),
                (KeptRoutes::Subnets, _) => false,
            }
    }

    pub fn ignores_section(&self, section: &str) -> bool {
        self.ignored_sections.iter().any(|ignored| ignored.as_str() == section)
    }

    /// A pattern matches a service's whole name, or only the protocol and port with which that ends.
    pub fn ignores_service(&self, name: &str) -> bool {
        let socket = name.rsplit(' ').next().unwrap_or(name);
        self.ignored_services.iter().any(|pattern| pattern.matches(name) || pattern.matches(socket))
    }

    pub fn watches_address(&self, address: IpAddr) -> bool {
        self.watched_addresses.iter().any(|net| net.contains(&address))
    }

    /// The learnt floating addresses that the config neither ignores nor watches.
    pub fn seen_moving(&self) -> impl Iterator<Item = &LearntFloating> {
        let all = self.learnt.floating.iter();
        all.filter(|known| {
            !self.ignores_address(known.address) && !self.watches_address(known.address)
        })
    }

    /// The learnt floating addresses of which the config says nothing.
    pub fn learnt_floating(&self) -> impl Iterator<Item = &LearntFloating> {
        self.seen_moving().filter(|known| !self.declared.is_floating(known.address))
    }

    /// The declared and the learnt floating addresses, but for those that another program has taken away.
    pub fn floating(&self) -> impl Iterator<Item = IpAddr> {
        let is_taken_away = |address: &IpAddr| {
            self.seen_moving().any(|known| known.is_taken_away && known.address == *address)
        };
        let declared = self.declared.floating.iter().map(|floating| floating.address);
        let learnt = self.learnt_floating().filter(|known| !known.is_taken_away);
        declared
            .filter(move |address| !is_taken_away(address))
            .chain(learnt.map(|known| known.address))
    }

    pub fn is_floating(&self, address: IpAddr) -> bool {
        self.floating().any(|floating| floating == address)
    }

    /// Whether `addresses` holds a floating address, or overlaps a declared network.
    pub fn concerns(&self, addresses: IpNet) -> bool {
        let mut networks = self.declared.networks.iter().filter_map(|network| network.cidr);
        self.floating().any(|floating| addresses.contains(&floating))
            || networks.any(|cidr| overlap(cidr, addresses))
    }

    /// Whether the address is floating or ignored, so that it may come and go without being drift.
    pub fn lets_address_vary(&self, address: IpAddr) -> bool {
        self.is_floating(address) || self.ignores_address(address)
    }
}

/// Whether a route is kept whoever made it, as default, `local` and watched routes are. The eBPF
/// filter makes the same choice in the kernel.
pub fn route_is_wanted(destination: IpNet, kind: RouteKind, watched: &[IpNet]) -> bool {
    // Every link has a route to fe80::/64.
    let link_local = matches!(destination.addr(), IpAddr::V6(ip) if ip.is_unicast_link_local());
    destination.prefix_len() <= 1
        || kind == RouteKind::Local
        || (!link_local && any_contains(watched, &destination))
}

pub fn any_contains(prefixes: &[IpNet], inner: &IpNet) -> bool {
    // This runs several times for each route, so it avoids `IpNet::contains`, which computes four
    // addresses.
    let (address, length) = (number(inner.addr()), inner.prefix_len());
    prefixes.iter().any(|prefix| {
        let host_bits = u32::from(prefix.max_prefix_len() - prefix.prefix_len());
        prefix.max_prefix_len() == inner.max_prefix_len()
            && prefix.prefix_len() <= length
            && (number(prefix.addr()) ^ address).unbounded_shr(host_bits) == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containment_is_that_of_the_library() {
        let all = "0.0.0.0/0 10.0.0.0/7 10.0.0.0/8 10.1.2.3/8 10.1.2.3/32 11.0.0.0/8 ::/0 ::/96 \
                   ::a01:203/128 8000::/1 2001:db8::/32 2001:db8::1/64";
        let all: Vec<IpNet> = all.split(' ').map(|prefix| prefix.parse().unwrap()).collect();
        for outer in &all {
            for inner in &all {
                assert_eq!(
                    any_contains(&[*outer], inner),
                    outer.contains(inner),
                    "{outer} {inner}"
                );
            }
        }
    }
}
