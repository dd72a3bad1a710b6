//! What the node can do for containers.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::name::Name;
use super::section::{BRIDGE, BRIDGE_FACT, CNI, Section, SectionFact, Sections, Value};
use crate::model::words::words;

words! {
    #[derive(Default)]
    BridgeSupport { Available = "available", Loadable = "loadable", #[default] Absent = "absent" }
}

/// The `bridge` and `cni` sections, typed for the checks that need them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Host {
    pub bridge: BridgeSupport,
    pub cni_plugins: BTreeSet<Name>,
}

impl BridgeSupport {
    /// The kernel is the one place to look for it.
    pub(crate) const PLACE: &str = "kernel";

    /// Loading the module on first use is not drift, so that is only a detail.
    pub(crate) fn as_fact(self) -> (Name, Value) {
        let text = if self == Self::Absent { "unsupported" } else { "supported" };
        (BRIDGE_FACT.into(), Value { text: text.into(), detail: Some(self.as_str().into()) })
    }
}

impl Host {
    pub(crate) fn of(sections: &Sections) -> Self {
        let facts = |section: &str| {
            sections.get(&section.into()).into_iter().flat_map(|section| &section.facts)
        };
        let bridge = facts(BRIDGE)
            .find_map(|(_, fact)| BridgeSupport::from_word(fact.value.detail.as_ref()?));
        Self {
            bridge: bridge.unwrap_or_default(),
            cni_plugins: facts(CNI).map(|(name, _)| name.clone()).collect(),
        }
    }

    /// It does not say which folder a plugin is in, so each is taken to be in all.
    pub(crate) fn to_sections(&self, cni_paths: &[PathBuf]) -> Sections {
        let mut bridge = Section::default();
        bridge.add_place(BridgeSupport::PLACE, [self.bridge.as_fact()]);
        let places: Vec<String> = cni_paths.iter().map(|path| path.display().to_string()).collect();
        let fact = SectionFact { value: Value::default(), places: places.clone() };
        let facts = self.cni_plugins.iter().map(|plugin| (plugin.clone(), fact.clone())).collect();
        Sections::from([
            (BRIDGE.into(), bridge),
            (CNI.into(), Section { places, facts, error: None }),
        ])
    }
}
