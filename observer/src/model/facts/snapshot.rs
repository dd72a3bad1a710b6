//! The covered part of a network, for people and programs to read, and its fingerprint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::fingerprint::{digest, fingerprint, fingerprint_with_routes, section_fingerprint};
use super::key::{Facts, Key, MISSING};
use super::path_summary::PathSummary;
use super::scope::Scope;
use super::text::subject_of;
use super::v1_routes::v1_routes;
use crate::model::network::name::Name;
use crate::model::network::route::Route;
use crate::model::network::section::{BRIDGE, BRIDGE_FACT, CNI, ROUTES, SETTINGS, SYSCTL};
use crate::model::network::{BridgeSupport, Egress, Network};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub fingerprint: String,
    pub links: Vec<LinkSummary>,
    pub routes: Vec<String>,
    pub rules: Vec<String>,
    pub bridge: BridgeSupport,
    pub cni_plugins: Vec<Name>,
    pub egress: Egress,
    // A daemon of release 0.1.0, not yet restarted after an upgrade, sends none of the rest.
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
    pub(crate) fingerprint: String,
    pub(crate) facts: BTreeMap<Name, Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

/// The section that lists a fact, and its name there.
fn place_in_sections(key: &Key, value: &str, scope: &Scope) -> Option<(Name, Name)> {
    let section = match key {
        Key::Bridge => return Some((BRIDGE.into(), BRIDGE_FACT.into())),
        Key::CniPlugin(_) => CNI,
        Key::Section(section, _) => section,
        Key::Sysctl(_) => SYSCTL,
        Key::Setting(..) if !key.is_history_only() => SETTINGS,
        Key::Route(route) if !scope.always_holds(&route.slot, route.kind) => ROUTES,
        Key::RouteOptions(_) => ROUTES,
        Key::SubnetRoute(..) if value == MISSING => ROUTES,
        _ => return None,
    };
    Some((section.into(), Name::from_escaped(subject_of(key))))
}

fn sections_of(network: &Network, facts: &Facts, scope: &Scope) -> BTreeMap<Name, SectionSummary> {
    let mut listed: BTreeMap<Name, BTreeMap<Name, Name>> = BTreeMap::new();
    for (key, value) in facts {
        if let Some((section, name)) = place_in_sections(key, value, scope) {
            listed.entry(section).or_default().insert(name, Name::from_escaped(value.clone()));
        }
    }
    let summaries = network.sections.iter().map(|(name, section)| {
        let facts = listed.remove(name).unwrap_or_default();
        let (fingerprint, error) = (section_fingerprint(&facts), section.error.clone());
        (name.clone(), SectionSummary { fingerprint, facts, error })
    });
    summaries.collect()
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LinkSummary {
    pub name: Name,
    pub kind: Name,
    pub up: bool,
    pub carrier: bool,
    pub usable: bool,
    pub mtu: u32,
    pub master: Option<Name>,
    pub mac: Option<String>,
    pub addresses: Vec<String>,
}

impl LinkSummary {
    /// A shape has none for a bridge whose MTU follows its containers.
    pub(crate) fn known_mtu(&self) -> Option<u32> {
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
    /// How many things it lists.
    pub(crate) fn size(&self) -> usize {
        let on_links: usize = self.links.iter().map(|link| 1 + link.addresses.len()).sum();
        let in_sections: usize = self.sections.values().map(|section| section.facts.len()).sum();
        on_links + in_sections + self.routes.len() + self.rules.len() + self.paths.len()
    }

    pub fn of(network: &Network, coverage: &Coverage, scope: &Scope) -> Self {
        let is_in_section = |route: &&Route| {
            !route.options.is_empty()
                || (route.protocol.is_static() && !scope.always_holds(&route.slot, route.kind))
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
            digest: digest(&fingerprint, fingerprints),
            sections,
            paths: PathSummary::of_all(&network.paths),
            fingerprint,
            links: links.into_values().collect(),
            routes,
            rules,
            bridge: network.host.bridge,
            cni_plugins: network.host.cni_plugins.iter().cloned().collect(),
            egress: network.egress.clone(),
        }
    }
}
