//! Sections: the facts that a collector reads, with the locations where it looked for them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::list_reading::ListReading;
use super::listing::Listing;
use super::name::Name;
use crate::model::attribution::actor::Cause;
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

pub const BRIDGE: &str = "bridge";
pub const BRIDGE_FACT: &str = "support";
pub const CNI: &str = "cni";
pub const SYSCTL: &str = "sysctl";
pub const DNS: &str = "dns";
pub const FIREWALL: &str = "firewall";
pub const NEIGHBOURS: &str = "neighbours";
pub const NAME_SERVERS: &str = "nameservers";
/// The facts of `routes`, and most of `settings`, are kept in the network's routes and links. The entry of
/// `routes` among the sections only records that they were read.
pub const ROUTES: &str = "routes";
pub const SETTINGS: &str = "settings";

/// These are no sections, but `ignore.sections` switches them off by these names. The first includes
/// the others.
pub const PATHS: &str = "paths";
pub const SERVICES: &str = "services";
pub const WORKLOADS: &str = "workloads";
/// The sections whose facts are part of the `v1:` fingerprint. This list can never grow.
pub const V1_SECTIONS: [&str; 2] = [BRIDGE, CNI];

pub type Sections = BTreeMap<Name, Section>;

/// What one collector found in one read.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Section {
    /// The locations that were read, such as folders. Nothing is known about any other location.
    pub locations: Vec<String>,
    pub facts: SharedMap<Name, SectionFact>,
    /// Why a location could not be read. That location keeps the facts of its last successful read.
    pub error: Option<String>,
    /// Who last changed each fact, as far as the collector can tell. This is not stored.
    pub causes: SharedMap<Name, Cause>,
    /// The latest changes that the collector saw undone before they settled. This is not stored.
    pub blips: Arc<[Blip]>,
}

/// One step of a fact that came back to its value.
#[derive(Clone, Debug, PartialEq)]
pub struct Blip {
    pub name: Name,
    pub values: Pair<Option<SectionValue>>,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SectionFact {
    pub value: SectionValue,
    /// The locations in which the fact was found. Most facts of a section share one list.
    pub locations: Arc<[String]>,
}

/// The value of a section's fact. The text is empty if only the fact's presence matters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SectionValue {
    pub text: Name,
    /// A finer state that may change by itself. It is never compared or hashed.
    pub detail: Option<Name>,
    /// What a program makes of the value, if it is a list from that program's file. It is never
    /// hashed.
    pub reading: Option<Box<ListReading>>,
    /// The lines that the text sums up. The text has to change whenever they do.
    pub listing: Option<Listing>,
}

impl SectionValue {
    pub fn new(text: &str) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub fn list(text: Name, reading: ListReading) -> Self {
        Self { text, reading: Some(Box::new(reading)), ..Self::default() }
    }

    /// The entries of a list that count. With no reading, all of them do.
    pub fn entries_in_use(&self) -> Vec<&str> {
        match &self.reading {
            Some(reading) => reading.in_use.iter().map(Name::as_str).collect(),
            None => self.text.split(' ').collect(),
        }
    }

    /// Whether both values are lists, and this one does what the `earlier` one did.
    pub fn has_effect_of(&self, earlier: &Self) -> bool {
        let (Some(new), Some(old)) = (&self.reading, &earlier.reading) else {
            return false;
        };
        let [listed, was_listed] =
            [self, earlier].map(|value| value.text.split(' ').collect::<BTreeSet<&str>>());
        new.has_entries_of(old) || (new.is_shuffled && listed == was_listed)
    }

    /// Gives a list that was stored with no reading the one that it had. Such a list is what its
    /// file appeared to say, so if the file still appears to say that, nothing has changed.
    /// Returns `None` if there is nothing to add.
    fn with_reading_like(&self, present: &Self) -> Option<Self> {
        let reading = present.reading.as_ref().filter(|_| self.reading.is_none())?;
        if self.text == reading.apparent {
            return Some(present.clone());
        }
        let entries = self.entries_in_use().into_iter().take(reading.limit.unwrap_or(usize::MAX));
        let entries = entries.map(|entry| Name::from_escaped(entry.into()));
        Some(Self::list(self.text.clone(), ListReading::using(entries)))
    }
}

impl SectionFact {
    fn is_in(&self, location: &str) -> bool {
        self.locations.iter().any(|known| known == location)
    }

    /// Returns this fact with the locations of `other` added, or `None` if none of them is new.
    pub fn with_locations_of(&self, other: &Self) -> Option<Self> {
        let mut new =
            other.locations.iter().filter(|location| !self.locations.contains(location)).peekable();
        new.peek()?;
        let locations = self.locations.iter().chain(new).cloned().collect();
        Some(Self { value: self.value.clone(), locations })
    }
}

impl Section {
    /// Records that a location was read, and the facts found there. A fact that is in several
    /// locations keeps the value from the first.
    pub fn add_location(
        &mut self,
        location: &str,
        facts: impl IntoIterator<Item = (Name, SectionValue)>,
    ) {
        if !self.has_location(location) {
            self.locations.push(location.to_owned());
        }
        let here: Arc<[String]> = [location.to_owned()].into();
        for (name, value) in facts {
            let found = SectionFact { value, locations: here.clone() };
            let fact = match self.facts.get(&name) {
                None => Some(found),
                Some(known) => {
                    let is_first = |other: &&String| known.is_in(other) || *other == location;
                    let first = self.locations.iter().find(is_first);
                    let value = if first == here.first() { &found.value } else { &known.value };
                    let wider = known.with_locations_of(&found);
                    let locations = wider.as_ref().unwrap_or(known).locations.clone();
                    Some(SectionFact { value: value.clone(), locations })
                        .filter(|fact| fact != known)
                }
            };
            self.facts.extend(fact.map(|fact| (name, fact)));
        }
    }

    /// Records that a location no longer has this fact.
    pub fn remove_from(&mut self, location: &str, name: &Name) {
        let elsewhere = self.facts.get(name).map(|SectionFact { value, locations }| {
            let locations = locations.iter().filter(|other| *other != location).cloned().collect();
            SectionFact { value: value.clone(), locations }
        });
        self.facts.set(name.clone(), elsewhere.filter(|fact| !fact.locations.is_empty()));
    }

    pub fn has_location(&self, location: &str) -> bool {
        self.locations.iter().any(|known| known == location)
    }

    /// The names of the facts that were found in a location.
    pub fn names_in(&self, location: &str) -> impl Iterator<Item = &Name> {
        self.facts.iter().filter(move |(_, fact)| fact.is_in(location)).map(|(name, _)| name)
    }

    /// Whether two reads can be compared for this fact. That needs one of them to have read a
    /// location where the other found the fact.
    pub fn can_compare(&self, other: &Self, name: &Name) -> bool {
        [(self, other), (other, self)].into_iter().any(|(finder, looker)| {
            let fact = finder.facts.get(name);

            fact.is_some_and(|SectionFact { locations, .. }| {
                locations.iter().any(|location| looker.locations.contains(location))
            })
        })
    }

    /// Gives each fact the locations that it has in `present`. This is for stored facts whose real
    /// locations were not recorded.
    pub fn narrow_locations(&mut self, present: &Self) {
        for (name, found) in &present.facts {
            if let Some(fact) = self.facts.get_mut(name) {
                fact.locations.clone_from(&found.locations);
            }
        }
    }
}

/// Returns the `stored` sections with a reading for each list that has one only in `present`, or
/// `None` if there is no such list.
pub fn with_readings(stored: &Sections, present: &Sections) -> Option<Sections> {
    let mut completed: Option<Sections> = None;
    for (title, section) in present {
        for (name, fact) in section.facts.iter().filter(|(_, fact)| fact.value.reading.is_some()) {
            let known = stored.get(title).and_then(|section| section.facts.get(name));
            if let Some(value) = known.and_then(|known| known.value.with_reading_like(&fact.value))
            {
                let sections = completed.get_or_insert_with(|| stored.clone());
                sections.get_mut(title)?.facts.get_mut(name)?.value = value;
            }
        }
    }
    completed
}
