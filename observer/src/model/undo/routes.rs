//! Makes the routes of each prefix that has drifted, or that a step has touched, the baseline's
//! again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::commands;
use super::holds::why_not_static;
use super::lookup::{Lookup, Prefix, routes_to};
use super::plan::{FindingIndex, Plan};
use crate::model::facts::extract::route_key;
use crate::model::facts::key::{Key, RouteKey};
use crate::model::network::prefixes::needs_link;
use crate::model::network::route::{Hop, MAIN_TABLE, Protocol, Route, RouteKind, Slot};
use crate::model::network::{MIN_IPV6_MTU, Network};
use crate::model::pair::Pair;
use crate::model::paths::packet::Packet;
use crate::model::side_effects::subnet_routes;

impl Plan<'_> {
    pub(super) fn restore_routes(&mut self) {
        let mut prefixes: BTreeMap<Prefix, FindingIndex> = std::mem::take(&mut self.touched_routes);
        let mut drifted: Vec<(&Key, &FindingIndex)> = self.drift.findings_by_key.iter().collect();
        drifted.sort();
        for (key, finding) in drifted {
            let prefix = match key {
                Key::Route(route) | Key::RouteOptions(route) => {
                    (route.slot.table, route.slot.destination)
                }
                Key::SubnetRoute(_, subnet) => (MAIN_TABLE, *subnet),
                _ => continue,
            };
            prefixes.entry(prefix).or_insert(*finding);
        }
        let mut prefixes: Vec<(Prefix, FindingIndex)> = prefixes.into_iter().collect();
        // A gateway needs the route that leads to it.
        prefixes.sort_by_key(|(prefix, _)| {
            let mut hops = routes_to(self.drift.accepted, *prefix).flat_map(|route| &route.hops);
            hops.all(|hop| hop.gateway.is_some())
        });
        prefixes.into_iter().for_each(|(prefix, finding)| self.restore_prefix(prefix, finding));
    }

    fn restore_prefix(&mut self, prefix: Prefix, finding: FindingIndex) {
        let (mut wanted, is_whole) = self.wanted_routes(prefix, finding);
        let is_wanted = |route: &&Route| wanted.iter().any(|other| self.is_equal(route, other));
        let extra =
            routes_to(&self.work, prefix).filter(|route| !is_wanted(route) && self.is_extra(route));
        let mut doomed: Vec<Route> = Vec::new();
        for route in extra.cloned().collect::<Vec<Route>>() {
            let route_finding = self.finding_of_route(&route, &self.work);
            let stands_in = (!is_whole && wanted.is_empty())
                .then(|| "the baseline's route cannot come back in its place".to_owned());
            match self.why_route_stays(&route, route_finding).or(stands_in) {
                Some(why) => {
                    self.leave(route_finding.unwrap_or(finding), why);
                    // The baseline's route is not added beside one that stays, because it could
                    // take the traffic to a gateway that is gone.
                    wanted.retain(|other| {
                        other.slot != route.slot || self.drift.present.has_route(other)
                    });
                }
                None => doomed.push(route),
            }
        }
        let slots: BTreeSet<Slot> = wanted.iter().map(|route| route.slot).collect();
        for slot in slots {
            let in_slot: Vec<&Route> = wanted.iter().filter(|route| route.slot == slot).collect();
            self.restore_slot(slot, &in_slot, &mut doomed, finding);
        }
        for route in doomed {
            self.delete_route(&route, self.finding_of_route(&route, &self.work).unwrap_or(finding));
        }
    }

    /// Lists the routes that the prefix should end with, using the links' planned ids. The flag
    /// says whether all of the baseline's routes can be brought back.
    fn wanted_routes(&mut self, prefix: Prefix, finding: FindingIndex) -> (Vec<Route>, bool) {
        let (accepted, present) = (self.drift.accepted, self.drift.present);
        let stored =
            routes_to(accepted, prefix).filter(|route| self.is_compared(route, accepted).old);
        // Ignored routes are as they are now, unless a step has taken them.
        let others = routes_to(present, prefix)
            .filter(|route| route.protocol.is_static() && !self.is_compared(route, present).new);
        let mut all: Vec<(&Route, &Network)> = stored
            .map(|route| (route, accepted))
            .chain(others.map(|route| (route, present)))
            .collect();
        let order: Vec<Option<RouteKey>> =
            routes_to(accepted, prefix).map(|route| route_key(accepted, route)).collect();
        all.sort_by_cached_key(|(route, network)| {
            let key = route_key(network, route);
            order.iter().position(|known| *known == key).unwrap_or(usize::MAX)
        });
        let (mut wanted, mut is_whole): (Vec<Route>, bool) = (Vec::new(), true);
        for (route, network) in all {
            let here = |hop: Hop| {
                let name = network.name_of(hop.link).cloned().unwrap_or_default();
                let link = self.ids.get(&name).ok_or(format!("{name} is not there"))?;
                Ok(Hop { link: *link, ..hop })
            };
            let resolved = network.resolved(route);
            let hops: Result<Vec<Hop>, String> = resolved.hops.iter().copied().map(here).collect();
            let route_finding = self.finding_of_route(route, network);
            let checked = hops.and_then(|hops| {
                let planned = self.with_present_metric(Route { hops, ..resolved });
                if !routes_to(&self.work, prefix).any(|other| self.is_equal(other, &planned)) {
                    let why = self.why_left_to_failover(route_finding);
                    why.or_else(|| self.why_route_not_added(&planned)).map_or(Ok(()), Err)?;
                    self.restore_nexthop(&planned, route_finding.unwrap_or(finding))?;
                }
                Ok(planned)
            });
            match (checked, route_finding) {
                (Ok(route), _) => wanted.push(route),
                // The kernel's route follows its address, which has a finding of its own.
                (Err(_), None) if route.protocol.is_kernel() => is_whole = false,
                (Err(why), route_finding) => {
                    is_whole = false;
                    match (route_finding, route_key(network, route)) {
                        (None, Some(key)) => {
                            self.leave(finding, format!("{} will be gone then; {why}", key.text))
                        }
                        _ => self.leave(route_finding.unwrap_or(finding), why),
                    }
                }
            }
        }
        (wanted, is_whole)
    }

    /// The kernel's route to a subnet has the metric of its address, which can change without being
    /// drift. This returns the route that the address brings now in place of the baseline's.
    fn with_present_metric(&self, route: Route) -> Route {
        let link = route.hops.first().filter(|_| route.protocol.is_kernel());
        let addresses = link.into_iter().flat_map(|hop| self.work.addresses_on(hop.link));
        let brought = addresses
            .flat_map(|address| subnet_routes::brought_by(&self.work, address))
            .filter(|other| {
                let slot = Slot { metric: route.slot.metric, ..other.slot };
                (slot, other.source) == (route.slot, route.source)
            });
        let slots: Vec<Slot> = brought.map(|other| other.slot).collect();
        let slot = slots.first().filter(|_| !slots.contains(&route.slot));
        Route { slot: slot.copied().unwrap_or(route.slot), ..route }
    }

    /// Whether this route of `network` is a fact of the baseline, and of the present. A route that leads
    /// to one of the baseline's subnets counts too, though it is no fact of its own.
    fn is_compared(&self, route: &Route, network: &Network) -> Pair<bool> {
        route_key(network, route).map_or(Pair::new(false, false), |key| {
            let leads_to_subnet = key.direct_link().is_some_and(|link| {
                let subnet = Key::SubnetRoute(link.clone(), key.slot.destination);
                key.slot.table == MAIN_TABLE && self.drift.facts.old.contains_key(&subnet)
            });
            self.drift.compares(key).map(|is_fact| is_fact || leads_to_subnet)
        })
    }

    /// Whether the script should delete a route that the baseline lacks.
    fn is_extra(&self, route: &Route) -> bool {
        let follows_address = route.protocol.is_kernel()
            && route.hops.iter().any(|hop| {
                let wanted = self.wanted_on(hop.link);
                let mut addresses = self.work.addresses_on(hop.link);
                addresses.any(|address| {
                    address.id.cidr.trunc() == route.slot.destination
                        && !wanted.iter().any(|other| other.id == address.id)
                })
            });
        let is_watched = self.drift.scope.covers_route(&route.slot, route.kind);
        !follows_address
            && (self.is_compared(route, &self.work).new
                || self.finding_of_route(route, self.drift.present).is_some()
                || (is_watched && route.protocol.is_kernel()))
    }

    pub(super) fn finding_of_route(
        &self,
        route: &Route,
        network: &Network,
    ) -> Option<FindingIndex> {
        let key = Arc::new(route_key(network, route)?);
        let subnet =
            key.direct_link().map(|link| Key::SubnetRoute(link.clone(), key.slot.destination));
        let keys = [Key::Route(key.clone()), Key::RouteOptions(key)].into_iter().chain(subnet);
        keys.into_iter().find_map(|key| self.finding_of(&key))
    }

    /// Compares a planned route with a wanted one. A baseline of format 1 has no options to
    /// compare.
    fn is_equal(&self, route: &Route, wanted: &Route) -> bool {
        route_key(&self.work, route) == route_key(&self.work, wanted)
            && (route.options == wanted.options || wanted.protocol == Protocol::Unknown)
    }

    fn why_route_not_added(&self, route: &Route) -> Option<String> {
        let is_local = |ip: &IpAddr| {
            let mut addresses = self.work.addresses.values();
            !needs_link(*ip)
                && addresses.any(|address| self.work.made_local_by(address).contains(ip))
        };
        let on_link = |(at, hop): (usize, &Hop)| {
            let is_onlink = route.is_onlink(at);
            let link = self.work.links.get(&hop.link)?;
            let has_gateway = |network: &Network, id| {
                let mut subnets = network.addresses_on(id).filter_map(|address| address.subnet());
                subnets.any(|subnet| hop.gateway.is_some_and(|ip| subnet.contains(&ip)))
            };
            let accepted = self.drift.accepted.link_named(&link.name);
            if !link.up && (route.kind != RouteKind::Local || route.slot.is_ipv6()) {
                Some(format!("{} is down", link.name))
            } else if route.slot.is_ipv6() && (1..MIN_IPV6_MTU).contains(&link.mtu) {
                Some(format!("the MTU of {} is too low for IPv6", link.name))
            } else if let Some(gateway) =
                hop.gateway.filter(|ip| is_local(ip) && (ip.is_ipv6() || is_onlink))
            {
                Some(format!("its gateway {gateway} is now an address of this node"))
            } else if accepted.is_some_and(|old| has_gateway(self.drift.accepted, old.id))
                && !has_gateway(&self.work, link.id)
            {
                Some(format!("it comes with an address on {} that is not back", link.name))
            } else if let Some(gateway) =
                hop.gateway.filter(|ip| !is_onlink && !self.finds_gateway(*ip, hop, route))
            {
                Some(format!("the kernel would find no route to its gateway {gateway}"))
            } else {
                self.kept_links.get(&link.id).cloned()
            }
        };
        let leads_to_subnet = |hop: &Hop| {
            self.work.addresses_on(hop.link).any(|address| {
                address.id.cidr.trunc() == route.slot.destination
                    || address.id.peer.map(Into::into) == Some(route.slot.destination)
                    || address.subnet() == Some(route.slot.destination)
            })
        };
        let has_carrier =
            |hop: &Hop| self.work.links.get(&hop.link).is_some_and(|link| link.carrier);
        let takes_protected_path = !route.hops.iter().any(has_carrier)
            && self.protection.destinations.iter().any(|ip| route.slot.destination.contains(ip));
        if let Some(why) = why_not_static(route) {
            Some(why.into())
        } else if let Err(why) = commands::add_route("add", route, &self.work) {
            Some(why)
        } else if let Some(why) = self.why_protected(takes_protected_path) {
            Some(why)
        } else if let Some(source) = route.source.filter(|ip| self.work.address(*ip).is_none()) {
            Some(format!("it comes with the address {source}, which is not back"))
        } else if route.protocol.is_kernel() && !route.hops.iter().all(leads_to_subnet) {
            Some("it comes with an address that is not back".into())
        } else {
            route.hops.iter().enumerate().find_map(on_link)
        }
    }

    /// Restores the routes of one slot in their order, since the kernel uses the first.
    fn restore_slot(
        &mut self,
        slot: Slot,
        wanted: &[&Route],
        doomed: &mut Vec<Route>,
        finding: FindingIndex,
    ) {
        let routes = |plan: &Self| plan.work.routes.get(&slot).cloned().unwrap_or_default();
        let finding_of = |plan: &Self, route: &Route| {
            plan.finding_of_route(route, &plan.work).unwrap_or(finding)
        };
        let mut here: Vec<Route> = doomed.extract_if(.., |route| route.slot == slot).collect();
        let count: usize = here.iter().map(|route| 1 + self.twins_of(route)).sum();
        if let ([only], true) = (wanted, routes(self).len() == here.len() && count <= 1) {
            let before = self.drift.present.routes.get(&slot).map_or(0, Vec::len);
            let verb = if before == 0 && here.is_empty() { "add" } else { "replace" };
            // A step may have spared the wanted route, and `replace` fails if that stands second.
            for route in here.iter().filter(|_| before > 1) {
                self.delete_route(route, finding_of(self, route));
            }
            self.work.routes.remove(&slot);
            return self.put_route(verb, only, finding_of(self, only));
        }
        let kept = loop {
            for route in here.drain(..) {
                self.delete_route(&route, finding_of(self, &route));
            }
            let mut kept = 0;
            for route in routes(self) {
                match wanted.iter().position(|other| self.is_equal(&route, other)) {
                    Some(at) if at == kept => kept += 1,
                    Some(at) if at > kept && self.can_move(wanted[at]) => here.push(route),
                    _ => {}
                }
            }
            if here.is_empty() {
                break kept;
            }
        };
        for route in &wanted[kept..] {
            if !routes(self).iter().any(|planned| self.is_equal(planned, route)) {
                self.put_route("append", route, finding_of(self, route));
            }
        }
    }

    /// Whether a route can be deleted and added again, to put it behind another.
    fn can_move(&self, route: &Route) -> bool {
        self.why_route_not_added(route).is_none() && !self.protection.slots.contains(&route.slot)
    }

    fn put_route(&mut self, verb: &str, route: &Route, finding: FindingIndex) {
        let nexthop = self.restore_nexthop(route, finding);
        match nexthop.and_then(|()| commands::add_route(verb, route, &self.work)) {
            Ok(command) => self.run(finding, command),
            Err(why) => return self.leave(finding, why),
        }
        let nexthop = route.nexthop_object().map(|object| object.id);
        self.work
            .routes
            .get_or_insert_with(route.slot, Vec::new)
            .push(Route { nexthop, ..route.clone() });
        self.restored_routes.insert((route.slot.table, route.slot.destination), finding);
    }

    /// Whether the kernel accepts the gateway of a hop that lacks the flag `onlink`. It looks for a
    /// direct route in the new route's table, and then through the rules.
    fn finds_gateway(&self, gateway: IpAddr, hop: &Hop, route: &Route) -> bool {
        let lookup =
            Lookup { network: &self.work, packet: Packet::to(gateway), link: Some(hop.link) };
        let is_direct = |found: Option<&Route>| found.is_some_and(|found| !found.hops.is_empty());
        let has_own_table = route.slot.table != MAIN_TABLE && route.nexthop_object().is_none();
        // A node whose subnet routes are not read has them all the same.
        let is_unread = !self.work.has_static_routes();
        let mut subnets = self.work.addresses_on(hop.link).filter_map(|address| address.subnet());
        needs_link(gateway)
            || (has_own_table && is_direct(lookup.in_table(route.slot.table)))
            || is_direct(lookup.route())
            || (is_unread && subnets.any(|subnet| subnet.contains(&gateway)))
            || self.work.addresses_on(hop.link).any(|address| address.ip() == gateway)
    }
}
