//! Writes the routes of the `v1:` fingerprint as text, without the cost of making a key for each.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::extract::named_hops;
use super::scope::Scope;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route};

/// A route's hops with the names of their links, and the text of those hops. It is `None` if the
/// route is not covered.
type DescribedHops = Option<(Vec<(Name, Hop)>, String)>;

/// Returns the text of each covered route, in the order that their keys would have.
pub(super) fn v1_routes(network: &Network, coverage: &Coverage, scope: &Scope) -> Vec<String> {
    let resolve = |route: &Route| -> DescribedHops {
        let hops = named_hops(network, route)?;
        let text = route.describe_hops(&hops);
        coverage.has_any_device(hops.iter().map(|(name, _)| name)).then_some((hops, text))
    };
    let (mut texts, mut text): (Vec<String>, String) = Default::default();
    // Consecutive routes mostly have the same hops, so the last description is reused.
    let mut last: Option<(&Route, DescribedHops)> = None;
    for routes in network.routes.values() {
        let slot_start = texts.len();
        for route in routes.iter().filter(|route| scope.covers_route(&route.slot, route.kind)) {
            last.take_if(|(previous, _)| !has_same_hops(previous, route));
            if let (_, Some((hops, hops_text))) =
                last.get_or_insert_with(|| (route, resolve(route)))
            {
                text.clear();
                route.write(hops, hops_text, &mut text);
                texts.push(text.clone());
            }
        }
        // Several routes in one slot are sorted and deduplicated, as their keys would be.
        if texts.len() > slot_start + 1 {
            let sorted: BTreeSet<String> = texts.drain(slot_start..).collect();
            texts.extend(sorted);
        }
    }
    texts.shrink_to_fit();
    texts
}

fn has_same_hops(one: &Route, other: &Route) -> bool {
    one.slot.is_ipv6() == other.slot.is_ipv6()
        && one.nexthop == other.nexthop
        && one.hops == other.hops
}
