//! The lines behind a fact that is too long for one value, such as the rules of a firewall chain.
//!
//! A listing is private. The fact's value only sums it up, and that is all that metrics, the page and
//! untrusted users get.

use std::sync::Arc;

use imara_diff::{Algorithm, Diff, InternedInput, Interner};
use serde::{Deserialize, Serialize};

use super::name::Name;
use crate::model::pair::Pair;

/// The most text in the diff of one finding or history entry. `netdrift diff` has no such limit.
const MAX_DIFF_BYTES: usize = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    /// What the thing itself is, such as a chain's hook and policy. It may be empty.
    pub definition: Name,
    pub lines: Arc<[Name]>,
}

/// What became of one line between an old and a new list. The numbers are indexes into those lists.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    Keep { old: usize, new: usize },
    Remove { old: usize },
    Add { new: usize },
}

/// A short way from the old lines to the new ones, with one edit for each line.
pub fn edits<T: Eq + std::hash::Hash>(lines: Pair<&[T]>) -> Vec<Edit> {
    let interner = Interner::new(lines.old.len() + lines.new.len());
    let mut input: InternedInput<&T> =
        InternedInput { before: Vec::new(), after: Vec::new(), interner };
    input.update_before(lines.old.iter());
    input.update_after(lines.new.iter());
    let diff = Diff::compute(Algorithm::Myers, &input);
    let (mut old, mut new, mut edits): (usize, usize, Vec<Edit>) = Default::default();
    while old < lines.old.len() || new < lines.new.len() {
        let is_removed = old < lines.old.len() && diff.is_removed(old as u32);
        let is_added = !is_removed && diff.is_added(new as u32);
        edits.push(match (is_removed, is_added) {
            (true, _) => Edit::Remove { old },
            (_, true) => Edit::Add { new },
            _ => Edit::Keep { old, new },
        });
        (old, new) = (old + usize::from(!is_added), new + usize::from(!is_removed));
    }
    edits
}

impl Listing {
    /// The definition, if there is one, and then the lines.
    pub fn all_lines(&self) -> impl Iterator<Item = &Name> {
        Some(&self.definition).filter(|text| !text.is_empty()).into_iter().chain(&*self.lines)
    }
}

/// The lines that differ, each after `-` or `+`. The lines next to them are shown too, since a rule's
/// place decides what it does.
pub fn diff(listings: Pair<Option<&Listing>>) -> Vec<String> {
    let lines: Pair<Vec<&Name>> =
        listings.map(|listing| listing.into_iter().flat_map(Listing::all_lines).collect());
    let edits = edits(Pair::new(&lines.old[..], &lines.new[..]));
    let is_change =
        |at: usize| edits.get(at).is_some_and(|edit| !matches!(edit, Edit::Keep { .. }));
    let shown = edits.iter().enumerate().filter_map(|(at, edit)| match *edit {
        Edit::Remove { old } => Some(format!("- {}", lines.old[old])),
        Edit::Add { new } => Some(format!("+ {}", lines.new[new])),
        Edit::Keep { new, .. } => (is_change(at + 1) || is_change(at.wrapping_sub(1)))
            .then(|| format!("  {}", lines.new[new])),
    });
    shown.collect()
}

/// Like `diff`, but short enough to be stored.
pub fn bounded_diff(listings: Pair<Option<&Listing>>) -> Vec<String> {
    let (mut lines, mut bytes) = (diff(listings), 0);
    let is_past_limit = |line: &String| {
        bytes += line.len();
        bytes > MAX_DIFF_BYTES
    };
    if let Some(cut) = lines.iter().position(is_past_limit) {
        let omitted = lines.len() - cut;
        lines.splice(cut.., [format!("! {omitted} more lines are left out")]);
    }
    lines
}

/// The lines of a diff that say what differs, without those that only stand beside them.
pub fn differing(diff: &[String]) -> impl Iterator<Item = &str> {
    diff.iter().map(String::as_str).filter(|line| !line.starts_with(' '))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn listing(lines: impl Iterator<Item = String>) -> Listing {
        Listing { definition: "head".into(), lines: lines.map(Name::from_escaped).collect() }
    }

    #[test]
    fn a_diff_shows_what_differs_and_its_neighbours() {
        let [old, new] =
            ["a b c d e f", "a b c x e f"].map(|text| listing(text.split(' ').map(String::from)));
        assert_eq!(diff(Pair::new(Some(&old), Some(&new))), ["  c", "- d", "+ x", "  e"]);
        assert_eq!(diff(Pair::new(Some(&old), None))[..2], ["- head", "- a"]);
    }

    #[test]
    fn a_long_diff_is_cut_and_says_so() {
        let long = listing((0..20_000).map(|number| format!("line {number:5}")));
        let diff = bounded_diff(Pair::new(None, Some(&long)));
        let omitted = 20_001 - (diff.len() - 1);
        assert_eq!(diff.last(), Some(&format!("! {omitted} more lines are left out")));
        assert!(diff.concat().len() < MAX_DIFF_BYTES + 100);
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn the_edits_turn_any_list_into_any_other(
            [old, new] in prop::array::uniform2(prop::collection::vec(0..5_u8, 0..12))
        ) {
            let edited = edits(Pair::new(&old[..], &new[..])).into_iter().filter_map(|edit| match edit {
                Edit::Keep { old: at, .. } => Some(old[at]),
                Edit::Add { new: at } => Some(new[at]),
                Edit::Remove { .. } => None,
            });
            prop_assert_eq!(edited.collect::<Vec<u8>>(), new);
        }
    }
}
