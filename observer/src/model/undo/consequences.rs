//! What the kernel does by itself when the script changes a link or an address.

use std::net::IpAddr;

use ipnet::IpNet;

use super::commands;
use super::plan::{Owner, Plan};
use crate::model::facts::extract;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind, Slot};
use crate::model::network::{Address, Link, LinkId, Network};

const IPV6_SUBNET_METRIC: u32 = 256;

impl Plan<'_> {
    /// Call it before the step that may take these routes. Whether the kernel keeps one varies, so
    /// those that have to go are deleted first, and the others are put back later in any case.
    pub(super) fn lose_routes(&mut self, owner: Owner, is_lost: impl Fn(&Route) -> bool) {
        let lost: Vec<Route> = self.work.all_routes().filter(|own| is_lost(own)).cloned().collect();
        for route in lost {
            let key = extract::of_route(self.drift.present, &route).map(|(key, _)| key);
            let added = key.filter(|key| !self.drift.facts.old.contains_key(key));
            let own = added.and_then(|key| self.owner(&key)).filter(|_| route.protocol.is_static());
            match own {
                Some(own) => self.delete_route(&route, own),
                None => self.forget_route(&route, owner),
            }
        }
    }

    pub(super) fn twins_of(&self, route: &Route) -> usize {
        self.work.twin_routes.iter().filter(|twin| twin.is_same(route)).count()
    }

    fn forget_route(&mut self, route: &Route, owner: Owner) {
        self.work.twin_routes.retain(|twin| !twin.is_same(route));
        self.work.routes.entry(route.slot).or_default().retain(|own| !own.is_same(route));
        self.touch_route(route.slot, owner);
    }

    /// `ip route del` takes the first route that fits, so any such before it go too.
    pub(super) fn delete_route(&mut self, route: &Route, owner: Owner) {
        let routes = self.work.routes.get(&route.slot).cloned().unwrap_or_default();
        let Some(at) = routes.iter().position(|own| own.is_same(route)) else {
            return;
        };
        for earlier in routes[..at].iter().filter(|earlier| is_taken_for(earlier, route)) {
            self.delete_route(earlier, owner);
        }
        for _ in 0..=self.twins_of(route) {
            self.run(owner, commands::route("del", route, &self.work, |_| false));
        }
        self.forget_route(route, owner);
    }

    pub(super) fn lose_link(&mut self, id: LinkId, owner: Owner) {
        self.lose_routes(owner, |route| is_through(route, id));
        self.lose_ipv6(id, owner);
    }

    pub(super) fn lose_ipv6(&mut self, id: LinkId, owner: Owner) {
        let all = self.work.addresses_on(id).filter(|address| address.ip().is_ipv6());
        let lost: Vec<Address> = all.copied().collect();
        let is_source = |ip: IpAddr| lost.iter().any(|address| address.ip() == ip);
        self.lose_routes(owner, |route| {
            route.slot.is_ipv6() && (is_through(route, id) || route.source.is_some_and(is_source))
        });
        lost.iter().for_each(|address| _ = self.work.addresses.remove(&address.id));
        self.touch_link(id, owner);
    }

    pub(super) fn lose_addresses(&mut self, id: LinkId, lost: &[Address], owner: Owner) {
        lost.iter().for_each(|address| _ = self.work.addresses.remove(&address.id));
        let is_ipv4 = |address: &Address| address.ip().is_ipv4();
        let was_last = lost.iter().any(is_ipv4) && !self.work.addresses_on(id).any(is_ipv4);
        let gone = lost
            .iter()
            .map(Address::ip)
            .filter(|ip| ip.is_ipv6() || self.work.address(*ip).is_none());
        let gone: Vec<IpAddr> = gone.collect();
        let precedes =
            |own: &Address, other: &Address| own.ip().is_ipv6() || own.position < other.position;
        let is_needed = |gone: &&Address| {
            let mut others = self.work.addresses_on(id);
            others.any(|own| {
                own.subnet().is_some() && own.subnet() == gone.subnet() && precedes(own, gone)
            })
        };
        let unneeded = lost.iter().filter(|own| !is_needed(own));
        let subnets: Vec<Route> = unneeded.filter_map(subnet_route).collect();
        self.lose_routes(owner, |route| {
            route.source.is_some_and(|ip| gone.contains(&ip))
                || (was_last && !route.slot.is_ipv6() && is_through(route, id))
                || (route.protocol.is_kernel() && subnets.iter().any(|own| own.is_same(route)))
        });
        self.touch_link(id, owner);
        // A secondary address that is promoted brings the route again.
        let is_alike = |own: &&Address| {
            subnets.iter().any(|route| own.subnet() == Some(route.slot.destination))
        };
        let heirs: Vec<Address> = self.work.addresses_on(id).filter(is_alike).copied().collect();
        self.gain_subnet_routes(heirs, owner);
    }

    /// A subnet has one route on a link, from its first address.
    pub(super) fn gain_subnet_routes(&mut self, mut addresses: Vec<Address>, owner: Owner) {
        addresses.sort_by_key(|address| address.position);
        for address in addresses.iter().filter(|address| address.is_lasting()) {
            let link = self.work.links.get(&address.id.link);
            let master = link.and_then(|link| self.work.links.get(&link.master?));
            let has_routes = link.is_some_and(|link| link.up && !link.is_loopback())
                && master.is_none_or(|master| master.kind != LinkKind::Vrf);
            if let Some(route) = subnet_route(address).filter(|_| has_routes) {
                let known = self.work.routes.entry(route.slot).or_default();
                if !known
                    .iter()
                    .any(|own| own.protocol.is_kernel() && is_through(own, address.id.link))
                {
                    known.push(route.clone());
                    self.touch_route(route.slot, owner);
                }
            }
        }
    }
}

pub(super) fn is_through(route: &Route, link: LinkId) -> bool {
    route.hops.iter().any(|hop| hop.link == link)
}

/// What an address makes this node's own: on loopback, all of an IPv4 subnet.
pub(super) fn local_prefix(network: &Network, address: &Address) -> IpNet {
    let is_loopback = network.links.get(&address.id.link).is_some_and(Link::is_loopback);
    if is_loopback && address.ip().is_ipv4() {
        address.id.cidr.trunc()
    } else {
        address.ip().into()
    }
}

fn subnet_route(address: &Address) -> Option<Route> {
    let ip = address.ip();
    let metric = if ip.is_ipv6() { IPV6_SUBNET_METRIC } else { 0 };
    let destination = address.subnet().or(ip.is_ipv6().then_some(address.id.cidr))?;
    let slot = Slot { table: MAIN_TABLE, destination, from: None, tos: 0, metric };
    Some(Route {
        hops: vec![Hop { link: address.id.link, gateway: None, weight: 1, dead: false }],
        protocol: Protocol::Kernel,
        ..Route::new(slot, RouteKind::Unicast, ip.is_ipv4().then_some(ip))
    })
}

/// Whether the command that deletes `meant` also fits `route`.
fn is_taken_for(route: &Route, meant: &Route) -> bool {
    let fits = |(own, other): (&Hop, &Hop)| {
        own.link == other.link && other.gateway.is_none_or(|gateway| own.gateway == Some(gateway))
    };
    match (route.nexthop, meant.nexthop) {
        (own, Some(id)) => own == Some(id),
        (Some(_), None) => route.slot.is_ipv6(),
        _ if meant.hops.is_empty() => {
            route.hops.is_empty() && (route.slot.is_ipv6() || route.kind == meant.kind)
        }
        _ if route.hops.is_empty() => false,
        _ if route.slot.is_ipv6() => {
            route.hops.iter().any(|own| meant.hops.iter().any(|other| fits((own, other))))
        }
        _ => {
            route.hops.iter().zip(&meant.hops).all(fits)
                && (meant.hops.len() == 1 || route.hops.len() <= meant.hops.len())
                && meant.source.is_none_or(|source| route.source == Some(source))
        }
    }
}
