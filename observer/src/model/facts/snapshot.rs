//! The covered part of a network, for people and programs to read, and its fingerprint.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::coverage::Coverage;
use super::fingerprint::{digest, fingerprint, section_fingerprint};
use super::key::Key;
use super::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::Section;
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
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SectionSummary {
    pub(crate) fingerprint: String,
    pub(crate) facts: BTreeMap<Name, Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<String>,
}

impl SectionSummary {
    fn of(section: &Section) -> Self {
        let facts =
            section.facts.iter().map(|(name, fact)| (name.clone(), fact.value.text.clone()));
        Self {
            fingerprint: section_fingerprint(section),
            facts: facts.collect(),
            error: section.error.clone(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
    pub fn state(&self) -> &'static str {
        match (self.up, self.usable) {
            (false, _) => "down",
            (true, false) => "no carrier",
            (true, true) => "up",
        }
    }
}

impl Snapshot {
    pub fn of(network: &Network, coverage: &Coverage, scope: &Scope) -> Self {
        let facts = coverage.facts(network, scope);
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
        let (mut routes, mut rules) = (Vec::new(), Vec::new());
        for key in facts.keys() {
            match key {
                Key::Address(device, cidr, _) => {
                    if let Some(link) = links.get_mut(device) {
                        link.addresses.push(cidr.to_string());
                    }
                }
                Key::Route(route) => routes.push(route.text.clone()),
                Key::Rule(rule) => rules.push(rule.to_string()),
                _ => {}
            }
        }
        let fingerprint = fingerprint(&facts);
        let sections = network
            .sections
            .iter()
            .map(|(name, section)| (name.clone(), SectionSummary::of(section)));
        Self {
            host: network.host_name.clone(),
            digest: digest(&fingerprint, &network.sections),
            sections: sections.collect(),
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
