//! Finding and adding the routes of a network.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::Network;
use super::route::{Hop, Nexthop, Route, Slot};
use crate::model::pair::Pair;
use crate::model::subset::Subset;

impl Network {
    pub fn all_routes(&self) -> impl Iterator<Item = &Route> {
        self.routes.values().flatten()
    }

    /// Those for which `Slot::is_default` holds.
    pub fn default_routes(&self) -> impl Iterator<Item = &Route> {
        let wholes = [IpNet::V4(Ipv4Net::default()), IpNet::V6(Ipv6Net::default())];
        let halves = wholes.iter().flat_map(|whole| whole.subnets(1).into_iter().flatten());
        self.routes_to(halves.chain(wholes).collect())
    }

    /// In every table. It steps over the other routes, however many there are.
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

    /// Routes that are added one by one, in order, leave the map half empty.
    pub fn compact_routes(&mut self) {
        self.routes = std::mem::take(&mut self.routes).into_iter().collect();
    }

    /// Each slot that either network has, in order, with its routes in both.
    fn slots_of_both(networks: Pair<&Self>) -> impl Iterator<Item = (&Slot, Pair<&[Route]>)> {
        let Pair { old: mut one, new: mut other } = networks.map(|network| network.routes.iter());
        let (mut a, mut b) = (one.next(), other.next());
        std::iter::from_fn(move || match (a, b) {
            (Some((slot, old)), Some((same, new))) if slot == same => {
                (a, b) = (one.next(), other.next());
                Some((slot, Pair::new(&old[..], &new[..])))
            }
            (Some((slot, old)), _) if b.is_none_or(|(later, _)| slot < later) => {
                a = one.next();
                Some((slot, Pair::new(&old[..], &[])))
            }
            _ => {
                let (slot, new) = std::mem::replace(&mut b, other.next())?;
                Some((slot, Pair { old: &[], new: &new[..] }))
            }
        })
    }

    /// The same, for only these slots.
    pub fn slots_among<'a>(
        networks: Pair<&'a Self>,
        among: &'a Subset<Slot>,
    ) -> Box<dyn Iterator<Item = (&'a Slot, Pair<&'a [Route]>)> + 'a> {
        let in_both = move |slot: &'a Slot| (slot, networks.map(|own| own.routes_in(slot)));
        match among.get() {
            Some(slots) => Box::new(slots.iter().map(in_both)),
            None => Box::new(Self::slots_of_both(networks)),
        }
    }

    pub fn routes_in(&self, slot: &Slot) -> &[Route] {
        self.routes.get(slot).map_or(&[], Vec::as_slice)
    }

    /// In one table, by their metric and then in the kernel's order.
    pub fn routes_like(&self, slot: Slot) -> impl Iterator<Item = &Route> {
        let slots =
            self.routes.range(Slot { metric: 0, ..slot }..=Slot { metric: u32::MAX, ..slot });
        slots.flat_map(|(_, routes)| routes)
    }

    pub fn retain_routes(&mut self, mut keep: impl FnMut(&Route) -> bool) {
        self.routes.retain(|_, routes| {
            routes.retain(&mut keep);
            !routes.is_empty()
        });
    }

    pub fn has_route(&self, route: &Route) -> bool {
        self.routes
            .get(&route.slot)
            .is_some_and(|slot| slot.iter().any(|known| known.is_same(route)))
    }

    pub fn add_route(&mut self, route: Route) {
        if !self.has_route(&route) {
            // Nearly every slot has one, and a vector would start with room for four.
            self.routes.entry(route.slot).or_insert_with(|| Vec::with_capacity(1)).push(route);
        }
    }

    /// Dumps can overlap, so a route may come twice.
    pub fn add_dumped_route(&mut self, route: Route) {
        const MAX_TWINS: usize = 1000;
        if !self.has_route(&route) {
            return self.add_route(route);
        }
        let mut known = self.routes[&route.slot].iter().chain(&self.twin_routes);
        let is_it = |own: &Route| {
            own.is_same(&route) && (own.variant, &own.options) == (route.variant, &route.options)
        };
        if self.twin_routes.len() < MAX_TWINS && !known.any(is_it) {
            self.twin_routes.push(route);
        }
    }

    /// Where a route leads, with nexthop objects and their groups resolved.
    pub fn hops_of(&self, route: &Route) -> Vec<Hop> {
        self.borrow_hops(route).into_owned()
    }

    /// The same, for a pass over all routes.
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
