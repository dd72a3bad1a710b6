//! Facts that a collector reads, with where it looked for them.

use std::collections::BTreeMap;

use super::name::Name;

pub(crate) const BRIDGE: &str = "bridge";
pub(crate) const BRIDGE_FACT: &str = "support";
pub(crate) const CNI: &str = "cni";
pub(crate) const SYSCTL: &str = "sysctl";
pub(crate) const DNS: &str = "dns";
pub(crate) const NAME_SERVERS: &str = "nameservers";
/// The facts of these two are in the network's routes and links. Their entries among the sections
/// only say that they were read.
pub(crate) const ROUTES: &str = "routes";
pub(crate) const SETTINGS: &str = "settings";

pub(crate) type Sections = BTreeMap<Name, Section>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// Where it looked, such as folders. It says nothing about any other place.
    pub(crate) places: Vec<String>,
    pub(crate) facts: BTreeMap<Name, SectionFact>,
    /// Why a place could not be read. Its facts are then those of the last read that could.
    pub(crate) error: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SectionFact {
    pub(crate) value: Value,
    /// Where it was found.
    pub(crate) places: Vec<String>,
}

/// Empty where being there is all there is to say.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Value {
    pub(crate) text: Name,
    /// A finer state that may change by itself. It is never compared or hashed.
    pub(crate) detail: Option<Name>,
}

impl Value {
    pub(crate) fn of(text: &str) -> Self {
        Self { text: text.into(), detail: None }
    }
}

impl Section {
    /// For a fact that is in several places, the first one's value counts.
    pub(crate) fn add_place(
        &mut self,
        place: &str,
        facts: impl IntoIterator<Item = (Name, Value)>,
    ) {
        include(&mut self.places, place);
        for (name, value) in facts {
            let fact = self.facts.entry(name).or_insert(SectionFact { value, places: Vec::new() });
            include(&mut fact.places, place);
        }
    }

    /// `None` if it did not look there.
    pub(crate) fn facts_at(&self, place: &str) -> Option<Vec<(Name, Value)>> {
        let has = |places: &[String]| places.iter().any(|known| known == place);
        let there = self.facts.iter().filter(|(_, fact)| has(&fact.places));
        has(&self.places)
            .then(|| there.map(|(name, fact)| (name.clone(), fact.value.clone())).collect())
    }

    /// A difference means something only if one side looked where the other found the fact.
    pub(crate) fn can_compare(&self, other: &Self, name: &Name) -> bool {
        [(self, other), (other, self)].into_iter().any(|(finder, looker)| {
            let fact = finder.facts.get(name);
            // Only a `Host` that was built by hand gives a fact with no place.
            fact.is_some_and(|SectionFact { places, .. }| {
                places.is_empty() || places.iter().any(|place| looker.places.contains(place))
            })
        })
    }

    /// Takes in what `present` found in places not looked at before. Other differences stay.
    pub(crate) fn adopt_new_places(&mut self, present: &Self) {
        for (name, fact) in &present.facts {
            if !self.can_compare(present, name) {
                self.facts.insert(name.clone(), fact.clone());
            } else if let Some(own) = self.facts.get_mut(name) {
                fact.places.iter().for_each(|place| include(&mut own.places, place));
            }
        }
        present.places.iter().for_each(|place| include(&mut self.places, place));
    }

    /// For facts whose place was not recorded: takes them to have been where they are now.
    pub(crate) fn narrow_places(&mut self, present: &Self) {
        for (name, own) in &mut self.facts {
            if let Some(fact) = present.facts.get(name) {
                own.places.clone_from(&fact.places);
            }
        }
    }
}

fn include(places: &mut Vec<String>, place: &str) {
    if !places.iter().any(|known| known == place) {
        places.push(place.to_owned());
    }
}
