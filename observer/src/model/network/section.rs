//! Facts that a collector reads, with where it looked for them.

use std::collections::BTreeMap;

use super::name::Name;
use crate::model::attribution::actor::Cause;

pub const BRIDGE: &str = "bridge";
pub const BRIDGE_FACT: &str = "support";
pub const CNI: &str = "cni";
pub const SYSCTL: &str = "sysctl";
pub const DNS: &str = "dns";
pub const NAME_SERVERS: &str = "nameservers";
/// The facts of these two are in the network's routes and links. Their entries among the sections
/// only say that they were read.
pub const ROUTES: &str = "routes";
pub const SETTINGS: &str = "settings";

/// Paths are no section, but `ignore.sections` switches them off by this name.
pub const PATHS: &str = "paths";
/// The sections whose facts are part of the `v1:` fingerprint. No other can ever join it.
pub const V1_SECTIONS: [&str; 2] = [BRIDGE, CNI];

pub type Sections = BTreeMap<Name, Section>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// Where it looked, such as folders. It says nothing about any other location.
    pub locations: Vec<String>,
    pub facts: BTreeMap<Name, SectionFact>,
    /// Why a location could not be read. Its facts are then those of the last read that could.
    pub error: Option<String>,
    /// Who last changed each fact, as far as the collector can tell. This is not stored.
    pub causes: BTreeMap<Name, Cause>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SectionFact {
    pub value: SectionValue,
    /// Where it was found.
    pub locations: Vec<String>,
}

/// Empty where being there is all there is to say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SectionValue {
    pub text: Name,
    /// A finer state that may change by itself. It is never compared or hashed.
    pub detail: Option<Name>,
}

impl SectionValue {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), detail: None }
    }
}

impl SectionFact {
    /// This fact with the locations of `other` too, or `None` if it has them all already.
    pub fn with_locations_of(&self, other: &Self) -> Option<Self> {
        let mut new = other.locations.iter().filter(|one| !self.locations.contains(one)).peekable();
        new.peek()?;
        let locations = self.locations.iter().chain(new).cloned().collect();
        Some(Self { value: self.value.clone(), locations })
    }
}

impl Section {
    /// For a fact that is in several locations, the first one's value counts.
    pub fn add_location(
        &mut self,
        location: &str,
        facts: impl IntoIterator<Item = (Name, SectionValue)>,
    ) {
        include(&mut self.locations, location);
        for (name, value) in facts {
            let fact =
                self.facts.entry(name).or_insert(SectionFact { value, locations: Vec::new() });
            include(&mut fact.locations, location);
        }
    }

    /// `None` if it did not look there.
    pub fn facts_at(&self, location: &str) -> Option<Vec<(Name, SectionValue)>> {
        let has = |locations: &[String]| locations.iter().any(|known| known == location);
        let there = self.facts.iter().filter(|(_, fact)| has(&fact.locations));
        has(&self.locations)
            .then(|| there.map(|(name, fact)| (name.clone(), fact.value.clone())).collect())
    }

    /// A difference means something only if one side looked where the other found the fact.
    pub fn can_compare(&self, other: &Self, name: &Name) -> bool {
        [(self, other), (other, self)].into_iter().any(|(finder, looker)| {
            let fact = finder.facts.get(name);

            fact.is_some_and(|SectionFact { locations, .. }| {
                locations.iter().any(|location| looker.locations.contains(location))
            })
        })
    }

    /// For facts whose location was not recorded: takes them to have been where they are now.
    pub fn narrow_locations(&mut self, present: &Self) {
        for (name, own) in &mut self.facts {
            if let Some(fact) = present.facts.get(name) {
                own.locations.clone_from(&fact.locations);
            }
        }
    }
}

fn include(locations: &mut Vec<String>, location: &str) {
    if !locations.iter().any(|known| known == location) {
        locations.push(location.to_owned());
    }
}
