//! Compares the routes that a slot should have with the kernel's route look-ups, to spare a full
//! dump. The kernel cannot be asked for one slot, and a look-up returns only the route that wins.

use std::cmp::Reverse;
use std::net::IpAddr;

use ipnet::IpNet;

use crate::model::network::prefixes::middle;
use crate::model::network::route::{Hop, Route, RouteKind, Slot};
use crate::model::network::rule::is_single;
use crate::model::paths::packet::Packet;
use crate::model::paths::survey::Lookup;

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// The kernel has what was expected. This holds the slot's route, if it has one.
    Agrees(Option<Route>),
    Differs,
    /// Other routes or rules win, or the slot has a route that no look-up returns.
    CannotTell,
}

/// Looks up addresses in the slot's destination, and judges whether the slot holds `expected`.
pub fn check(slot: Slot, expected: &[Route], lookup: &mut impl Lookup) -> Verdict {
    if slot.from.is_some() || slot.tos != 0 || expected.len() > 1 {
        return Verdict::CannotTell;
    }
    let (expected, mut any_unroutable) = (expected.first(), false);
    let rank = |slot: Slot| (slot.destination.prefix_len(), Reverse(slot.metric));
    for probe in probes(slot.destination) {
        let Ok(answer) = lookup.route(Packet::to(probe)) else {
            return Verdict::CannotTell;
        };
        let Some(found) = answer else {
            any_unroutable = true;
            continue;
        };
        if found.kind == RouteKind::Local {
            // IPv6 adds a route for a /128 address. It never wins over the address's `local` route,
            // so finding the `local` route counts as finding both.
            if is_single(&slot.destination)
                && expected.is_some_and(|route| route.protocol.is_kernel())
            {
                return Verdict::Agrees(expected.cloned());
            }
        } else if found.slot == slot {
            let same = expected.and_then(|route| as_expected(found, route));
            return same.map_or(Verdict::Differs, |route| Verdict::Agrees(Some(route)));
        } else if found.slot.table == slot.table && rank(found.slot) < rank(slot) {
            // A less preferred route won, so the slot has no usable route.
            return match expected {
                None => Verdict::Agrees(None),
                Some(route) if route.hops.iter().any(|hop| hop.dead) => Verdict::CannotTell,
                Some(_) => Verdict::Differs,
            };
        }
    }
    if any_unroutable && expected.is_none() { Verdict::Agrees(None) } else { Verdict::CannotTell }
}

/// The addresses to look up for a prefix. There are several, since any one of them may belong to a
/// longer prefix or to the node itself.
fn probes(prefix: IpNet) -> impl Iterator<Item = IpAddr> {
    let halves = prefix.subnets(prefix.prefix_len() + 1).into_iter().flatten();
    std::iter::once(prefix).chain(halves).map(middle)
}

/// Returns `found` if it is the expected route. An IPv6 look-up lists the chosen next hop first,
/// which a dump does not, so the hops are put back in the expected order.
fn as_expected(mut found: Route, expected: &Route) -> Option<Route> {
    let position = |hop: &Hop| expected.hops.iter().position(|known| known.is_same(hop));
    if found.slot.is_ipv6() {
        found.hops.sort_by_key(position);
    }
    let is_same = found.is_same(expected)
        && (&found.attributes, &found.options) == (&expected.attributes, &expected.options);
    is_same.then_some(found)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use super::*;
    use crate::model::network::route::MAIN_TABLE;
    use crate::model::paths::survey::Pick;

    struct Table(Vec<Route>);

    impl Lookup for Table {
        type Error = Infallible;

        fn route(&mut self, Packet { to, .. }: Packet) -> Result<Option<Route>, Infallible> {
            let around = self.0.iter().filter(|route| route.slot.destination.contains(&to));
            let rank =
                |route: &&Route| (route.slot.destination.prefix_len(), Reverse(route.slot.metric));
            Ok(around.max_by_key(rank).cloned())
        }

        fn pick(&mut self, _: Packet) -> Option<Pick> {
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
        let wanted = route("10.1.0.0/16", 5, 1);
        let there = || Verdict::Agrees(Some(wanted.clone()));
        let (wide, other) = (route("10.0.0.0/8", 0, 2), route("10.1.0.0/16", 5, 2));
        let (better, worse) = (route("10.1.0.0/16", 1, 2), route("10.1.0.0/16", 9, 2));
        let part = route("10.1.128.0/17", 0, 2);
        for (table, if_expected, if_not) in [
            (vec![&wanted, &wide], there(), Verdict::Differs),
            (vec![&wanted, &part], there(), Verdict::Differs),
            (vec![&other], Verdict::Differs, Verdict::Differs),
            (vec![&wide], Verdict::Differs, Verdict::Agrees(None)),
            (vec![&worse], Verdict::Differs, Verdict::Agrees(None)),
            (vec![&wanted, &better], Verdict::CannotTell, Verdict::CannotTell),
            (vec![], Verdict::CannotTell, Verdict::Agrees(None)),
        ] {
            let kernel = &mut Table(table.into_iter().cloned().collect());
            assert_eq!(check(wanted.slot, std::slice::from_ref(&wanted), kernel), if_expected);
            assert_eq!(check(wanted.slot, &[], kernel), if_not);
        }
    }
}
