//! Leaves out of the comparison an address that is meant to vary, once another has replaced it. An
//! address that is lost without a replacement is still drift.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use ipnet::IpNet;

use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::list_reading::ListReading;
use crate::model::network::name::Name;
use crate::model::network::prefixes::{number, prefixes_around};
use crate::model::network::route::{MAIN_TABLE, Slot};
use crate::model::network::section::{DNS, NAME_SERVERS};
use crate::model::network::{Address, AddressState, Network};
use crate::model::owners::has_role;
use crate::model::owners::table::LinkRole;
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

/// The largest number of addresses of one pool on one link that are considered. Pairing old
/// addresses with new ones takes quadratic time.
const MAX_ADDRESSES: usize = 256;

/// The length of the largest prefix that a provider usually delegates to one site.
const SITE_PREFIX: u8 = 48;

/// Where an address that may vary comes from. Addresses of one pool on one link replace each other.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    /// The config or the table of owners says that the link may get any address.
    Any { is_ipv6: bool },
    /// A prefix that a router advertises. A unique local one does not replace one that reaches the Internet.
    Advertised { is_unique_local: bool },
    /// A VPN's subnet, or its whole family if the link does not show the subnet.
    Vpn(IpNet),
}

/// Returns the pool of an address, or `None` if the address is not meant to vary.
pub fn pool_of(address: &Address, network: &Network, scope: &Scope) -> Option<Pool> {
    use LinkKind::{Ovpn, OvpnDco, Ppp, Tap, Tun};
    let (link, ip) = (network.links.get(&address.id.link)?, address.ip());
    if !address.is_lasting() || address.state != AddressState::Ready {
        return None;
    }
    let any = Some(Pool::Any { is_ipv6: ip.is_ipv6() });
    if scope.renumbered_interfaces.iter().any(|pattern| pattern.matches_link(link)) {
        return any;
    }
    let pool = match (address.id.cidr, address.valid_for) {
        // A network manager that handles advertisements itself marks its addresses only by their lifetime.
        (IpNet::V6(cidr), lifetime)
            if address.autoconfigured || (lifetime.is_some() && cidr.prefix_len() == 64) =>
        {
            Pool::Advertised { is_unique_local: cidr.addr().is_unique_local() }
        }
        (_, None) if matches!(link.kind, Tun | Tap | Ovpn | OvpnDco | Ppp) => {
            // Some clients add a single address, and then a route to its subnet.
            let is_routed = |destination: &IpNet| {
                let slot = Slot {
                    table: MAIN_TABLE,
                    destination: *destination,
                    from: None,
                    tos: 0,
                    metric: 0,
                };
                let mut hops =
                    network.routes_at_any_metric(slot).flat_map(|route| network.hops_of(route));
                hops.any(|hop| hop.link == link.id)
                    && !slot.is_default()
                    && *destination != ip.into()
            };
            let routed = || prefixes_around(ip).filter(is_routed).max_by_key(IpNet::prefix_len);
            Pool::Vpn(address.subnet().or_else(routed).unwrap_or(IpNet::new_assert(ip, 0).trunc()))
        }
        _ => any.filter(|_| has_role(&link.name, LinkRole::Renumbered))?,
    };
    (!scope.watches_link(link) && !scope.watches_address(ip)).then_some(pool)
}

/// Removes the replaced addresses and their successors from both sets of facts, with the routes and
/// rules that refer to them.
pub(super) fn leave_out_replaced(facts: &mut Pair<Facts>, networks: Pair<&Network>, scope: &Scope) {
    let mut pools: BTreeMap<(&Name, Pool), Pair<Vec<&Address>>> = BTreeMap::new();
    // Only a link whose addresses differ can have a replaced one, and only a deprecated one is outgoing.
    let differing = SharedMap::differences(networks.map(|network| &network.addresses));
    let differing = differing
        .filter(|(_, both)| both.into_iter().flatten().any(Address::is_lasting))
        .map(|(id, _)| id.link);
    let outgoing = networks
        .new
        .addresses
        .values()
        .filter(|address| address.deprecated)
        .map(|address| address.id.link);
    let names =
        differing.chain(outgoing).flat_map(|id| networks.map(|network| network.name_of(id)));
    let names: BTreeSet<&Name> = names.flatten().collect();
    for (network, is_new) in [(networks.old, false), (networks.new, true)] {
        let links = network.links.values().filter(|link| names.contains(&link.name));
        for address in links.flat_map(|link| network.addresses_on(link.id)) {
            if let Some(pool) = pool_of(address, network, scope)
                && let Some(link) = network.name_of(address.id.link)
                && !scope.lets_address_vary(address.ip())
            {
                let Pair { old, new } = pools.entry((link, pool)).or_default();
                let side = if is_new { new } else { old };
                side.extend((side.len() < MAX_ADDRESSES).then_some(address));
            }
        }
    }
    for ((link, _), Pair { old, new }) in pools {
        let replaced = replaced(&old, &new);
        if !replaced.is_empty() {
            facts.as_mut().into_iter().for_each(|facts| leave_out(facts, link, &replaced));
        }
    }
}

/// Pairs each new address with the nearest address that is gone, and returns both of each pair.
///
/// Deprecated addresses are returned too, if the link has a preferred one. A provider deprecates
/// the old prefix when it advertises the new one, and the old address then stays for hours.
fn replaced(old: &[&Address], new: &[&Address]) -> Vec<IpNet> {
    let cidrs = |all: &[&Address], deprecated: bool| -> Vec<IpNet> {
        all.iter()
            .filter(|address| address.deprecated == deprecated)
            .map(|address| address.id.cidr)
            .collect()
    };
    let (before, now) = (cidrs(old, false), cidrs(new, false));
    let mut gone: Vec<IpNet> = before.iter().filter(|cidr| !now.contains(cidr)).copied().collect();
    let mut replaced: Vec<IpNet> = Vec::new();
    for fresh in now.iter().filter(|cidr| !before.contains(cidr)) {
        let distance = |index: &usize| {
            let other = gone[*index];
            (other.prefix_len() != fresh.prefix_len(), number(other.addr()) ^ number(fresh.addr()))
        };
        if let Some(nearest) = (0..gone.len()).min_by_key(distance) {
            replaced.extend([gone.swap_remove(nearest), *fresh]);
        }
    }
    let outgoing = [cidrs(old, true), cidrs(new, true)].concat().into_iter();
    replaced.extend(outgoing.filter(|cidr| !now.is_empty() && !gone.contains(cidr)));
    replaced
}

fn leave_out(facts: &mut Facts, link: &Name, replaced: &[IpNet]) {
    let is_replaced = |ip| replaced.iter().any(|cidr| cidr.addr() == ip);
    // A prefix that holds the old address and the new one has not been replaced.
    let is_of_one_side = |prefix: IpNet| {
        let inside = replaced.iter().filter(|cidr| prefix.contains(&cidr.addr())).count();
        inside > 0 && (inside < replaced.len() || inside == 1) && prefix.prefix_len() > 1
    };
    let without_source = |route: Arc<RouteKey>| match route.source {
        Some(source) if is_replaced(source) => {
            Arc::new(RouteKey::new(route.slot, route.kind, None, route.hops.clone()))
        }
        _ => route,
    };
    let kept = std::mem::take(facts).into_iter().filter_map(|(key, value)| {
        let is_on_link = key.devices().contains(link);
        let key = match key {
            Key::Address(_, cidr, _) if is_on_link && replaced.contains(&cidr) => return None,
            Key::SubnetRoute(_, subnet) if is_on_link && is_of_one_side(subnet) => return None,
            Key::Route(route) if is_on_link && is_of_one_side(route.slot.destination) => {
                return None;
            }
            Key::Rule(rule) if rule.from.into_iter().chain(rule.to).any(is_of_one_side) => {
                return None;
            }
            Key::Route(route) => Key::Route(without_source(route)),
            Key::RouteOptions(route) => Key::RouteOptions(without_source(route)),
            other => other,
        };
        Some((key, value))
    });
    *facts = kept.collect();
}

/// Whether the name servers differ only by an advertised prefix that has rotated. Each must have kept
/// its place within the site's prefix. While both prefixes are in use, a server may be listed in both.
pub(super) fn has_same_name_servers(networks: Pair<&Network>, scope: &Scope) -> bool {
    let Pair { old, new } = networks.map(|network| -> BTreeSet<(Pool, IpNet)> {
        let preferred = network.addresses.values().filter(|address| !address.deprecated);
        let pooled = preferred.filter_map(|address| {
            Some((pool_of(address, network, scope)?, address.id.cidr.trunc()))
        });
        pooled.filter(|(pool, _)| matches!(pool, Pool::Advertised { .. })).collect()
    });
    let rotated: Vec<Pool> = old.symmetric_difference(&new).map(|(pool, _)| *pool).collect();
    let without_prefix = |server: &Name| {
        let ip: IpAddr = server.parse().ok().filter(|ip| !scope.watches_address(*ip))?;
        let around = old.union(&new).filter(|(pool, prefix)| {
            rotated.contains(pool) && IpNet::new_assert(prefix.addr(), SITE_PREFIX).contains(&ip)
        });
        let offset = around.map(|(_, prefix)| number(prefix.addr()) ^ number(ip)).min()?;
        Some(Name::from_escaped(Ipv6Addr::from(offset).to_string()))
    };
    let readings = networks.map(|network| network.list_reading(DNS, &NAME_SERVERS.into()));
    let Pair { old: Some(before), new: Some(now) } = readings else {
        return false;
    };
    let [before, now] = [before, now].map(|reading| {
        let servers = reading.in_use.iter();
        let servers = servers.map(|server| without_prefix(server).unwrap_or(server.clone()));
        ListReading { is_unordered: now.is_unordered, ..ListReading::using(servers) }.text_in_use()
    });
    before == now
}
