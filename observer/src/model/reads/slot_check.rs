//! Holds the routes that a slot should have against the kernel's look-ups. The kernel cannot be
//! asked for one slot, and a look-up gives only the route that wins.

use std::cmp::Reverse;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::prefixes::middle;
use crate::model::network::route::{Hop, Route, RouteKind, Slot};
use crate::model::network::rule::is_single;
use crate::model::paths::survey::Lookup;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With the slot's route, if it has one.
    Agrees(Option<Route>),
    Differs,
    /// Other routes or rules win, or the slot has a route that no look-up returns.
    CannotTell,
}

pub fn check<L: Lookup>(
    slot: Slot,
    expected: &[Route],
    lookup: &mut L,
) -> Result<Verdict, L::Error> {
    if slot.from.is_some() || slot.tos != 0 || expected.len() > 1 {
        return Ok(Verdict::CannotTell);
    }
    let (expected, mut is_refused) = (expected.first(), false);
    let rank = |own: Slot| (own.destination.prefix_len(), Reverse(own.metric));
    for probe in probes(slot.destination) {
        let Some(found) = lookup.route(probe, None)? else {
            is_refused = true;
            continue;
        };
        if found.kind == RouteKind::Local {
            // IPv6 gives a lone address a route, which only repeats it and never wins.
            if is_single(&slot.destination) && expected.is_some_and(|own| own.protocol.is_kernel())
            {
                return Ok(Verdict::Agrees(expected.cloned()));
            }
        } else if found.slot == slot {
            let same = expected.and_then(|own| as_expected(found, own));
            return Ok(same.map_or(Verdict::Differs, |route| Verdict::Agrees(Some(route))));
        } else if found.slot.table == slot.table && rank(found.slot) < rank(slot) {
            return Ok(match expected {
                None => Verdict::Agrees(None),
                Some(own) if own.hops.iter().any(|hop| hop.dead) => Verdict::CannotTell,
                Some(_) => Verdict::Differs,
            });
        }
    }
    Ok(if is_refused && expected.is_none() { Verdict::Agrees(None) } else { Verdict::CannotTell })
}

/// Several, since a longer prefix or an address of the node can have any one of them.
fn probes(prefix: IpNet) -> impl Iterator<Item = IpAddr> {
    let halves = prefix.subnets(prefix.prefix_len() + 1).into_iter().flatten();
    std::iter::once(prefix).chain(halves).map(middle)
}

/// `found`, if it is that route. IPv6 lists the hop that it chose first, and a dump does not.
fn as_expected(mut found: Route, expected: &Route) -> Option<Route> {
    let place = |hop: &Hop| expected.hops.iter().position(|own| own.is_same(hop));
    if found.slot.is_ipv6() {
        found.hops.sort_by_key(place);
    }
    let is_same = found.is_same(expected)
        && (found.variant, &found.options) == (expected.variant, &expected.options);
    is_same.then_some(found)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::model::network::route::MAIN_TABLE;

    struct Table(Vec<Route>);

    impl Lookup for Table {
        type Error = Infallible;

        fn route(&mut self, to: IpAddr, _: Option<IpAddr>) -> Result<Option<Route>, Infallible> {
            let around = self.0.iter().filter(|route| route.slot.destination.contains(&to));
            let rank = |own: &&Route| (own.slot.destination.prefix_len(), Reverse(own.slot.metric));
            Ok(around.max_by_key(rank).cloned())
        }

        fn source(&mut self, _: IpAddr) -> Option<IpAddr> {
            None
        }
    }

    fn route(prefix: &str, metric: u32, link: u32) -> Route {
        let destination = prefix.parse().unwrap();
        let slot = Slot { table: MAIN_TABLE, destination, from: None, tos: 0, metric };
        let hops = vec![Hop { link, gateway: None, weight: 1, dead: false }];
        Route { hops, ..Route::new(slot, RouteKind::Unicast, None) }
    }

    #[test]
    fn only_the_slots_own_route_or_a_worse_one_decides() {
        let own = route("10.1.0.0/16", 5, 1);
        let there = || Verdict::Agrees(Some(own.clone()));
        let (wide, other) = (route("10.0.0.0/8", 0, 2), route("10.1.0.0/16", 5, 2));
        let (better, worse) = (route("10.1.0.0/16", 1, 2), route("10.1.0.0/16", 9, 2));
        let part = route("10.1.128.0/17", 0, 2);
        for (table, if_expected, if_not) in [
            (vec![&own, &wide], there(), Verdict::Differs),
            (vec![&own, &part], there(), Verdict::Differs),
            (vec![&other], Verdict::Differs, Verdict::Differs),
            (vec![&wide], Verdict::Differs, Verdict::Agrees(None)),
            (vec![&worse], Verdict::Differs, Verdict::Agrees(None)),
            (vec![&own, &better], Verdict::CannotTell, Verdict::CannotTell),
            (vec![], Verdict::CannotTell, Verdict::Agrees(None)),
        ] {
            let kernel = &mut Table(table.into_iter().cloned().collect());
            assert_eq!(check(own.slot, std::slice::from_ref(&own), kernel), Ok(if_expected));
            assert_eq!(check(own.slot, &[], kernel), Ok(if_not));
        }
    }
}
