//! Holds the shared collections against `BTreeMap`.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;

use super::{SharedList, SharedMap};
use crate::model::pair::Pair;

type Edits = Vec<(u8, Option<u8>)>;

fn edits() -> impl Strategy<Value = Edits> {
    prop::collection::vec((0..60_u8, prop::option::weighted(0.7, 0..3_u8)), 0..90)
}

fn apply(edits: &Edits, shared: &mut SharedMap<u8, u8>, plain: &mut BTreeMap<u8, u8>) {
    for (key, value) in edits.iter().copied() {
        match value {
            Some(0) => {
                assert_eq!(shared.get_or_insert_with(key, || 0), plain.entry(key).or_insert(0))
            }
            Some(value) => assert_eq!(shared.insert(key, value), plain.insert(key, value)),
            None => assert_eq!(shared.remove(&key), plain.remove(&key)),
        }
    }
}

fn sums(entries: &[(u8, u8)]) -> Vec<u8> {
    entries.iter().filter(|(_, value)| *value > 0).map(|(key, value)| key + value).collect()
}

proptest! {
    #[test]
    fn an_edited_clone_is_a_map_of_its_own(first in edits(), second in edits(), from in 0..60_u8, more in 0..30_u8) {
        let (mut old, mut plain_old) = Default::default();
        apply(&first, &mut old, &mut plain_old);
        let (mut new, mut plain_new) = (old.clone(), plain_old.clone());
        apply(&second, &mut new, &mut plain_new);
        for (shared, plain) in [(&old, &plain_old), (&new, &plain_new)] {
            prop_assert!(shared.iter().eq(plain) && shared.len() == plain.len());
            prop_assert!(shared.range(from..from + more).eq(plain.range(from..from + more)));
            prop_assert!(shared.range(from..=from + more).rev().eq(plain.range(from..=from + more).rev()));
            prop_assert!(shared.range(from..).eq(plain.range(from..)));
        }

        let keys: BTreeSet<&u8> = plain_old.keys().chain(plain_new.keys()).collect();
        let pairs = keys.iter().map(|key| (*key, Pair::new(plain_old.get(key), plain_new.get(key))));
        let maps = Pair::new(&old, &new);
        prop_assert!(SharedMap::pairs(maps).eq(pairs.clone()));
        prop_assert!(SharedMap::differences(maps).eq(pairs.filter(|(_, values)| values.old != values.new)));

        let before = SharedList::default().follow(Pair::new(&SharedMap::default(), &old), |_| false, sums);
        let after = before.follow(maps, |_| false, sums);
        prop_assert!(after.iter().eq(&sums(&plain_new.clone().into_iter().collect::<Vec<_>>())));
        prop_assert_eq!(before == after, before.iter().eq(after.iter()));

        let mut renewed = old.clone();
        renewed.renew(plain_new.range(from..).map(|(key, value)| (*key, *value)).collect(), |key| *key >= from);
        prop_assert!(renewed.iter().eq(plain_old.range(..from).chain(plain_new.range(from..))));
    }
}

#[test]
fn a_fresh_copy_with_one_change_costs_one_chunk() {
    let old: SharedMap<u32, u32> = (0..1000).map(|key| (key, key)).collect();
    let mut new: SharedMap<u32, u32> = (0..1000).map(|key| (key, key % 999)).collect();
    new.share_with(&old);
    let visited = Cell::new(0);
    let make = |entries: &[(u32, u32)]| {
        visited.set(visited.get() + entries.len());
        entries.to_vec()
    };
    let list =
        SharedList::default().follow(Pair::new(&SharedMap::default(), &old), |_| false, make);
    assert_eq!(visited.take(), 1000);
    let next = list.follow(Pair::new(&old, &new), |keys| keys.contains(&&500), make);
    assert_eq!((visited.take(), next.unshared(&list).count()), (8, 8));
    assert_eq!(next.iter().next_back(), Some(&(999, 0)));
}
