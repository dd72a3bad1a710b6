//! Leaves replaced addresses out of the comparison on the links of `ignore.renumbering`. An address
//! that is lost without a replacement is still drift.

use ipnet::IpNet;

use crate::model::facts::key::{Key, RouteKey};
use crate::model::facts::scope::Scope;
use crate::model::facts::value::Facts;
use crate::model::network::name::Name;
use crate::model::network::prefixes::number;
use crate::model::network::{Address, AddressState, Network};
use crate::model::pair::Pair;

/// The largest number of addresses of one family on one link that are considered. Pairing old
/// addresses with new ones takes quadratic time.
const MAX_ADDRESSES: usize = 256;

/// Removes the replaced addresses and their successors from both sets of facts, with the routes and
/// rules that refer to them.
pub(super) fn leave_out_replaced(facts: &mut Pair<Facts>, networks: Pair<&Network>, scope: &Scope) {
    if scope.renumbered_interfaces.is_empty() {
        return;
    }
    for link in networks.new.links.values().filter(|link| scope.allows_renumbering(link)) {
        for is_ipv6 in [false, true] {
            let Pair { old, new } = networks.map(|network| -> Vec<&Address> {
                let id = network.link_named(&link.name).map(|link| link.id);
                let all = id.into_iter().flat_map(|id| network.addresses_on(id));
                all.filter(|address| address.is_lasting() && address.state == AddressState::Ready)
                    .filter(|address| {
                        address.ip().is_ipv6() == is_ipv6 && !scope.lets_address_vary(address.ip())
                    })
                    .take(MAX_ADDRESSES)
                    .collect()
            });
            let replaced = replaced(&old, &new);
            if !replaced.is_empty() {
                facts
                    .as_mut()
                    .into_iter()
                    .for_each(|facts| leave_out(facts, &link.name, &replaced));
            }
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
    let without_source = |route: Box<RouteKey>| match route.source {
        Some(source) if is_replaced(source) => {
            Box::new(RouteKey::new(route.slot, route.kind, None, route.hops))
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
