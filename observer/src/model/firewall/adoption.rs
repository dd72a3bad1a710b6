//! Lets a program's skeleton join the baseline when it first appears, and leave it when the program
//! no longer needs it. An edit of `ignore.chains` is followed in the same way.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::facts::{self, is_bare_return};
use super::ownership::{claim, is_ignored, target_of};
use super::subject::{BackEnd, Item, Subject, TableName};
use crate::model::facts::pattern::NamePattern;
use crate::model::network::Network;
use crate::model::network::listing::{Edit, Listing, edits};
use crate::model::network::name::Name;
use crate::model::network::section::{FIREWALL, Section, SectionFact, SectionValue};
use crate::model::owners::firewall_program;
use crate::model::owners::table::{ChainRole, Lifetime};
use crate::model::pair::Pair;

/// Brings the baseline's firewall up to date with all that is no drift.
pub fn adopt(accepted: &mut Cow<Network>, present: &Network) {
    let title = Name::from(FIREWALL);
    let (Some(old), Some(new)) = (accepted.sections.get(&title), present.sections.get(&title))
    else {
        return;
    };
    if new.error.is_some() {
        return;
    }
    // A release that does not know listings drops them when it writes the baseline. The undo would
    // take such a chain for a new one, and delete it.
    let lacks_listings =
        |section: &Section| section.facts.values().any(|fact| fact.value.listing.is_none());
    if lacks_listings(old) && !lacks_listings(new) {
        let section = Section {
            facts: new.facts.clone(),
            locations: new.locations.clone(),
            ..Section::default()
        };
        accepted.to_mut().sections.insert(title, section);
        return adopt(accepted, present);
    }
    let rules = Rules::new(Pair::new(accepted, present), Pair::new(old, new));
    let names: BTreeSet<&Name> = old.facts.keys().chain(new.facts.keys()).collect();
    let differing: Vec<&Name> = names
        .into_iter()
        .filter(|name| text_of(old, name) != text_of(new, name) && old.can_compare(new, name))
        .collect();
    let updates: Vec<(Name, Option<SectionFact>)> =
        differing.iter().filter_map(|name| rules.update(name)).collect();
    // While there is drift, the undo needs the order that the baseline had.
    let is_adopted = |(name, fact): &&(Name, Option<SectionFact>)| {
        fact.as_ref().map(|fact| &fact.value.text) == text_of(new, name)
    };
    let has_drift = updates.iter().filter(is_adopted).count() < differing.len();
    let order = if has_drift { &**accepted } else { present }.firewall.layout.order.clone();
    let context = present.firewall.with_only(order);
    if context != *accepted.firewall {
        accepted.to_mut().firewall = Arc::new(context);
    }
    for (name, fact) in updates {
        let facts = &mut accepted.to_mut().sections.entry(title.clone()).or_default().facts;
        facts.remove(&name);
        facts.extend(fact.map(|fact| (name, fact)));
    }
}

fn text_of<'a>(section: &'a Section, name: &Name) -> Option<&'a Name> {
    section.facts.get(name).map(|fact| &fact.value.text)
}

/// Whether a fact differs between two reads only because `ignore.chains` does.
pub fn follows_config(fact: &Name, networks: Pair<&Network>) -> bool {
    let Pair { old: Some(old), new: Some(new) } =
        networks.map(|network| network.sections.get(&FIREWALL.into()))
    else {
        return false;
    };
    networks.old.firewall.ignored != networks.new.firewall.ignored
        && Rules::new(networks, Pair::new(old, new)).update(fact).is_some_and(|(_, adopted)| {
            adopted.map(|fact| fact.value.text).as_ref() == text_of(new, fact)
        })
}

/// Whether packets pass through any rule or policy of the back end.
fn is_in_use(section: &Section, back_end: BackEnd) -> bool {
    section.facts.values().any(|fact| {
        fact.locations.iter().any(|location| location == back_end.as_str())
            && facts::is_of_filtering_chain(&fact.value.text)
    })
}

pub fn uses_both_back_ends(section: &Section) -> bool {
    is_in_use(section, BackEnd::Nftables) && is_in_use(section, BackEnd::Legacy)
}

/// Whether this back end has come into use beside the other, since the baseline.
pub fn is_second_back_end(back_end: BackEnd, sections: Pair<&Section>) -> bool {
    back_end != BackEnd::Ipset
        && !is_in_use(sections.old, back_end)
        && uses_both_back_ends(sections.new)
}

/// Decides what may join the baseline and what may leave it.
struct Rules<'a> {
    sections: Pair<&'a Section>,
    present: &'a Network,
    ignored: Pair<Vec<NamePattern>>,
    has_rebooted: bool,
    second_back_ends: Vec<BackEnd>,
}

impl<'a> Rules<'a> {
    fn new(networks: Pair<&'a Network>, sections: Pair<&'a Section>) -> Self {
        let patterns = |network: &Network| {
            network.firewall.ignored.iter().filter_map(|text| text.parse().ok()).collect()
        };
        Self {
            sections,
            present: networks.new,
            ignored: networks.map(patterns),
            has_rebooted: networks.old.firewall.boot != networks.new.firewall.boot,
            second_back_ends: BackEnd::ALL
                .iter()
                .copied()
                .filter(|back_end| is_second_back_end(*back_end, sections))
                .collect(),
        }
    }

    fn may_join(&self, subject: &Subject) -> bool {
        is_ignored(subject, &self.ignored.old)
            || (claim(subject).is_some_and(|claim| claim.is_skeleton())
                && !self.second_back_ends.contains(&subject.back_end()))
    }

    /// Whether the thing, or a jump to it, may leave. `fact` is the fact that has lost it.
    fn may_leave(&self, subject: &Subject, fact: &Name) -> bool {
        if let Subject::InTable(_, Item::BridgeNat { bridge, .. }) = subject {
            return self.present.link_named(bridge).is_none();
        }
        let skeleton = claim(subject).filter(|claim| claim.is_skeleton());
        is_ignored(subject, &self.ignored.new)
            || skeleton.is_some_and(|claim| match claim.owner.firewall.lifetime {
                Lifetime::Always => false,
                _ if self.has_rebooted => true,
                Lifetime::FromFirstUse => false,
                // With no actor, a flush cannot be told from the program's own work.
                Lifetime::WhileUsed => self.sections.new.causes.get(fact).is_some_and(|cause| {
                    !cause.actor.is_process()
                        || firewall_program(&cause.actor) == Some(claim.owner.program)
                }),
            })
    }

    /// Returns what the baseline should hold for a fact that differs, if that is not what it holds.
    fn update(&self, name: &Name) -> Option<(Name, Option<SectionFact>)> {
        let subject = Subject::parse(name)?;
        let absent = facts::when_absent(&subject);
        let Pair { old, new } = self.sections.map(|section| {
            let value = section.facts.get(name).map(|fact| &fact.value);
            value.or(absent.as_ref()).and_then(|value| value.listing.as_ref())
        });
        let role = claim(&subject).map(|claim| claim.role);
        let adopted: Option<Listing> = match (&subject, old, new) {
            _ if is_ignored(&subject, &self.ignored.new) => None,
            _ if is_ignored(&subject, &self.ignored.old) => new.cloned(),
            (_, None, Some(new))
                if role == Some(ChainRole::Handover) && self.may_join(&subject) =>
            {
                let lines = new.lines.iter().filter(|rule| is_bare_return(rule)).cloned().collect();
                Some(Listing { lines, ..new.clone() })
            }
            (_, None, Some(new)) if self.may_join(&subject) => Some(new.clone()),
            // A program can make a chain long before it fills it.
            (_, Some(old), Some(new))
                if role == Some(ChainRole::Fixed)
                    && old.lines.is_empty()
                    && old.definition == new.definition =>
            {
                Some(new.clone())
            }
            (_, Some(old), None)
                if self.may_leave(&subject, name)
                    && (role != Some(ChainRole::Handover)
                        || old.lines.iter().all(|rule| is_bare_return(rule))) =>
            {
                None
            }
            (Subject::InTable(table, Item::Chain(_)), Some(old), Some(new))
                if role != Some(ChainRole::Fixed) =>
            {
                Some(Listing {
                    lines: self.merged(table, name, Pair::new(old, new)).into(),
                    ..old.clone()
                })
            }
            _ => return None,
        };
        let value: Option<SectionValue> = adopted.map(|listing| facts::value(&subject, listing));
        let value = value.filter(|value| absent.as_ref() != Some(value));
        let fact = value
            .map(|value| SectionFact { value, locations: [subject.back_end().to_string()].into() });
        (fact.as_ref().map(|fact| &fact.value.text) != text_of(self.sections.old, name))
            .then(|| (name.clone(), fact))
    }

    /// The baseline's rules of a chain, without the jumps that may leave and with those that may join.
    /// A jump joins only if the chain has no other to the same place, so that a changed one is drift.
    fn merged(&self, table: &TableName, fact: &Name, chains: Pair<&Listing>) -> Vec<Name> {
        let Pair { old, new } = chains.map(|chain| &chain.lines[..]);
        let target = |rule: &Name| target_of(table, rule);
        let staying = old
            .iter()
            .filter(|rule| !target(rule).is_some_and(|target| self.may_leave(&target, fact)));
        let staying: Vec<Name> = staying.cloned().collect();
        let known: Vec<Subject> = staying.iter().filter_map(target).collect();
        let joins = |rule: &&Name| {
            target(rule).is_some_and(|target| self.may_join(&target) && !known.contains(&target))
        };
        let merged =
            edits(Pair::new(&staying[..], new)).into_iter().filter_map(|edit| match edit {
                Edit::Keep { old, .. } | Edit::Remove { old } => Some(&staying[old]),
                Edit::Add { new: at } => Some(&new[at]).filter(joins),
            });
        merged.cloned().collect()
    }
}
