//! Works out which controls and permanent neighbours still differ once the steps for the links have run. Those steps
//! take some of them away, and the sections' descriptions then bring them back.

use super::plan::{FindingIndex, Plan};
use crate::model::facts::diff::Change;
use crate::model::facts::key::{Key, SectionKey};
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
    pub(super) fn changes_below_routes(&mut self) -> Vec<(FindingIndex, Change)> {
        let mut changes = self.changes_in(SETTINGS);
        for (finding, change) in &changes {
            // A new MAC takes all of a link's neighbours away, and so does switching ARP.
            if let Key::Section(SectionKey { name, link: Some(link), .. }) = &change.key
                && matches!(Control::split(name), Some((_, Control::MacInUse | Control::Arp)))
            {
                self.forget_facts(NEIGHBOURS, link);
                self.touched_links.entry(link.clone()).or_insert(*finding);
            }
        }
        changes.extend(self.changes_in(NEIGHBOURS));
        changes
    }

    fn changes_in(&self, section: &str) -> Vec<(FindingIndex, Change)> {
        let Pair { old, new } = &self.drift.facts;
        let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(key)));
        let change = |key: &Key| {
            let (Key::Section(fact), finding) = (key, self.finding_on_link(key)?) else {
                return None;
            };
            let (description, link) = (fact.description(), self.link(fact.link.as_ref()?)?);
            let is_made_anew = !self.drift.present.links.contains_key(&link.id);
            let default = || description.when_absent(&fact.name).filter(|_| is_made_anew);
            let planned = self.work.section_fact(section, &fact.name).cloned().or_else(default);
            let planned = planned.map(|value| Value::text(value.text));
            let change = Change::between(key, Pair::new(old.get(key), planned.as_ref()))?;
            let networks = Pair::new(self.drift.accepted, self.drift.present);
            description.is_drift(&fact.name, &change, networks).then_some((finding, change))
        };
        keys.filter(|key| key.section() == Some(section) && !key.is_history_only())
            .filter_map(change)
            .collect()
    }
}
