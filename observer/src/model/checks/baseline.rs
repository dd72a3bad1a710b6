//! The accepted network, and how the present differs from it.

use std::collections::{HashMap, HashSet};
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use jiff::Timestamp;

use super::finding::{Finding, Severity, Source};
use crate::model::attribution::cause::{Cause, Causes};
use crate::model::facts::coverage::{Coverage, is_bulk_device};
use crate::model::facts::diff::{Action, Change, diff, join_replacements};
use crate::model::facts::fingerprint::fingerprint;
use crate::model::facts::key::{Facts, Key};
use crate::model::facts::scope::{Scope, any_contains, route_is_wanted};
use crate::model::facts::text::subject_of;
use crate::model::network::name::Name;
use crate::model::network::route::{Hop, Route, RouteKind};
use crate::model::network::{LinkId, Network};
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
    /// Where routes and plugins were looked for. It says nothing about other places.
    pub watched_routes: Vec<IpNet>,
    pub cni_paths: Vec<PathBuf>,
}

impl Baseline {
    pub fn of(present: &Network, scope: &Scope, state: BaselineState, taken: Timestamp) -> Self {
        let mut network = Network {
            links: present.links.clone(),
            rules: present.rules.clone(),
            host: present.host.clone(),
            ..Network::default()
        };
        for link in
            present.links.values().filter(|link| !is_bulk_device(link) || scope.names_link(link))
        {
            let lasting = present.addresses_on(link.id).filter(|address| address.is_lasting());
            network.addresses.extend(lasting.map(|address| (address.id, *address)));
        }
        for route in present.all_routes().filter(|route| {
            route_is_wanted(route.slot.destination, route.kind, &scope.watched_routes)
        }) {
            network.add_route(Route {
                hops: present.hops_of(route),
                nexthop: None,
                ..route.clone()
            });
        }
        Self {
            state,
            taken,
            network,
            watched_routes: scope.watched_routes.clone(),
            cni_paths: scope.declared.cni_paths.clone(),
        }
    }

    /// Takes in what the config has newly begun to look at, so that a new rule is not drift.
    pub fn widened(&self, present: &Network, scope: &Scope) -> Option<Self> {
        let new_prefixes: Vec<IpNet> = scope
            .watched_routes
            .iter()
            .filter(|prefix| !any_contains(&self.watched_routes, prefix))
            .copied()
            .collect();
        if new_prefixes.is_empty() && self.cni_paths == scope.declared.cni_paths {
            return None;
        }
        let mut wider = self.clone();
        let ids: HashMap<&Name, LinkId> =
            self.network.links.values().map(|link| (&link.name, link.id)).collect();
        for route in present.all_routes().filter(|route| {
            !route_is_wanted(route.slot.destination, route.kind, &self.watched_routes)
        }) {
            let renumber =
                |hop: Hop| Some(Hop { link: *ids.get(present.name_of(hop.link)?)?, ..hop });
            if let Some(hops) = present.hops_of(route).into_iter().map(renumber).collect() {
                wider.network.add_route(Route { hops, nexthop: None, ..route.clone() });
            }
        }
        wider.watched_routes.extend(new_prefixes);
        if self.cni_paths != scope.declared.cni_paths {
            wider.cni_paths.clone_from(&scope.declared.cni_paths);
            wider.network.host.cni_plugins.clone_from(&present.host.cni_plugins);
        }
        Some(wider)
    }

    /// Its coverage and its fingerprint under today's rules.
    pub fn under(&self, scope: &Scope) -> (Coverage, String) {
        let coverage = Coverage::of(&self.network, scope);
        let fingerprint = fingerprint(&coverage.facts(&self.network, scope));
        (coverage, fingerprint)
    }

    pub fn findings(
        &self,
        present: &Network,
        scope: &Scope,
        causes: &Causes,
        now: Timestamp,
    ) -> Vec<Finding> {
        let [accepted, current] = facts_without_floating([&self.network, present], scope);
        let changes = join_replacements(diff(&accepted, &current));
        let finding = |change: Change| {
            let cause =
                causes.get(&change.key).or_else(|| indirect_cause(&change, causes, &current));
            let cause = cause.cloned().unwrap_or(Cause::unknown(now));
            let severity =
                if change.action == Action::Added { Severity::Info } else { Severity::Warning };
            let kind = format!("{}_{}", change.key.object(), change.action);
            Finding::new(
                Source::Baseline,
                &kind,
                severity,
                subject_of(&change.key),
                advice(&change),
                cause,
            )
        };
        changes.into_iter().map(finding).collect()
    }
}

fn indirect_cause<'a>(change: &Change, causes: &'a Causes, current: &Facts) -> Option<&'a Cause> {
    match &change.key {
        // The properties of a link that was made anew are its maker's doing.
        Key::Property(name, _) => causes.get(&Key::Link(name.clone())),
        // A route that was replaced earlier is missing now because its replacement went.
        Key::Route(route) if change.action == Action::Removed && route.slot.is_default() => {
            let in_slot = |key: &Key| matches!(key, Key::Route(other) if other.slot == route.slot);
            let removals =
                causes.iter().filter(|(key, _)| in_slot(key) && !current.contains_key(key));
            removals.map(|(_, cause)| cause).max_by_key(|cause| cause.time)
        }
        _ => None,
    }
}

/// A failover is not drift: floating addresses go, with all that exists only for them.
fn facts_without_floating(networks: [&Network; 2], scope: &Scope) -> [Facts; 2] {
    let floating: Vec<IpAddr> =
        scope.declared.floating.iter().map(|floating| floating.address).collect();
    let mut scope = scope.clone();
    scope.ignored_addresses.extend(floating.iter().copied().map(IpNet::from));
    let mut coverage = Coverage::of(networks[0], &scope);
    coverage.merge(&Coverage::of(networks[1], &scope));
    if !floating.is_empty() {
        for name in links_only_for(&floating, networks, &scope) {
            coverage.exclude_device(name);
        }
    }
    let serves_floating = |key: &Key| match key {
        Key::Route(route) => floating.iter().any(|ip| {
            route.source == Some(*ip)
                || (route.kind == RouteKind::Local
                    && !route.slot.is_default()
                    && route.slot.destination.contains(ip))
        }),
        _ => false,
    };
    networks.map(|network| {
        let mut facts = coverage.facts(network, &scope);
        facts.retain(|key, _| !serves_floating(key));
        facts
    })
}

fn links_only_for<'a>(
    floating: &[IpAddr],
    networks: [&'a Network; 2],
    scope: &Scope,
) -> HashSet<&'a Name> {
    let (mut carriers, mut with_own_address) = (HashSet::new(), HashSet::new());
    for network in networks {
        let candidates = network
            .links
            .values()
            .filter(|link| matches!(link.kind.as_str(), "macvlan" | "ipvlan" | "dummy"));
        for link in candidates.filter(|link| !scope.names_link(link)) {
            if link.virtual_router {
                carriers.insert(&link.name);
            }
            for address in network.addresses_on(link.id).filter(|address| address.is_lasting()) {
                if floating.contains(&address.ip()) {
                    carriers.insert(&link.name);
                } else if !address.autoconfigured {
                    with_own_address.insert(&link.name);
                }
            }
        }
    }
    &carriers - &with_own_address
}

fn advice(change: &Change) -> String {
    let Change { key, action, value, old } = change;
    let what = match key {
        Key::Link(name) if old.is_none() => format!("Link {name} ({value})"),
        Key::Link(name) | Key::Property(name, _) => format!("Link {name}"),
        Key::Address(name, ..) => format!("Address {value} on {name}"),
        Key::Route(_) if old.is_some() => "A route".into(),
        Key::Route(_) => format!("Route `{value}`"),
        Key::Rule(_) => format!("Rule `{value}`"),
        Key::Bridge => "Bridge support".into(),
        Key::CniPlugin(name) => format!("CNI plugin {name}"),
    };
    let (news, remedy) = match action {
        Action::Added => ("is not in the baseline".into(), "Remove it"),
        Action::Removed => ("is gone".into(), "Restore it"),
        Action::Changed => (
            format!("changed from `{}` to `{value}`", old.as_deref().unwrap_or_default()),
            "Change it back",
        ),
    };
    format!("{what} {news}. {remedy}, or run `netdrift accept` if this is intended.")
}
