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

/// With the baseline's link ids. `None` for a route through a link that the baseline lacks.
pub fn as_accepted(route: &Route, present: &Network, ids: &HashMap<Name, LinkId>) -> Option<Route> {
    let renumber = |hop: Hop| Some(Hop { link: *ids.get(present.name_of(hop.link)?)?, ..hop });
    let hops = present.hops_of(route).into_iter().map(renumber).collect::<Option<_>>()?;
    Some(Route { hops, nexthop: None, ..route.clone() })
}

/// A route through a link that the baseline lacks is left out: undoing that drift removes it.
pub fn add(accepted: &mut Network, present: &Network, is_new: impl Fn(&Route) -> bool) {
    let ids = ids_by_name(accepted);
    let new = present.all_routes().filter(|route| is_new(route));
    new.filter_map(|route| as_accepted(route, present, &ids))
        .for_each(|route| accepted.add_route(route));
}

/// Makes the routes that `is_meant` picks what they are now.
fn replace(
    accepted: &mut Network,
    present: &Network,
    is_meant: impl Fn(&Route, &RouteKey) -> bool,
) {
    let picks = |network: &Network, route: &Route| {
        route_key(network, route).is_some_and(|key| is_meant(route, &key))
    };
    let names = Network { links: accepted.links.clone(), ..Network::default() };
    accepted.retain_routes(|route| !picks(&names, route));
    add(accepted, present, |route| picks(present, route));
}

/// What the `routes` section compared already is left as it is, since it may have drifted.
pub fn of_new_prefixes(
    accepted: &mut Network,
    present: &Network,
    [known, new]: [&[IpNet]; 2],
    scope: &Scope,
) {
    if new.is_empty() {
        return;
    }
    let before = Scope { watched_routes: known.to_vec(), ..scope.clone() };
    let [own, now] = [&*accepted, present].map(|network| Coverage::new(network, &before));
    let (both, were_compared) = (
        Coverage::of_both(Pair::new(accepted, present), &before),
        accepted.has_static_routes() && present.has_static_routes(),
    );
    replace(accepted, present, |route, key| {
        let is_in = |prefixes: &[IpNet]| route_is_wanted(key.slot.destination, key.kind, prefixes);
        let was_compared = (route.protocol.is_static() && both.includes_route(key, &before))
            || (own.leads_to_own_subnet(key) && now.leads_to_own_subnet(key));
        is_in(new) && !is_in(known) && !(were_compared && was_compared)
    });
}

/// Gives each route that release 0.1.0 stored its protocol and options, once it is seen.
pub fn complete(accepted: &mut Cow<Network>, present: &Network) {
    let unknown = accepted.all_routes().filter(|route| route.protocol == Protocol::Unknown);
    let twin = |route: &Route| {
        let key = route_key(accepted, route)?;
        let mut like = present.routes.get(&route.slot)?.iter();
        let twin = like.find(|other| route_key(present, other).as_ref() == Some(&key))?;
        let (protocol, options) = (twin.protocol, twin.options.clone());
        (protocol != Protocol::Unknown).then(|| Route { protocol, options, ..route.clone() })
    };
    for completed in unknown.filter_map(twin).collect::<Vec<Route>>() {
        let slot = accepted.to_mut().routes.get_mut(&completed.slot).into_iter().flatten();
        slot.filter(|own| own.is_same(&completed)).for_each(|own| *own = completed.clone());
    }
}

/// Adopts the `routes` section, but for what hangs on open drift. That is `deferred`, and is adopted
/// when the drift closes.
pub fn of_section(
    accepted: &mut Cow<Network>,
    deferred: &mut BTreeSet<Dependency>,
    present: &Network,
    is_watched: impl Fn(&RouteKey) -> bool,
    open: impl FnOnce(&Network) -> BTreeSet<Dependency>,
) {
    let is_first = !accepted.has_static_routes();
    if !present.has_static_routes() || (!is_first && deferred.is_empty()) {
        return;
    }
    let mut still = open(accepted);
    still.retain(|dependency| is_first || deferred.contains(dependency));
    let closed = &*deferred - &still;
    if !is_first && closed.is_empty() {
        return;
    }
    let accepted = accepted.to_mut();
    replace(accepted, present, |route, key| {
        let hangs_on = |all: &BTreeSet<Dependency>| Dependency::any_holds_up(all, key);
        route.protocol != Protocol::Unknown
            && !is_watched(key)
            && (is_first || hangs_on(&closed))
            && !hangs_on(&still)
    });
    accepted.sections.extend(
        present
            .sections
            .get_key_value(&ROUTES.into())
            .map(|(name, read)| (name.clone(), read.clone())),
    );
    *deferred = still;
}
