//! The accepted network, with a record of what was looked at when it was taken.

pub mod acceptance;
pub mod adoption;
pub mod dependency;
pub mod drift;
pub mod floating;
pub mod lifecycle;
pub mod order;
pub mod renumbering;
pub mod route_causes;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;

use ipnet::IpNet;
use jiff::Timestamp;

use self::adoption::details::Drift;
use self::adoption::{details, links, routes};
use self::dependency::Dependency;
use self::drift::Known;
use super::findings::Finding;
use super::network::{Link, Network};
use super::owners::is_bulk_device;
use super::pair::Pair;
use super::paths;
use super::paths::egress::{Egress, Exit};
use crate::model::attribution::cause::Causes;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::{Scope, any_contains};
use crate::model::facts::snapshot::Snapshot;
use crate::model::network::name::Name;
use crate::model::network::route::{HeldRoutes, Route};
use crate::model::paths::destinations::{FAR_IPV4, FAR_IPV6};
use crate::model::words::words;

words! {
    BaselineState { Learning = "learning", Accepted = "accepted" }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    pub state: BaselineState,
    pub taken: Timestamp,
    /// With what is ignored today too, since tomorrow's rules may differ.
    pub network: Network,
    /// Where routes were looked for. It says nothing about other prefixes.
    pub watched_routes: Vec<IpNet>,

    /// Which workload links were looked at. `None` from format 1, until `completed` fills it in.
    pub named_links: Option<Vec<NamePattern>>,
    /// Drift that was open when the `routes` section was adopted. What hangs on it was not.
    pub deferred: BTreeSet<Dependency>,
}

impl Baseline {
    pub fn capture(
        present: &Network,
        scope: &Scope,
        state: BaselineState,
        taken: Timestamp,
    ) -> Self {
        let named_links = scope.named_links().cloned().collect();
        Self::new(
            state,
            taken,
            lasting_part(present, scope),
            scope.watched_routes.clone(),
            Some(named_links),
        )
    }

    pub fn new(
        state: BaselineState,
        taken: Timestamp,
        network: Network,
        watched_routes: Vec<IpNet>,
        named_links: Option<Vec<NamePattern>>,
    ) -> Self {
        Self { state, taken, network, watched_routes, named_links, deferred: BTreeSet::new() }
    }

    /// Takes in what is looked at for the first time, so that neither an upgrade nor a wider config
    /// is drift. Open drift stays. `None` if nothing is new.
    pub fn widened(&self, present: &Network, scope: &Scope) -> Option<Self> {
        let named: Vec<NamePattern> = scope.named_links().cloned().collect();
        let known = self.named_links.as_ref().unwrap_or(&named);
        let new_names: Vec<&NamePattern> =
            named.iter().filter(|name| !known.contains(name)).collect();
        let is_new = |prefix: &&IpNet| !any_contains(&self.watched_routes, prefix);
        let new_prefixes: Vec<IpNet> =
            scope.watched_routes.iter().filter(is_new).copied().collect();
        let (mut network, mut deferred) = (Cow::Borrowed(&self.network), self.deferred.clone());
        if !new_names.is_empty() || !new_prefixes.is_empty() {
            let is_new = |link: &Link| new_names.iter().any(|name| name.matches_link(link));
            links::newly_named(network.to_mut(), present, known, is_new);
            let prefixes = [&self.watched_routes[..], &new_prefixes];
            routes::of_new_prefixes(network.to_mut(), present, prefixes, scope);
        }
        let watched_routes = [&self.watched_routes[..], &new_prefixes].concat();
        let adopted = adopt(&network, &mut deferred, present, scope);
        let network = match (adopted, network) {
            (Some(network), _) | (None, Cow::Owned(network)) => network,
            (None, Cow::Borrowed(_)) => return None,
        };
        let named_links = known.iter().chain(new_names).cloned().collect();
        let wider = Self::new(self.state, self.taken, network, watched_routes, Some(named_links));
        Some(Self { deferred, ..wider })
    }

    /// Fills in what format 1 did not record, from the first read after the upgrade. `None` if
    /// nothing is missing. `same_fingerprint` says that the last run saw what this read does.
    pub fn completed(
        &self,
        present: &Network,
        scope: &Scope,
        same_fingerprint: bool,
    ) -> Option<Self> {
        if self.named_links.is_some() {
            return None;
        }
        let mut network = self.network.clone();
        for (name, section) in &mut network.sections {
            present
                .sections
                .get(name)
                .into_iter()
                .for_each(|found| section.narrow_locations(found));
        }
        // Format 1 holds every other link in full, and a bulk device's addresses only if it was named.
        let has_addresses = |name: &Name| {
            let link = self.network.link_named(name);
            link.is_some_and(|link| self.network.addresses_on(link.id).next().is_some())
        };
        links::newly_named(&mut network, present, &[], |link| {
            !same_fingerprint
                && is_bulk_device(link)
                && scope.names_link(link)
                && !has_addresses(&link.name)
        });
        Some(Self {
            network,
            named_links: Some(scope.named_links().cloned().collect()),
            ..self.clone()
        })
    }

    /// Its coverage and its fingerprint under today's rules.
    pub fn under(&self, scope: &Scope) -> (Coverage, String) {
        self.beside(&self.network, scope)
    }

    /// As `under`, without the facts from places where `present` did not look.
    pub fn beside(&self, present: &Network, scope: &Scope) -> (Coverage, String) {
        let coverage = Coverage::new(&self.network, scope);
        let fingerprint = coverage.fingerprint_beside(&self.network, present, scope);
        (coverage, fingerprint)
    }

    /// As `netdrift snapshot` would have shown it, under today's rules and in today's places.
    pub fn snapshot_beside(&self, present: &Network, scope: &Scope) -> Snapshot {
        let mut network = Network { host_name: present.host_name.clone(), ..self.network.clone() };
        let mut sections = std::mem::take(&mut network.sections);
        sections.retain(|title, _| present.sections.contains_key(title));
        for (title, section) in &mut sections {
            let (own, now) = (section.clone(), &present.sections[title]);
            section.facts.retain(|name, _| own.can_compare(now, name));
        }
        network.sections = sections;
        let [ipv4, ipv6] = [FAR_IPV4, FAR_IPV6].map(|far| {
            let mut paths = network.paths.answers.iter();
            let (_, path) = paths.find(|(key, path)| key.from.is_none() && path.probe == far)?;
            let way = path.route.as_ref()?;
            Some(Exit { device: way.devices().next()?.clone(), source: way.source })
        });
        network.egress = Egress { ipv4, ipv6 };
        Snapshot::new(&network, &Coverage::new(&network, scope), scope)
    }

    pub fn findings(
        &self,
        known: &Known,
        present: &Network,
        scope: &Scope,
        causes: &Causes,
        now: Timestamp,
    ) -> Vec<Finding> {
        let changes =
            drift::changes_with(known, Pair::new(&self.network, present), scope, &self.deferred);
        changes.into_iter().map(|change| drift::finding(change, causes, now)).collect()
    }
}

/// What joins a baseline with no edit of the config. `None` if nothing does.
fn adopt(
    accepted: &Network,
    deferred: &mut BTreeSet<Dependency>,
    present: &Network,
    scope: &Scope,
) -> Option<Network> {
    let (mut network, before) = (Cow::Borrowed(accepted), deferred.clone());
    let drift =
        Drift::new(Box::new(|| drift::changes(Pair::new(accepted, present), scope, &before)));
    details::settings(&mut network, present, &drift);
    details::leases(&mut network, present);
    details::sections(&mut network, present, &drift);
    routes::complete(&mut network, present);
    routes::of_section(
        &mut network,
        deferred,
        present,
        |route| scope.always_holds(&route.slot, route.kind),
        |own| Dependency::of_drift(&drift, Pair::new(own, present)),
    );
    paths::adoption::adopt(&mut network, present, scope, |own| {
        drift::changes(Pair::new(own, present), scope, deferred)
    });
    match network {
        Cow::Owned(network) => Some(network),
        Cow::Borrowed(_) => None,
    }
}

/// What is worth storing of a read: no fleeting addresses, nexthop ids or errors.
pub fn lasting_part(present: &Network, scope: &Scope) -> Network {
    let links = present.links.iter().map(|(id, link)| (*id, details::lasting_link(present, link)));
    let mut network =
        Network { links: links.collect(), rules: present.rules.clone(), ..Network::default() };
    for link in
        present.links.values().filter(|link| !is_bulk_device(link) || scope.names_link(link))
    {
        let lasting = present.addresses_on(link.id).filter(|address| address.is_lasting());
        network.addresses.extend(lasting.map(|address| (address.id, *address)));
    }
    let held = if present.has_static_routes() { HeldRoutes::All } else { HeldRoutes::None };
    for route in present.all_routes().filter(|route| scope.holds(route, held)) {
        network.add_route(Route { hops: present.hops_of(route), nexthop: None, ..route.clone() });
    }
    network.compact_routes();
    network.sections = details::lasting_sections(present);
    network.paths.answers = present.paths.answers.clone();
    network
}
