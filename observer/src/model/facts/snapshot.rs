//! The covered part of a network, for people and programs to read, and its fingerprint.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fingerprint::section_fingerprint;
use crate::model::network::BridgeSupport;
use crate::model::network::link_kind::LinkKind;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::{BRIDGE, CNI};
use crate::model::paths::egress::Egress;
use crate::model::paths::summary::PathSummary;
use crate::model::shared::{SharedList, SharedMap};

/// What `netdrift snapshot` prints, and `netdrift diff` compares.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub fingerprint: String,
    pub links: Vec<LinkSummary>,
    pub routes: SharedList<String>,
    pub rules: SharedList<String>,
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
    pub paths: SharedList<PathSummary>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SectionSummary {
    pub fingerprint: String,
    pub facts: SectionFacts,
    /// The entries in use, for each list whose text says something else. They are not hashed.
    #[serde(default, skip_serializing_if = "SharedMap::is_empty")]
    pub in_use: SectionFacts,
    /// The lines behind each fact that has any. They are private.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<Name, Listing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

/// The names and values of a section's facts, as text.
pub type SectionFacts = SharedMap<Name, Name>;

/// One line for each fact, with its name and its value.
pub fn plain_lines(facts: &SectionFacts) -> Vec<String> {
    facts.iter().map(|(name, value)| format!("{name} {value}").trim_end().to_owned()).collect()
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
    pub addresses: Arc<[String]>,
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
        for (name, facts) in
            [(BRIDGE, SectionFacts::from_iter([(support, value.text)])), (CNI, plugins.collect())]
        {
            let fingerprint = section_fingerprint(&facts);
            self.sections.entry(name.into()).or_insert(SectionSummary {
                fingerprint,
                facts,
                in_use: SectionFacts::default(),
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
}
