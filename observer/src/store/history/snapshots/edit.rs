//! The difference between two snapshots, in a form that turns the first into the second.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::hash::Hash;

use serde::{Deserialize, Serialize};

use crate::model::facts::snapshot::{LinkSummary, SectionSummary, Snapshot};
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::pair::Pair;
use crate::model::paths::summary::PathSummary;
use crate::model::shared::{SharedList, SharedMap};

#[derive(Serialize, Deserialize)]
pub(super) struct Edit<'a> {
    /// The new snapshot, with none of the lists and facts below.
    rest: Snapshot,
    links: Vec<Splice<'a, LinkSummary>>,
    routes: Vec<Splice<'a, String>>,
    rules: Vec<Splice<'a, String>>,
    paths: Vec<Splice<'a, PathSummary>>,
    /// The changed facts, by section and name. `None` removes a fact.
    facts: BTreeMap<Name, BTreeMap<Name, Option<Name>>>,
    /// The listings of the changed facts that have one, by section and name.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    listings: BTreeMap<Name, BTreeMap<Name, ListingEdit<'a>>>,
}

#[derive(Serialize, Deserialize)]
struct ListingEdit<'a> {
    definition: Name,
    lines: Vec<Splice<'a, Name>>,
}

/// Replaces `remove` items of a list with `insert`. `at` is an index into the list as the earlier
/// splices left it.
#[derive(Serialize, Deserialize)]
struct Splice<'a, T: Clone> {
    at: usize,
    remove: usize,
    /// The items are borrowed for writing, because in a file's first record they are the whole
    /// list.
    insert: Vec<Cow<'a, T>>,
}

impl<'a> Edit<'a> {
    pub(super) fn between(old: &'a Snapshot, new: &'a Snapshot) -> Self {
        let mut facts: BTreeMap<Name, BTreeMap<Name, Option<Name>>> = BTreeMap::new();
        let mut sections: BTreeMap<Name, SectionSummary> = BTreeMap::new();
        let mut listings: BTreeMap<Name, BTreeMap<Name, ListingEdit>> = BTreeMap::new();
        let none = SharedMap::default();
        for (title, SectionSummary { fingerprint, facts: now, in_use, listings: listed, error }) in
            &new.sections
        {
            let before = old.sections.get(title).map_or(&none, |section| &section.facts);
            for (name, _) in SharedMap::differences(Pair::new(before, now)) {
                facts
                    .entry(title.clone())
                    .or_default()
                    .insert(name.clone(), now.get(name).cloned());
                if let Some(Listing { definition, lines }) = listed.get(name) {
                    let known =
                        old.sections.get(title).and_then(|section| section.listings.get(name));
                    let lines = splices_of_slices(known.map_or(&[], |known| &known.lines), lines);
                    let edit = ListingEdit { definition: definition.clone(), lines };
                    listings.entry(title.clone()).or_default().insert(name.clone(), edit);
                }
            }
            let (fingerprint, in_use, error) = (fingerprint.clone(), in_use.clone(), error.clone());
            sections.insert(
                title.clone(),
                SectionSummary {
                    fingerprint,
                    facts: none.clone(),
                    in_use,
                    listings: BTreeMap::new(),
                    error,
                },
            );
        }
        // Every field is named, so that a new one cannot be forgotten.
        let rest = Snapshot {
            fingerprint: new.fingerprint.clone(),
            bridge: new.bridge,
            cni_plugins: new.cni_plugins.clone(),
            egress: new.egress.clone(),
            host: new.host.clone(),
            digest: new.digest.clone(),
            sections,
            links: Vec::new(),
            routes: SharedList::default(),
            rules: SharedList::default(),
            paths: SharedList::default(),
        };
        Self {
            rest,
            links: splices_of_slices(&old.links, &new.links),
            routes: splices_of_lists(&old.routes, &new.routes),
            rules: splices_of_lists(&old.rules, &new.rules),
            paths: splices_of_lists(&old.paths, &new.paths),
            facts,
            listings,
        }
    }

    /// Returns the new snapshot, or `None` if the edit does not fit `old`.
    pub(super) fn apply(mut self, mut old: Snapshot) -> Option<Snapshot> {
        for (title, section) in &mut self.rest.sections {
            (section.facts, section.listings) =
                old.sections.remove(title).map(|old| (old.facts, old.listings)).unwrap_or_default();
            let mut edits = self.listings.remove(title).unwrap_or_default();
            for (name, value) in self.facts.remove(title).into_iter().flatten() {
                let known = section.listings.remove(&name).unwrap_or_default();
                if let Some(ListingEdit { definition, lines }) = edits.remove(&name) {
                    let lines = spliced(known.lines.to_vec(), lines)?.into();
                    section.listings.insert(name.clone(), Listing { definition, lines });
                }
                section.facts.remove(&name);
                section.facts.extend(value.map(|value| (name, value)));
            }
        }
        Some(Snapshot {
            links: spliced(old.links, self.links)?,
            routes: spliced_list(old.routes, self.routes)?,
            rules: spliced_list(old.rules, self.rules)?,
            paths: spliced_list(old.paths, self.paths)?,
            ..self.rest
        })
    }
}

fn splices_of_slices<'a, T: Clone + Eq + Hash>(old: &'a [T], new: &'a [T]) -> Vec<Splice<'a, T>> {
    splices(0, &Vec::from_iter(old), &Vec::from_iter(new))
}

fn splices_of_lists<'a, T: Clone + Eq + Hash>(
    old: &'a SharedList<T>,
    new: &'a SharedList<T>,
) -> Vec<Splice<'a, T>> {
    let (offset, between) = SharedList::between_shared_ends(Pair::new(old, new));
    splices(offset, &between.old, &between.new)
}

/// The splices that turn `old` into `new`, which both begin at `offset`. They are correct for any two lists,
/// and short when the items that stay keep their order.
fn splices<'a, T: Clone + Eq + Hash>(
    offset: usize,
    old: &[&'a T],
    new: &[&'a T],
) -> Vec<Splice<'a, T>> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let (old, new) = (&old[start..], &new[start..]);
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b).count();
    let (mut old, mut new) = (&old[..old.len() - end], &new[..new.len() - end]);
    let staying = new.iter().copied().take_while(|_| !old.is_empty());
    let (staying, mut at): (HashSet<&T>, usize) = (staying.collect(), offset + start);
    let mut all: Vec<Splice<T>> = Vec::new();
    while !old.is_empty() || !new.is_empty() {
        let remove =
            old.iter().take_while(|item| new.is_empty() || !staying.contains(**item)).count();
        old = &old[remove..];
        let insert = new.iter().take_while(|item| old.first() != Some(item)).count();
        all.push(Splice {
            at,
            remove,
            insert: new[..insert].iter().copied().map(Cow::Borrowed).collect(),
        });
        new = &new[insert..];
        let same = old.iter().zip(new).take_while(|(a, b)| a == b).count();
        (old, new, at) = (&old[same..], &new[same..], at + insert + same);
    }
    all
}

fn spliced_list<T: Clone>(list: SharedList<T>, splices: Vec<Splice<T>>) -> Option<SharedList<T>> {
    if splices.is_empty() {
        return Some(list);
    }
    spliced(list.into_vec(), splices).map(SharedList::from)
}

fn spliced<T: Clone>(mut list: Vec<T>, splices: Vec<Splice<T>>) -> Option<Vec<T>> {
    for Splice { at, remove, insert } in splices {
        let end = at.checked_add(remove).filter(|end| *end <= list.len())?;
        list.splice(at..end, insert.into_iter().map(Cow::into_owned));
    }
    Some(list)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn splices_turn_any_list_into_any_other(
            [old, new] in prop::array::uniform2(prop::collection::vec(0..8_u8, 0..12))
        ) {
            prop_assert_eq!(spliced(old.clone(), splices_of_slices(&old, &new)), Some(new.clone()));
        }
    }

    #[test]
    fn two_distant_changes_carry_nothing_between_them() {
        let old: Vec<u32> = (0..1000).collect();
        let new: Vec<u32> = [5000].into_iter().chain(0..999).collect();
        let inserted: Vec<u32> = splices_of_slices(&old, &new)
            .iter()
            .flat_map(|s| &s.insert)
            .map(|item| **item)
            .collect();
        assert_eq!(inserted, [5000]);
    }
}
