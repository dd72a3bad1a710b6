//! Adopts routes: those of a newly watched prefix, and the `routes` section.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use ipnet::IpNet;

use crate::model::baseline::dependency::Dependency;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::extract::route_key;
use crate::model::facts::key::RouteKey;
use crate::model::facts::scope::{Scope, route_is_wanted};
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Protocol, Route};
use crate::model::network::section::ROUTES;
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;

pub fn ids_by_name(network: &Network) -> HashMap<Name, LinkId> {
    network.links.values().map(|link| (link.name.clone(), link.id)).collect()
}

/// Converts a present route to the baseline's link ids. Returns `None` for a route through a link
/// that the baseline lacks.
pub fn as_accepted(route: &Route, present: &Network, ids: &HashMap<Name, LinkId>) -> Option<Route> {
    let renumber = |hop: Hop| Some(Hop { link: *ids.get(present.name_of(hop.link)?)?, ..hop });
    let route = present.resolved(route);
    Some(Route { hops: route.hops.into_iter().map(renumber).collect::<Option<_>>()?, ..route })
}

/// Adds the present routes that `is_new` selects. A route through a link that the baseline lacks is
/// left out, since undoing that drift would remove the route.
pub fn add(accepted: &mut Network, present: &Network, is_new: impl Fn(&Route) -> bool) {
    let ids = ids_by_name(accepted);
    let new = present.all_routes().filter(|route| is_new(route));
    new.filter_map(|route| as_accepted(route, present, &ids))
        .for_each(|route| accepted.add_route(route));
}

/// Replaces the baseline's routes that `is_selected` picks with the present ones that it picks.
fn replace(
    accepted: &mut Network,
    present: &Network,
    is_selected: impl Fn(&Route, &RouteKey) -> bool,
) {
    let picks = |network: &Network, route: &Route| {
        route_key(network, route).is_some_and(|key| is_selected(route, &key))
    };
    let links_only = Network { links: accepted.links.clone(), ..Network::default() };
    accepted.retain_routes(|route| !picks(&links_only, route));
    add(accepted, present, |route| picks(present, route));
}

/// Adopts the routes in the `new` watched prefixes that are not in the `known` ones. A route that
/// the `routes` section already compared is left as it is, since it may have drifted.
pub fn adopt_new_prefixes(
    accepted: &mut Network,
    present: &Network,
    known: &[IpNet],
    new: &[IpNet],
    scope: &Scope,
) {
    if new.is_empty() {
        return;
    }
    let before = Scope { watched_routes: known.to_vec(), ..scope.clone() };
    let [accepted_coverage, present_coverage] =
        [&*accepted, present].map(|network| Coverage::new(network, &before));
    let (both, both_have_section) = (
        Coverage::for_both(Pair::new(accepted, present), &before),
        accepted.has_static_routes() && present.has_static_routes(),
    );
    replace(accepted, present, |route, key| {
        let is_in = |prefixes: &[IpNet]| route_is_wanted(key.slot.destination, key.kind, prefixes);
        let was_compared = (route.protocol.is_static() && both.includes_route(key, &before))
            || (accepted_coverage.leads_to_own_subnet(key)
                && present_coverage.leads_to_own_subnet(key));
        is_in(new) && !is_in(known) && !(both_have_section && was_compared)
    });
}

/// Adopts the `routes` section, except for the routes that depend on open drift. Their dependencies
/// are kept in `deferred`, and those routes are adopted when the drift is resolved.
pub fn adopt_section(
    accepted: &mut Cow<Network>,
    deferred: &mut BTreeSet<Dependency>,
    present: &Network,
    is_watched: impl Fn(&RouteKey) -> bool,
    open_dependencies: impl FnOnce(&Network) -> BTreeSet<Dependency>,
) {
    let is_first = !accepted.has_static_routes();
    if !present.has_static_routes() || (!is_first && deferred.is_empty()) {
        return;
    }
    let mut still_open = open_dependencies(accepted);
    still_open.retain(|dependency| is_first || deferred.contains(dependency));
    let closed = &*deferred - &still_open;
    if !is_first && closed.is_empty() {
        return;
    }
    let accepted = accepted.to_mut();
    replace(accepted, present, |route, key| {
        let depends_on = |all: &BTreeSet<Dependency>| Dependency::any_is_needed_by(all, key);
        route.protocol != Protocol::Unknown
            && !is_watched(key)
            && (is_first || depends_on(&closed))
            && !depends_on(&still_open)
    });
    accepted.sections.extend(
        present
            .sections
            .get_key_value(&ROUTES.into())
            .map(|(name, read)| (name.clone(), read.clone())),
    );
    *deferred = still_open;
}
