//! The routes of the `v1:` fingerprint as text, without the cost of a key for each.

use std::collections::BTreeSet;

use super::coverage::Coverage;
use super::extract::named_hops;
use super::scope::Scope;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route};

/// The named hops of a covered route, and their text.
type Way = Option<(Vec<(Name, Hop)>, String)>;

/// In the order of their keys.
pub(super) fn v1_routes(network: &Network, coverage: &Coverage, scope: &Scope) -> Vec<String> {
    let resolve = |route: &Route| -> Way {
        let hops = named_hops(network, route)?;
        let text = route.describe_hops(&hops);
        coverage.has_any_device(hops.iter().map(|(name, _)| name)).then_some((hops, text))
    };
    let (mut texts, mut text): (Vec<String>, String) = Default::default();
    // Routes in a row mostly lead the same way.
    let mut last: Option<(&Route, Way)> = None;
    for routes in network.routes.values() {
        let earlier = texts.len();
        for route in routes.iter().filter(|route| scope.covers_route(&route.slot, route.kind)) {
            last.take_if(|(known, _)| !leads_the_same_way(known, route));
            if let (_, Some((hops, ways))) = last.get_or_insert_with(|| (route, resolve(route))) {
                text.clear();
                route.write(hops, ways, &mut text);
                texts.push(text.clone());
            }
        }
        if texts.len() > earlier + 1 {
            let own: BTreeSet<String> = texts.drain(earlier..).collect();
            texts.extend(own);
        }
    }
    texts.shrink_to_fit();
    texts
}

fn leads_the_same_way(one: &Route, other: &Route) -> bool {
    one.slot.is_ipv6() == other.slot.is_ipv6()
        && one.nexthop == other.nexthop
        && one.hops == other.hops
}
