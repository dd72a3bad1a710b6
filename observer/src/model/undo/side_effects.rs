//! Follows the kernel's side effects through the plan, so that later stages put back what an
//! earlier command takes along. Deleting a route is here too, since it can take others with it.

use std::collections::HashSet;

use super::commands;
use super::plan::{FindingIndex, Plan};
use crate::model::facts::extract;
use crate::model::network::route::{Hop, Nexthop, Route};
use crate::model::network::section::NEIGHBOURS;
use crate::model::network::{Address, LinkId};
use crate::model::side_effects::loss::{Loss, links_deleted_with};
use crate::model::side_effects::subnet_routes;

impl Plan<'_> {
    /// Notes that the next command sets a link down or deletes it.
    pub(super) fn lose_link(&mut self, id: LinkId, finding: FindingIndex) {
        self.lose_routes(&[Loss::Link(id)], &[], finding);
        self.lose_nexthops(id, finding);
        self.forget_facts(NEIGHBOURS, &self.name(id));
        self.lose_ipv6(id, finding);
    }

    /// Notes that the next command takes carrier from a link and from those that depend on it. Their
    /// nexthop objects then go, with the routes that use those.
    fn lose_nexthops(&mut self, id: LinkId, finding: FindingIndex) {
        if self.work.nexthops.is_empty() {
            return;
        }
        let links = links_deleted_with(&self.work, id);
        let is_lost = |hop: &Hop| links.contains(&hop.link);
        let routes = self.work.all_routes().filter(|route| route.nexthop.is_some());
        let routes = routes.filter(|route| route.hops.iter().any(is_lost)).cloned().collect();
        self.lose_each(routes, finding);
        let nexthops = &mut self.work.nexthops;
        nexthops.retain(|_, nexthop| !matches!(nexthop, Nexthop::Single(hop) if is_lost(hop)));
        let remaining: HashSet<u32> = nexthops.keys().copied().collect();
        nexthops.edit(|nexthop| match nexthop {
            Nexthop::Group(members) => Some(Nexthop::Group(
                members.iter().copied().filter(|(id, _)| remaining.contains(id)).collect(),
            )),
            _ => None,
        });
        nexthops
            .retain(|_, nexthop| !matches!(nexthop, Nexthop::Group(members) if members.is_empty()));
    }

    /// Notes that the next command takes a link's IPv6 addresses and routes.
    pub(super) fn lose_ipv6(&mut self, id: LinkId, finding: FindingIndex) {
        let all = self.work.addresses_on(id).filter(|address| address.ip().is_ipv6());
        let lost: Vec<Address> = all.copied().collect();
        let sources = lost.iter().map(|address| Loss::Source(address.ip()));
        let losses: Vec<Loss> = sources.chain([Loss::Ipv6(id)]).collect();
        self.lose_routes(&losses, &[], finding);
        lost.iter().for_each(|address| _ = self.work.addresses.remove(&address.id));
        self.touch_link(id, finding);
    }

    /// Notes that the next command takes these addresses from a link.
    pub(super) fn lose_addresses(&mut self, id: LinkId, lost: &[Address], finding: FindingIndex) {
        lost.iter().for_each(|address| _ = self.work.addresses.remove(&address.id));
        let is_ipv4 = |address: &Address| address.ip().is_ipv4();
        let was_last = lost.iter().any(is_ipv4) && !self.work.addresses_on(id).any(is_ipv4);
        let ips = lost.iter().map(Address::ip);
        let sources = ips.filter(|ip| ip.is_ipv6() || self.work.address(*ip).is_none());
        let losses: Vec<Loss> =
            sources.map(Loss::Source).chain(was_last.then_some(Loss::Ipv4(id))).collect();
        let subnets =
            lost.iter().flat_map(|address| subnet_routes::removed_with(&self.work, address));
        let subnets: Vec<Route> = subnets.collect();
        self.lose_routes(&losses, &subnets, finding);
        self.touch_link(id, finding);
        // A secondary address that is promoted brings the subnet's route again.
        let promoted = self.work.addresses_on(id).filter(|address| {
            subnets.iter().any(|route| address.subnet() == Some(route.slot.destination))
        });
        self.gain_subnet_routes(promoted.copied().collect(), finding);
    }

    /// Notes the routes that the kernel adds for these addresses. A subnet has one route on a link,
    /// which comes from its first address.
    pub(super) fn gain_subnet_routes(
        &mut self,
        mut addresses: Vec<Address>,
        finding: FindingIndex,
    ) {
        addresses.sort_by_key(|address| address.position);
        for address in &addresses {
            for route in subnet_routes::added_with(&self.work, address) {
                self.touch_route(route.slot, finding);
                self.work.routes.get_or_insert_with(route.slot, Vec::new).push(route);
            }
        }
    }

    /// Takes out of the plan the routes that the losses affect, and the kernel's routes to
    /// `subnets`. The kernel may keep some of them, so those that have to go are deleted by a
    /// command first, and the others are put back later in any case.
    fn lose_routes(&mut self, losses: &[Loss], subnets: &[Route], finding: FindingIndex) {
        let is_lost = |route: &&Route| {
            losses.iter().any(|loss| loss.affects(route))
                || (route.protocol.is_kernel() && subnets.iter().any(|other| other.is_same(route)))
        };
        let lost: Vec<Route> = self.work.all_routes().filter(is_lost).cloned().collect();
        self.lose_each(lost, finding);
    }

    fn lose_each(&mut self, lost: Vec<Route>, finding: FindingIndex) {
        for route in lost {
            let key = extract::route_fact(self.drift.present, &route).map(|(key, _)| key);
            let added = key.filter(|key| !self.drift.facts.old.contains_key(key));
            match added.and_then(|key| self.finding_of(&key)).filter(|_| route.protocol.is_static())
            {
                Some(route_finding) => self.delete_route(&route, route_finding),
                None => self.forget_route(&route, finding),
            }
        }
    }

    /// Counts the routes that look the same as this one, and differ only in options or attributes.
    pub(super) fn twins_of(&self, route: &Route) -> usize {
        self.work.twin_routes.iter().filter(|twin| twin.is_same(route)).count()
    }

    fn forget_route(&mut self, route: &Route, finding: FindingIndex) {
        self.work.twin_routes.retain(|twin| !twin.is_same(route));
        self.work
            .routes
            .get_or_insert_with(route.slot, Vec::new)
            .retain(|other| !other.is_same(route));
        self.touch_route(route.slot, finding);
    }

    /// Deletes a route. `ip route del` takes the first route that fits its words, so any earlier
    /// route that fits is deleted first.
    pub(super) fn delete_route(&mut self, route: &Route, finding: FindingIndex) {
        let routes = self.work.routes.get(&route.slot).cloned().unwrap_or_default();
        let Some(at) = routes.iter().position(|other| other.is_same(route)) else {
            return;
        };
        for earlier in routes[..at].iter().filter(|earlier| is_taken_for(earlier, route)) {
            self.delete_route(earlier, finding);
        }
        for _ in 0..=self.twins_of(route) {
            self.run(finding, commands::delete_route(route, &self.work));
        }
        self.forget_route(route, finding);
    }
}

/// Whether the command that deletes `meant` also fits `route`.
fn is_taken_for(route: &Route, meant: &Route) -> bool {
    let fits = |(hop, given): (&Hop, &Hop)| {
        hop.link == given.link && given.gateway.is_none_or(|gateway| hop.gateway == Some(gateway))
    };
    match (route.nexthop, meant.nexthop) {
        (nexthop, Some(id)) => nexthop == Some(id),
        (Some(_), None) => route.slot.is_ipv6(),
        _ if meant.hops.is_empty() => {
            route.hops.is_empty() && (route.slot.is_ipv6() || route.kind == meant.kind)
        }
        _ if route.hops.is_empty() => false,
        _ if route.slot.is_ipv6() => {
            route.hops.iter().any(|hop| meant.hops.iter().any(|given| fits((hop, given))))
        }
        _ => {
            route.hops.iter().zip(&meant.hops).all(fits)
                && (meant.hops.len() == 1 || route.hops.len() <= meant.hops.len())
                && meant.source.is_none_or(|source| route.source == Some(source))
        }
    }
}
