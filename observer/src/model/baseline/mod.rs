//! The baseline: the accepted network, with a record of what was looked at when it was taken.
//!
//! `drift` compares the present network with the baseline and makes the findings. It leaves out the
//! harmless differences that `order` and `model::managed` recognise. The baseline changes
//! in two ways: `acceptance` takes in drift that an operator or a rule accepts, and `adoption`
//! takes in what netdrift looks at for the first time. `lifecycle` decides when a baseline is
//! learnt, replaced and written.

pub mod acceptance;
pub mod adoption;
pub mod dependency;
pub mod drift;
pub mod lifecycle;
pub mod order;
pub mod route_causes;

#[cfg(test)]
mod tests;

use std::borrow::Cow;
use std::collections::BTreeSet;

use ipnet::IpNet;
use jiff::Timestamp;

use self::acceptance::copy::copy_facts;
use self::adoption::details::Drift;
use self::adoption::{details, links, routes};
use self::dependency::Dependency;
use self::drift::Precomputed;
use super::facts::snapshot::Snapshot;
use super::findings::Finding;
use super::managed::{floating, handover};
use super::network::{Link, Network, router_mtu};
use super::owners::is_bulk_device;
use super::pair::Pair;
use super::paths;
use super::paths::egress::{Egress, Exit};
use crate::model::attribution::cause::Causes;
use crate::model::facts::basis::Basis;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::{Scope, any_contains};
use crate::model::network::name::Name;
use crate::model::network::route::KeptRoutes;
use crate::model::paths::destinations::{FAR_IPV4, FAR_IPV6};
use crate::model::words::words;
use crate::sections::describe;

words! {
    BaselineState { Learning = "learning", Accepted = "accepted" }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Baseline {
    pub state: BaselineState,
    pub taken: Timestamp,
    /// The accepted network. It includes what the config ignores, since the config may change.
    pub network: Network,
    /// The prefixes whose routes were watched. Nothing is known about a routing daemon's routes to
    /// other prefixes.
    pub watched_routes: Vec<IpNet>,

    /// The patterns of the workload links that were looked at. A baseline of format 1 has `None`,
    /// until `completed` fills it in.
    pub named_links: Option<Vec<NamePattern>>,
    /// The links, subnets and sources that had open drift when the `routes` section was adopted.
    /// Routes that depend on them are not adopted yet.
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

    /// Returns this baseline with everything added that is looked at for the first time, so that
    /// neither an upgrade nor a wider config is drift. Open drift stays open. Returns `None` if
    /// nothing is new.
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
            links::adopt_newly_named(network.to_mut(), present, known, is_new);
            routes::adopt_new_prefixes(
                network.to_mut(),
                present,
                &self.watched_routes,
                &new_prefixes,
                scope,
            );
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

    /// Fills in what a baseline of format 1 does not record, from the first read after the upgrade.
    /// Returns `None` if nothing is missing. `same_fingerprint` says that this read has the
    /// fingerprint that the previous run saw last.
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
        // Format 1 holds a bulk device's addresses only if the config named the device. It holds
        // every other link in full.
        let has_addresses = |name: &Name| {
            let link = self.network.link_named(name);
            link.is_some_and(|link| self.network.addresses_on(link.id).next().is_some())
        };
        links::adopt_newly_named(&mut network, present, &[], |link| {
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

    /// The baseline as `netdrift snapshot` would have shown it, as far as it can be compared with `present`.
    pub fn comparable_snapshot(&self, present: &Network, scope: &Scope) -> Snapshot {
        Snapshot::new(self.beside(present, scope))
    }

    /// The baseline's network under the given scope, with only the sections and locations that `present`
    /// has read.
    pub fn beside(&self, present: &Network, scope: &Scope) -> Basis {
        let mut network = Network { host_name: present.host_name.clone(), ..self.network.clone() };
        network.sections.retain(|title, _| present.sections.contains_key(title));
        for (title, section) in &mut network.sections {
            let (accepted, current) = (section.clone(), &present.sections[title]);
            if !accepted.locations.iter().all(|location| current.has_location(location)) {
                section.facts.retain(|name, _| accepted.can_compare(current, name));
            }
        }
        let [ipv4, ipv6] = [FAR_IPV4, FAR_IPV6].map(|far| {
            let mut paths = network.paths.answers.iter();
            let (_, path) = paths.find(|(key, path)| key.from.is_none() && path.probe == far)?;
            let route = path.route.as_ref()?;
            Some(Exit { device: route.devices().next()?.clone(), source: route.source })
        });
        network.egress = Egress { ipv4, ipv6 };
        Basis::new(&network, scope)
    }

    /// Returns a finding for each way in which `present` has drifted from the baseline.
    pub fn findings(
        &self,
        known: &Precomputed,
        present: &Network,
        scope: &Scope,
        causes: &Causes,
        now: Timestamp,
    ) -> Vec<Finding> {
        let mut changes =
            drift::changes_with(known, Pair::new(&self.network, present), scope, &self.deferred);
        // A route's key is large, so the copy that its cause has is kept.
        for change in &mut changes {
            change.key =
                causes.get_key_value(&change.key).map_or(&change.key, |(key, _)| key).clone();
        }
        let findings = changes.into_iter().map(|change| drift::finding(change, causes, now));
        findings
            .map(|finding| drift::with_details(finding, Pair::new(&self.network, present)))
            .collect()
    }
}

/// Returns the accepted network with everything added that can join it without an edit of the
/// config, or `None` if there is nothing to add.
fn adopt(
    accepted: &Network,
    deferred: &mut BTreeSet<Dependency>,
    present: &Network,
    scope: &Scope,
) -> Option<Network> {
    let (mut network, deferred_before) = (Cow::Borrowed(accepted), deferred.clone());
    let drift = Drift::new(Box::new(|| {
        drift::changes(Pair::new(accepted, present), scope, &deferred_before)
    }));
    let moved = floating::moved(Pair::new(accepted, present), scope);
    if !moved.is_empty() {
        copy_facts(&moved, present, network.to_mut());
        handover::forget_paths(&moved, present, network.to_mut());
    }
    details::adopt_settings(&mut network, present, &drift);
    details::adopt_leases(&mut network, present);
    details::adopt_sections(&mut network, present, &drift);
    present.sections.keys().for_each(|title| describe(title).adopt(&mut network, present, &drift));
    adoption::attributes::adopt(&mut network, present);
    routes::adopt_section(
        &mut network,
        deferred,
        present,
        |route| scope.always_keeps_route(&route.slot, route.kind),
        |network| Dependency::changed_by(&drift, Pair::new(network, present)),
    );
    router_mtu::adopt(&mut network, present);
    paths::adoption::adopt(&mut network, present, scope, |network| {
        drift::changes(Pair::new(network, present), scope, deferred)
    });
    match network {
        Cow::Owned(network) => Some(network),
        Cow::Borrowed(_) => None,
    }
}

/// The part of a read that is worth storing. Temporary addresses and errors are left out.
pub fn lasting_part(present: &Network, scope: &Scope) -> Network {
    // Editing copies of the tables leaves whatever is stored as it is shared with the read.
    let Network { links, addresses, routes, rules, .. } = present.clone();
    let mut network = Network { links, addresses, routes, rules, ..Network::default() };
    for link in present.links.values() {
        network.links.set(link.id, Some(details::lasting_link(present, link)));
    }
    let has_addresses = |link: &Link| !is_bulk_device(link) || scope.names_link(link);
    network.addresses.retain(|id, address| {
        address.is_worth_storing() && present.links.get(&id.link).is_some_and(has_addresses)
    });
    let held = if present.has_static_routes() { KeptRoutes::All } else { KeptRoutes::None };
    for (slot, routes) in &present.routes {
        if routes.iter().any(|route| route.nexthop.is_some() || !scope.keeps_route(route, held)) {
            network.routes.remove(slot);
            let kept = routes.iter().filter(|route| scope.keeps_route(route, held));
            kept.for_each(|route| network.add_route(present.resolved(route)));
        }
    }
    network.sections = details::lasting_sections(present);
    network.paths.answers = present.paths.answers.clone();
    network.firewall = present.firewall.with_only(present.firewall.layout.order.clone()).into();
    network.runs_vrrp = present.runs_vrrp;
    network
}
