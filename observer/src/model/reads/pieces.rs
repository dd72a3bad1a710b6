//! Tells whether several dumps of a changing table, taken together, have skipped nothing.
//!
//! The kernel sends a long dump in pieces, and resumes each piece by position. If earlier entries
//! are removed meanwhile, it skips that many entries at the cut between two pieces. It skips none
//! within a piece.

use std::collections::{BTreeSet, HashMap};

use crate::model::event::Item;
use crate::model::network::AddressId;
use crate::model::network::route::Slot;
use crate::model::network::rule::Rule;

/// One dump, piece by piece.
pub type Pieces = Vec<Vec<Item>>;

/// What identifies an entry across dumps, even if its other fields change.
#[derive(PartialEq, Eq, Hash)]
enum Identity<'a> {
    Number(u32),
    Address(AddressId),
    Route(Slot),
    Rule(&'a Rule),
}

fn identity(item: &Item) -> Identity<'_> {
    match item {
        Item::Link(link) => Identity::Number(link.id),
        Item::Nexthop(id, ..) => Identity::Number(*id),
        Item::Address(address) => Identity::Address(address.id),
        Item::Route(route) => Identity::Route(route.slot),
        Item::Rule(rule) => Identity::Rule(rule),
    }
}

/// Whether some dump has each of its cuts inside a piece of another dump. The dumps must be cut at
/// different positions, so that at most one has a cut at the very end.
pub fn skip_nothing(dumps: &[Pieces]) -> bool {
    dumps.len() > 1 && dumps.iter().any(|dump| cuts_are_spanned(dump, dumps))
}

/// Whether, for each cut of `dump`, one piece of another dump has entries from both sides of it.
fn cuts_are_spanned(dump: &Pieces, all: &[Pieces]) -> bool {
    let numbered = dump.iter().enumerate();
    let piece_of: HashMap<Identity, usize> = numbered
        .flat_map(|(number, piece)| piece.iter().map(move |item| (identity(item), number)))
        .collect();
    let mut open_cuts: BTreeSet<usize> = (1..dump.len()).collect();
    for piece in all.iter().filter(|other| !std::ptr::eq(*other, dump)).flatten() {
        let overlapped: BTreeSet<usize> =
            piece.iter().filter_map(|item| piece_of.get(&identity(item)).copied()).collect();
        for before in overlapped.iter().filter(|number| overlapped.contains(&(*number + 1))) {
            open_cuts.remove(&(before + 1));
        }
    }
    open_cuts.is_empty()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::network::route::Nexthop;

    const PIECE: usize = 12;

    /// Dumps `list` as the kernel does. After each piece, the next number of `removals` says how
    /// many odd entries are removed.
    fn dump(
        list: &mut Vec<u32>,
        first: usize,
        removals: &mut impl Iterator<Item = usize>,
    ) -> Pieces {
        let (mut pieces, mut position, mut size) = (Pieces::new(), 0, first);
        while position < list.len() {
            let piece = list[position..].iter().take(size);
            pieces.push(
                piece
                    .map(|id| Item::Nexthop(*id, Nexthop::Blackhole, Default::default()))
                    .collect(),
            );
            (position, size) = (position + size, PIECE);
            for _ in 0..removals.next().unwrap_or(0) {
                list.iter().position(|id| id % 2 == 1).map(|at| list.remove(at));
            }
        }
        pieces
    }

    #[test]
    fn dumps_that_are_cut_alike_prove_nothing() {
        for (second, proven) in [(PIECE, false), (PIECE / 2, true)] {
            let (mut list, mut none) = ((0..100).collect(), std::iter::empty());
            let dumps = [PIECE, second].map(|first| dump(&mut list, first, &mut none));
            assert_eq!(skip_nothing(&dumps), proven);
            assert!(!skip_nothing(&dumps[..1]));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded(500))]

        #[test]
        fn dumps_that_pass_hold_every_entry_that_stayed(removals in prop::collection::vec(0..8_usize, 0..24)) {
            // The list ends in even entries, which are never removed.
            let mut list: Vec<u32> = (0..120).chain((60..100).map(|n| 2 * n)).collect();
            let mut removals = removals.into_iter();
            let dumps = [PIECE, 8, 4].map(|first| dump(&mut list, first, &mut removals));
            let seen = |id: &u32| dumps.iter().flatten().flatten().any(|item| identity(item) == Identity::Number(*id));
            prop_assert!(!skip_nothing(&dumps) || list.iter().all(seen));
        }
    }
}
