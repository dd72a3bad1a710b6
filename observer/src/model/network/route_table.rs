//! Finding and adding the routes of a network.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::attributes::NexthopObject;
use super::route::{Hop, Nexthop, Route, Slot};
use super::{Address, Link, LinkId, Network};

impl Network {
    pub fn all_routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.values().flatten()
    }

    pub fn routes_in_table(&self, table: u32) -> impl Iterator<Item = &Route> {
        let destination = IpNet::V4(Ipv4Net::default());
        let slots = self.routes.range(Slot { table, destination, from: None, tos: 0, metric: 0 }..);
        slots.take_while(move |(slot, _)| slot.table == table).flat_map(|(_, routes)| routes)
    }

    /// The routes to a /0 or a /1, in every table.
    pub fn default_routes(&self) -> impl Iterator<Item = &Route> {
        let wholes = [IpNet::V4(Ipv4Net::default()), IpNet::V6(Ipv6Net::default())];
        let halves = wholes.iter().flat_map(|whole| whole.subnets(1).into_iter().flatten());
        self.routes_to(halves.chain(wholes).collect())
    }

    /// The hops of all default routes that leave by this link.
    pub fn default_hops_on(&self, link: LinkId) -> Vec<Hop> {
        let hops = self.default_routes().flat_map(|route| self.borrow_hops(route).to_vec());
        hops.filter(|hop| hop.link == link).collect()
    }

    /// Whether a workload's link has been taken for an uplink. A network manager then gives it a default
    /// route, but finds neither an address nor a gateway for it.
    pub fn is_mistaken_uplink(&self, link: &Link) -> bool {
        let hops = self.default_hops_on(link.id);
        link.kind.is_plumbing()
            && self.addresses_on(link.id).all(Address::is_link_local)
            && !hops.is_empty()
            && hops.iter().all(|hop| hop.gateway.is_none())
    }

    /// The routes to exactly these destinations, in every table. The search skips over all other
    /// routes, so it stays fast in a large table.
    pub fn routes_to(&self, destinations: BTreeSet<IpNet>) -> impl Iterator<Item = &Route> {
        let mut slots = self.routes.range(..);
        let next = move || loop {
            let (slot, routes) = slots.next()?;
            let (table, destination) = match destinations.range(slot.destination..).next() {
                Some(wanted) if *wanted == slot.destination => return Some(routes),
                Some(wanted) => (slot.table, *wanted),
                None => (slot.table.checked_add(1)?, *destinations.first()?),
            };
            slots = self.routes.range(Slot { table, destination, from: None, tos: 0, metric: 0 }..);
        };
        std::iter::from_fn(next).flatten()
    }

    pub fn routes_in(&self, slot: &Slot) -> &[Route] {
        self.routes.get(slot).map_or(&[], Vec::as_slice)
    }

    /// The routes whose slot differs from `slot` at most in its metric. They are ordered by metric,
    /// and then as in the kernel.
    pub fn routes_at_any_metric(&self, slot: Slot) -> impl Iterator<Item = &Route> {
        let slots =
            self.routes.range(Slot { metric: 0, ..slot }..=Slot { metric: u32::MAX, ..slot });
        slots.flat_map(|(_, routes)| routes)
    }

    pub fn retain_routes(&mut self, mut keep: impl FnMut(&Route) -> bool) {
        for (slot, routes) in &self.routes.clone() {
            let kept: Vec<&Route> = routes.iter().filter(|route| keep(route)).collect();
            if kept.len() < routes.len() {
                self.set_routes(*slot, kept.into_iter().cloned().collect());
            }
        }
    }

    pub fn set_routes(&mut self, slot: Slot, routes: Vec<Route>) {
        self.routes.set(slot, Some(routes).filter(|routes| !routes.is_empty()));
    }

    /// The slots with a route that has a hop through one of these links.
    pub fn slots_through<'a>(&'a self, links: &'a BTreeSet<LinkId>) -> impl Iterator<Item = Slot> {
        let is_through =
            |route: &Route| self.borrow_hops(route).iter().any(|hop| links.contains(&hop.link));
        let all = self.routes.iter().take_while(|_| !links.is_empty());
        all.filter(move |(_, routes)| routes.iter().any(is_through)).map(|(slot, _)| *slot)
    }

    pub fn has_route(&self, route: &Route) -> bool {
        self.routes
            .get(&route.slot)
            .is_some_and(|slot| slot.iter().any(|known| known.is_same(route)))
    }

    pub fn add_route(&mut self, route: Route) {
        let _ = self.try_add_route(route);
    }

    /// Gives the route back if the network already has it.
    fn try_add_route(&mut self, route: Route) -> Option<Route> {
        // Nearly every slot has one route, and a vector would start with room for four.
        let routes = self.routes.get_or_insert_with(route.slot, || Vec::with_capacity(1));
        if routes.iter().any(|known| known.is_same(&route)) {
            return Some(route);
        }
        routes.push(route);
        None
    }

    /// Adds a route from a dump. Dumps can overlap, so an exact repeat is dropped. A route that
    /// differs from a known one only in its options or attributes goes to `twin_routes`.
    pub fn add_dumped_route(&mut self, route: Route) {
        // Each twin is compared with all earlier twins, so their number has to be bounded.
        const MAX_TWINS: usize = 1000;
        let Some(route) = self.try_add_route(route) else {
            return;
        };
        let mut known = self.routes[&route.slot].iter().chain(&self.twin_routes);
        let is_repeat = |other: &Route| {
            other.is_same(&route)
                && (&other.attributes, &other.options) == (&route.attributes, &route.options)
        };
        if self.twin_routes.len() < MAX_TWINS && !known.any(is_repeat) {
            self.twin_routes.push(route);
        }
    }

    /// The route's hops, with nexthop objects and their groups resolved.
    pub fn hops_of(&self, route: &Route) -> Vec<Hop> {
        self.borrow_hops(route).into_owned()
    }

    /// The route as a baseline holds it. It lists its hops, and describes its nexthop object among
    /// its attributes, so it depends on nothing but links.
    pub fn resolved(&self, route: &Route) -> Route {
        let mut resolved = Route { hops: self.hops_of(route), nexthop: None, ..route.clone() };
        if let Some((id, attributes)) = route.nexthop.zip(resolved.attributes.as_mut()) {
            attributes.rare.get_or_insert_default().nexthop = self.nexthop_object(id);
        }
        resolved
    }

    fn nexthop_object(&self, id: u32) -> Option<NexthopObject> {
        let single = |id: u32| {
            let attributes = self.nexthop_attributes.get(&id)?.clone();
            Some(NexthopObject { id, attributes, members: Vec::new() })
        };
        let members = match self.nexthops.get(&id)? {
            Nexthop::Group(members) => &members[..],
            _ => &[],
        };
        let members = members.iter().filter_map(|(id, weight)| Some((single(*id)?, *weight)));
        Some(NexthopObject { members: members.collect(), ..single(id)? })
    }

    /// Like `hops_of`, but avoids a copy where it can, which matters in a pass over all routes.
    pub fn borrow_hops<'a>(&'a self, route: &'a Route) -> Cow<'a, [Hop]> {
        let single = |id: &u32| match self.nexthops.get(id) {
            Some(Nexthop::Single(hop)) => Some(*hop),
            _ => None,
        };
        match route.nexthop.map(|id| self.nexthops.get(&id)) {
            None => Cow::Borrowed(&route.hops),
            Some(None | Some(Nexthop::Blackhole)) => Cow::Borrowed(&[]),
            Some(Some(Nexthop::Single(hop))) => Cow::Borrowed(std::slice::from_ref(hop)),
            Some(Some(Nexthop::Group(members))) => members
                .iter()
                .filter_map(|(id, weight)| Some(Hop { weight: *weight, ..single(id)? }))
                .collect(),
        }
    }
}
