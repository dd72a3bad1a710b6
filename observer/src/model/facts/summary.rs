//! Keeps a snapshot up to date. Only what differs from the last one is put into words again.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::basis::Basis;
use super::delta::Delta;
use super::extract::named_hops;
use super::fingerprint::{
    ESCAPE, V1Lines, digest, fingerprint, path_line, section_fingerprint, v1_entry,
};
use super::key::Key;
use super::scope::Scope;
use super::snapshot::{LinkSummary, SectionFacts, SectionSummary, Snapshot};
use super::text::subject_of;
use super::value::{Facts, Value};
use crate::model::network::Link;
use crate::model::network::list_reading::NO_ENTRIES;
use crate::model::network::name::Name;
use crate::model::network::route::{Route, Slot};
use crate::model::network::rule::Rule;
use crate::model::network::section::{ROUTES, Section};
use crate::model::pair::Pair;
use crate::model::paths::path::{Destination, Path, PathKey};
use crate::model::paths::summary::PathSummary;
use crate::model::shared::{SharedList, SharedMap};

/// A snapshot, with what it was made from and the text behind its hashes.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub basis: Basis,
    pub snapshot: Arc<Snapshot>,
    /// The lines of all but the routes and rules, whose texts are in the snapshot.
    v1_lines: V1Lines,
    path_lines: SharedList<String>,
}

impl Snapshot {
    pub fn new(basis: Basis) -> Self {
        Arc::unwrap_or_clone(Summary::default().follow(basis).snapshot)
    }
}

impl Summary {
    /// Returns the one to `follow` for `basis`: this summary, or the baseline's if the routes have gone back
    /// to that. Its text is then shared, and not made a second time.
    pub fn or_nearer<'a>(&'a self, accepted: &'a Self, basis: &Basis) -> &'a Self {
        let is_nearer = basis
            .network
            .routes
            .is_nearer_to(&accepted.basis.network.routes, &self.basis.network.routes);
        if is_nearer && accepted.is_usable_for(basis) { accepted } else { self }
    }

    fn is_usable_for(&self, basis: &Basis) -> bool {
        let (known, network) = (&self.basis.network, &basis.network);
        self.basis.has_rules_of(basis)
            && known.has_static_routes() == network.has_static_routes()
            && known.sections.keys().eq(network.sections.keys())
    }

    /// Returns the summary of `basis`. Any summary gives the same result, and a similar one gives it sooner.
    pub fn follow(&self, basis: Basis) -> Self {
        let (empty, network) = (Self::default(), &basis.network);
        let last = if self.is_usable_for(&basis) { self } else { &empty };
        let (bases, known) = (Pair::new(&last.basis, &basis), &*last.snapshot);
        let (networks, delta) = (bases.map(|basis| &basis.network), Basis::delta(bases));

        let facts = bases.map(|basis| listed_facts(&delta, basis));
        let mut v1_lines = last.v1_lines.clone();
        let is_listed = |(key, _): &(&Key, &Value)| !matches!(key, Key::Route(_) | Key::Rule(_));
        let lines = facts
            .as_ref()
            .map(|facts| facts.iter().filter(is_listed).filter_map(v1_entry).collect());
        apply(lines, &mut v1_lines);
        let routes = known.routes.follow(
            networks.map(|network| &network.routes),
            |slots| delta.slots.range(slots).next().is_some(),
            |slots| route_texts(slots, &basis),
        );
        let rules = known.rules.follow_set(
            networks.map(|network| &network.rules),
            |rules| delta.rules.range(rules).next().is_some(),
            |rule: &Rule| {
                basis.coverage.includes_rule(rule, &basis.scope).then(|| rule.to_string())
            },
        );
        let is_same = (&v1_lines, &routes, &rules) == (&last.v1_lines, &known.routes, &known.rules);
        let fingerprint = match is_same && !known.fingerprint.is_empty() {
            true => known.fingerprint.clone(),
            false => v1_fingerprint(&v1_lines, (&routes, &rules), &basis),
        };

        let answers = networks.map(|network| &network.paths.answers);
        let path_lines = last.path_lines.follow(
            answers,
            |_| false,
            |paths| {
                vec![
                    paths
                        .iter()
                        .map(|(key, path)| path_line(key, path))
                        .collect::<Vec<String>>()
                        .concat(),
                ]
            },
        );
        // Whether a half of the Internet is listed depends on the other half, which another chunk can hold.
        let has_internet = |keys: RangeInclusive<&PathKey>| {
            matches!(keys.start().destination, Destination::Internet(_))
        };
        let paths = known.paths.follow(answers, has_internet, |paths: &[(PathKey, Path)]| {
            PathSummary::list(paths, &network.paths)
        });

        let sections = sections(&known.sections, facts, &basis);
        let fingerprints = sections.iter().map(|(name, section)| (name, &*section.fingerprint));
        let snapshot = Snapshot {
            host: network.host_name.clone(),
            digest: digest(&fingerprint, fingerprints, path_lines.iter()),
            links: links(&known.links, &delta, &basis),
            bridge: network.bridge_support(),
            cni_plugins: network.cni_plugins().cloned().collect(),
            egress: network.egress.clone(),
            fingerprint,
            routes,
            rules,
            sections,
            paths,
        };
        Self { basis, snapshot: Arc::new(snapshot), v1_lines, path_lines }
    }
}

/// Replaces the old entries with the new ones. Those that are in both are left alone, and so stay shared.
fn apply<K: Ord + Clone, V: Clone + PartialEq>(
    entries: Pair<SharedMap<K, V>>,
    map: &mut SharedMap<K, V>,
) {
    if map.is_empty() {
        return *map = entries.new;
    }
    for (key, values) in SharedMap::differences(entries.as_ref()) {
        map.set(key.clone(), values.new.cloned());
    }
}

/// The facts of the objects in `delta`, without those of the routes that only `route_texts` needs.
fn listed_facts(delta: &Delta, Basis { network, coverage, scope }: &Basis) -> Facts {
    let is_in_section = |route: &Route| {
        !route.options.is_empty()
            || (route.protocol.is_static() && !scope.always_keeps_route(&route.slot, route.kind))
    };
    coverage.facts_of(delta, (network, scope), network.has_static_routes(), is_in_section)
}

/// The text of each route of the `v1:` fingerprint, in the order that their keys would have.
fn route_texts(
    slots: &[(Slot, Vec<Route>)],
    Basis { network, coverage, scope }: &Basis,
) -> Vec<String> {
    let text = |route: &Route| {
        let hops =
            scope.covers_route(&route.slot, route.kind).then(|| named_hops(network, route))??;
        coverage.has_any_device(hops.iter().map(|(name, _)| name)).then(|| route.describe(&hops))
    };
    let in_slot = |(_, routes): &(Slot, Vec<Route>)| {
        let mut texts: Vec<String> = routes.iter().filter_map(text).collect();
        texts.sort();
        texts.dedup();
        texts
    };
    slots.iter().flat_map(in_slot).collect()
}

fn v1_fingerprint(
    lines: &V1Lines,
    (routes, rules): (&SharedList<String>, &SharedList<String>),
    Basis { network, coverage, scope }: &Basis,
) -> String {
    let names = network.links.values().map(|link| &link.name);
    if names.chain(network.rules.iter().flat_map(Rule::devices)).all(|name| !name.contains(ESCAPE))
    {
        return fingerprint(lines, routes.iter(), rules.iter());
    }
    // With such a name, the texts of routes and rules differ from their `v1:` form, and sort differently.
    let facts = coverage.facts_of(&Delta::of_all([network]), (network, scope), false, |_| true);
    fingerprint(&facts.iter().filter_map(v1_entry).collect(), [].iter(), [].iter())
}

fn links(known: &[LinkSummary], delta: &Delta, basis: &Basis) -> Vec<LinkSummary> {
    let Basis { network, coverage, scope } = basis;
    let summary = |link: &Link| {
        let has_new_addresses = !delta.links.get(&link.name)?.is_empty();
        let addresses = match known.binary_search_by(|other| other.name.cmp(&link.name)) {
            Ok(at) if !has_new_addresses => known[at].addresses.clone(),
            _ => (network.addresses_on(link.id))
                .filter(|address| address.is_fact() && !scope.ignores_address(address.ip()))
                .map(|address| address.id.cidr.to_string())
                .collect(),
        };
        coverage.has_device(&link.name).then(|| LinkSummary {
            name: link.name.clone(),
            kind: link.kind.clone(),
            up: link.up,
            carrier: link.carrier,
            usable: coverage.is_usable(link),
            mtu: link.mtu,
            master: link.master.and_then(|id| network.name_of(id)).cloned(),
            mac: link.permanent_mac.clone(),
            addresses,
        })
    };
    let kept = known.iter().filter(|link| !delta.links.contains_key(&link.name)).cloned();
    let mut links: Vec<LinkSummary> =
        kept.chain(network.links.values().filter_map(summary)).collect();
    links.sort_by(|a, b| a.name.cmp(&b.name));
    links
}

/// Returns the section that lists a fact and the fact's name there, or `None` if no section does.
fn listing_of(key: &Key, value: &Value, scope: &Scope) -> Option<(Name, Name)> {
    let section = match key {
        Key::Section(fact) => {
            let (description, name) = (fact.description(), &fact.name);
            let is_implied = description
                .when_absent(name)
                .is_some_and(|absent| absent.text.as_str() == value.as_text());
            return (description.is_in_snapshot(name) && !is_implied)
                .then(|| (fact.section.clone(), name.clone()));
        }
        Key::Route(route) if !scope.always_keeps_route(&route.slot, route.kind) => ROUTES,
        Key::SubnetRoute(..) if *value != Value::Missing => return None,
        _ => key.section().filter(|_| !key.is_history_only())?,
    };
    Some((section.into(), Name::from_escaped(subject_of(key))))
}

/// Replaces the old `facts` with the new ones in the `known` sections.
fn sections(
    known: &BTreeMap<Name, SectionSummary>,
    facts: Pair<Facts>,
    Basis { network, scope, .. }: &Basis,
) -> BTreeMap<Name, SectionSummary> {
    let mut listed = facts.map(|facts| {
        let mut listed: BTreeMap<Name, SectionFacts> = BTreeMap::new();
        for (key, value) in facts {
            if let Some((section, name)) = listing_of(&key, &value, scope) {
                let text = if let Value::Text(text) = value {
                    text
                } else {
                    Name::from_escaped(value.to_string())
                };
                listed.entry(section).or_default().insert(name, text);
            }
        }
        listed
    });
    let summary = |(title, section): (&Name, &Section)| {
        let known = known.get(title);
        let mut facts = known.map(|known| known.facts.clone()).unwrap_or_default();
        apply(listed.as_mut().map(|listed| listed.remove(title).unwrap_or_default()), &mut facts);
        let fingerprint =
            known.filter(|known| known.facts == facts).map(|known| known.fingerprint.clone());
        let fingerprint = fingerprint.unwrap_or_else(|| section_fingerprint(&facts));
        let in_use = section.facts.iter().filter_map(|(name, fact)| {
            let (in_use, text) = (fact.value.reading.as_ref()?.text_in_use(), facts.get(name)?);
            // A program's own default for an empty list is no entry of that list.
            (in_use != *text && text.as_str() != NO_ENTRIES).then(|| (name.clone(), in_use))
        });
        let listings = section.facts.iter().filter_map(|(name, fact)| {
            let listing = fact.value.listing.as_ref().filter(|_| facts.contains_key(name))?;
            Some((name.clone(), listing.clone()))
        });
        let (in_use, listings, error) =
            (in_use.collect(), listings.collect(), section.error.clone());
        (title.clone(), SectionSummary { fingerprint, facts, in_use, listings, error })
    };
    network.sections.iter().map(summary).collect()
}
