//! The operator's rules about what matters.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::declared::Declared;
use super::network::Link;
use super::route::{RouteKind, Slot};

/// An interface name, or a pattern with `*`, `?` and `[0-9]`.
#[derive(Clone, Debug, PartialEq)]
pub struct NamePattern(glob::Pattern);

impl NamePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.as_str() == name || self.0.matches(name)
    }

    pub fn matches_link(&self, link: &Link) -> bool {
        link.names().any(|name| self.matches(name))
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

impl FromStr for NamePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("an interface name cannot be empty".into());
        }
        glob::Pattern::new(text)
            .map(Self)
            .map_err(|error| format!("`{text}` is not a name or pattern: {}", error.msg))
    }
}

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
        self.watches_link(link) || self.declared.names_link(link)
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
