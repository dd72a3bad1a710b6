//! Works out which controls and permanent neighbours still differ once the steps for the links have run. Those steps
//! take some of them away, and the sections' descriptions then bring them back.

use super::plan::{FindingIndex, Plan};
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;
use crate::model::facts::value::Value;
use crate::model::network::control::Control;
use crate::model::network::name::Name;
use crate::model::network::section::{NEIGHBOURS, SETTINGS};
use crate::model::pair::Pair;
use crate::sections::describe;

pub(super) fn is_below_routes(key: &Key) -> bool {
    matches!(key, Key::Section(fact) if matches!(fact.section.as_str(), SETTINGS | NEIGHBOURS))
}

impl Plan<'_> {
    /// Notes that the next command removes all of a link's facts in this section.
    pub(super) fn forget_facts(&mut self, section: &str, link: &Name) {
        if let Some(known) = self.work.sections.get_mut(&section.into()) {
            known.facts.retain(|name, _| describe(section).link_of(name).as_ref() != Some(link));
        }
    }

    /// Returns those differences, each with the finding that its step serves.
    pub(super) fn changes_below_routes(&self) -> Vec<(FindingIndex, Change)> {
        let Pair { old, new } = &self.drift.facts;
        let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(key)));
        let change = |key: &Key| {
            let (Key::Section(fact), finding) = (key, self.finding_on_link(key)?) else {
                return None;
            };
            let link = self.link(fact.link.as_ref()?)?;
            let is_made_anew = !self.drift.present.links.contains_key(&link.id);
            let default = || fact.description().when_absent(&fact.name).filter(|_| is_made_anew);
            let planned =
                self.work.section_fact(&fact.section, &fact.name).cloned().or_else(default);
            let change = Change::between(
                key,
                Pair::new(old.get(key), planned.map(|value| Value::text(value.text)).as_ref()),
            )?;
            let networks = Pair::new(self.drift.accepted, self.drift.present);
            Some((finding, change))
                .filter(|(_, change)| fact.description().is_drift(&fact.name, change, networks))
        };
        let mut changes: Vec<(FindingIndex, Change)> = keys
            .filter(|key| is_below_routes(key) && !key.is_history_only())
            .filter_map(change)
            .collect();
        // A new MAC takes all of a link's neighbours away, so they are set again after it.
        let gets_mac = |(_, change): &(FindingIndex, Change)| match &change.key {
            Key::Section(fact) => {
                matches!(Control::split(&fact.name), Some((_, Control::MacInUse | Control::Arp)))
            }
            _ => false,
        };
        let flushed: Vec<(FindingIndex, Change)> =
            changes.iter().filter(|step| gets_mac(step)).cloned().collect();
        for (finding, cause) in flushed {
            let is_its =
                |key: &Key| key.section() == Some(NEIGHBOURS) && key.device() == cause.key.device();
            changes.retain(|(_, change)| !is_its(&change.key));
            let wanted = old.iter().filter(|(key, _)| is_its(key));
            let again = wanted
                .filter_map(|(key, value)| Change::between(key, Pair::new(Some(value), None)));
            changes.extend(
                again.map(|change| (self.finding_of(&change.key).unwrap_or(finding), change)),
            );
        }
        changes
    }
}
