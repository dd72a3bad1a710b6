//! The covered part of a network, for people and programs to read, and its fingerprint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::fingerprint::{digest, fingerprint, fingerprint_with_routes, section_fingerprint};
use super::key::Key;
use super::scope::Scope;
use super::text::subject_of;
use super::v1_routes::v1_routes;
use super::value::{Facts, Value};
use crate::model::network::link_kind::LinkKind;
use crate::model::network::list_reading::NO_ENTRIES;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::route::Route;
use crate::model::network::section::{BRIDGE, CNI, ROUTES};
use crate::model::network::{BridgeSupport, Network};
use crate::model::paths::egress::Egress;
use crate::model::paths::summary::PathSummary;

/// What `netdrift snapshot` prints, and `netdrift diff` compares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub fingerprint: String,
    pub links: Vec<LinkSummary>,
    pub routes: Vec<String>,
    pub rules: Vec<String>,
    pub bridge: BridgeSupport,
    pub cni_plugins: Vec<Name>,
    pub egress: Egress,
    // The fields below have defaults, since `diff` also reads snapshots of the earliest form, which
    // lack them.
    #[serde(default)]
    pub host: Name,
    #[serde(default)]
    pub digest: String,
    #[serde(default)]
    pub sections: BTreeMap<Name, SectionSummary>,
    #[serde(default)]
    pub paths: Vec<PathSummary>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SectionSummary {
    pub fingerprint: String,
    pub facts: SectionFacts,
    /// The entries in use, for each list whose text says something else. They are not hashed.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub in_use: SectionFacts,
    /// The lines behind each fact that has any. They are private.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<Name, Listing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The names and values of a section's facts, as text.
pub type SectionFacts = BTreeMap<Name, Name>;

/// One line for each fact, with its name and its value.
pub fn plain_lines(facts: &SectionFacts) -> Vec<String> {
    facts.iter().map(|(name, value)| format!("{name} {value}").trim_end().to_owned()).collect()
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

fn sections_of(network: &Network, facts: &Facts, scope: &Scope) -> BTreeMap<Name, SectionSummary> {
    let mut listed: BTreeMap<Name, BTreeMap<Name, Name>> = BTreeMap::new();
    for (key, value) in facts {
        if let Some((section, name)) = listing_of(key, value, scope) {
            listed.entry(section).or_default().insert(name, Name::from_escaped(value.to_string()));
        }
    }
    let summaries = network.sections.iter().map(|(name, section)| {
        let facts = listed.remove(name).unwrap_or_default();
        let (fingerprint, error) = (section_fingerprint(&facts), section.error.clone());
        let in_use = facts.iter().filter_map(|(fact, text)| {
            let in_use = network.list_reading(name, fact)?.text_in_use();
            // A program's own default for an empty list is no entry of that list.
            (in_use != *text && text.as_str() != NO_ENTRIES).then(|| (fact.clone(), in_use))
        });
        let in_use = in_use.collect();
        let listing =
            |fact: &Name| Some((fact.clone(), section.facts.get(fact)?.value.listing.clone()?));
        let listings = facts.keys().filter_map(listing).collect();
        (name.clone(), SectionSummary { fingerprint, facts, in_use, listings, error })
    });
    summaries.collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LinkSummary {
    pub name: Name,
    pub kind: LinkKind,
    pub up: bool,
    pub carrier: bool,
    pub usable: bool,
    pub mtu: u32,
    pub master: Option<Name>,
    pub mac: Option<String>,
    pub addresses: Vec<String>,
}

impl LinkSummary {
    /// The link's MTU, unless it is left out. A shape sets it to 0 for a bridge whose MTU follows
    /// its containers.
    pub fn known_mtu(&self) -> Option<u32> {
        Some(self.mtu).filter(|mtu| *mtu != 0)
    }

    pub fn state(&self) -> &'static str {
        match (self.up, self.usable) {
            (false, _) => "down",
            (true, false) => "no carrier",
            (true, true) => "up",
        }
    }
}

impl Snapshot {
    /// Fills in the sections `bridge` and `cni` if they are missing. A snapshot of the earliest
    /// form has no sections, and keeps those facts only in the fields `bridge` and `cni_plugins`.
    pub fn with_v1_sections(mut self) -> Self {
        let (support, value) = self.bridge.as_fact();
        let plugins = self.cni_plugins.iter().map(|plugin| (plugin.clone(), Name::default()));
        for (name, facts) in [(BRIDGE, [(support, value.text)].into()), (CNI, plugins.collect())] {
            let fingerprint = section_fingerprint(&facts);
            self.sections.entry(name.into()).or_insert(SectionSummary {
                fingerprint,
                facts,
                in_use: SectionFacts::new(),
                listings: BTreeMap::new(),
                error: None,
            });
        }
        self
    }

    /// Returns the snapshot as someone may see it who may not read the history.
    pub fn without_listings(mut self) -> Self {
        self.sections.values_mut().for_each(|section| section.listings.clear());
        self
    }

    /// The number of links, addresses, routes, rules, paths and section facts in the snapshot.
    pub fn size(&self) -> usize {
        let on_links: usize = self.links.iter().map(|link| 1 + link.addresses.len()).sum();
        let in_sections: usize = self.sections.values().map(|section| section.facts.len()).sum();
        on_links + in_sections + self.routes.len() + self.rules.len() + self.paths.len()
    }

    pub fn new(network: &Network, coverage: &Coverage, scope: &Scope) -> Self {
        let is_in_section = |route: &&Route| {
            !route.options.is_empty()
                || (route.protocol.is_static()
                    && !scope.always_keeps_route(&route.slot, route.kind))
        };
        let in_section = network.all_routes().filter(is_in_section);
        let facts = coverage.facts_with(in_section, network, scope, network.has_static_routes());
        let sections = sections_of(network, &facts, scope);
        let routes = v1_routes(network, coverage, scope);
        let mut links: BTreeMap<&Name, LinkSummary> = BTreeMap::new();
        for link in coverage.links(network) {
            let summary = LinkSummary {
                name: link.name.clone(),
                kind: link.kind.clone(),
                up: link.up,
                carrier: link.carrier,
                usable: coverage.is_usable(link),
                mtu: link.mtu,
                master: link.master.and_then(|id| network.name_of(id)).cloned(),
                mac: link.permanent_mac.clone(),
                addresses: Vec::new(),
            };
            links.insert(&link.name, summary);
        }
        let mut rules: Vec<String> = Vec::new();
        for key in facts.keys() {
            match key {
                Key::Address(device, cidr, _) => {
                    if let Some(link) = links.get_mut(device) {
                        link.addresses.push(cidr.to_string());
                    }
                }
                Key::Rule(rule) => rules.push(rule.to_string()),
                _ => {}
            }
        }
        let fingerprint = fingerprint_with_routes(&facts, routes.iter())
            .unwrap_or_else(|| fingerprint(&coverage.facts(network, scope)));
        let fingerprints = sections.iter().map(|(name, section)| (name, &*section.fingerprint));
        Self {
            host: network.host_name.clone(),
            digest: digest(&fingerprint, fingerprints, &network.paths),
            sections,
            paths: PathSummary::summarize_all(&network.paths),
            fingerprint,
            links: links.into_values().collect(),
            routes,
            rules,
            bridge: network.bridge_support(),
            cni_plugins: network.cni_plugins().cloned().collect(),
            egress: network.egress.clone(),
        }
    }
}
