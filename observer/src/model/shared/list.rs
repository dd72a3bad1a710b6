//! A list that is derived from a map chunk by chunk, so that the next list shares what has not changed.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::map::SharedMap;
use super::set::SharedSet;
use crate::model::pair::Pair;

#[derive(Clone, Debug)]
pub struct SharedList<T>(Arc<[Arc<Vec<T>>]>);

impl<T> SharedList<T> {
    /// Returns the list that `make` gives for the entries of `maps.new`, given that this list is the one for
    /// `maps.old`. A chunk that both maps share keeps its items, unless its range of keys `is_stale`.
    pub fn follow<K: Ord, V>(
        &self,
        maps: Pair<&SharedMap<K, V>>,
        is_stale: impl Fn(RangeInclusive<&K>) -> bool,
        mut make: impl FnMut(&[(K, V)]) -> Vec<T>,
    ) -> Self {
        let mut known = maps.old.chunks.iter().zip(self.0.iter()).peekable();
        let items = maps.new.chunks.iter().map(|chunk| {
            let keys = &chunk[0].0..=&chunk[chunk.len() - 1].0;
            while known
                .next_if(|(old, _)| !Arc::ptr_eq(old, chunk) && old[0].0 < chunk[0].0)
                .is_some()
            {}
            match known.next_if(|(old, _)| Arc::ptr_eq(old, chunk)) {
                Some((_, items)) if !is_stale(keys) => items.clone(),
                _ => Arc::new(make(chunk).into_boxed_slice().into()),
            }
        });
        Self(items.collect())
    }

    /// Like `follow`, for sets.
    pub fn follow_set<K: Ord>(
        &self,
        sets: Pair<&SharedSet<K>>,
        is_stale: impl Fn(RangeInclusive<&K>) -> bool,
        make: impl Fn(&K) -> Option<T>,
    ) -> Self {
        let make =
            |members: &[(K, ())]| members.iter().filter_map(|(member, ())| make(member)).collect();
        self.follow(sets.map(|set| &set.0), is_stale, make)
    }

    pub fn of_parts(parts: impl Iterator<Item = Arc<Vec<T>>>) -> Self {
        Self(parts.collect())
    }

    pub fn len(&self) -> usize {
        self.0.iter().map(|items| items.len()).sum()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.0.iter().flat_map(|items| items.iter())
    }

    /// The items as one vector. That costs nothing for an unshared list that was made from one.
    pub fn into_vec(mut self) -> Vec<T>
    where
        T: Clone,
    {
        match Arc::get_mut(&mut self.0) {
            Some([only]) => std::mem::take(Arc::make_mut(only)),
            _ => self.iter().cloned().collect(),
        }
    }

    /// The items in the chunks that `other` does not share.
    pub fn unshared<'a>(&'a self, other: &Self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        let shared: HashSet<*const Vec<T>> = other.0.iter().map(Arc::as_ptr).collect();
        self.0
            .iter()
            .filter(move |items| !shared.contains(&Arc::as_ptr(items)))
            .flat_map(|items| items.iter())
    }

    /// Returns how many items both lists share at their start, and the items of each between that and what
    /// they share at their end.
    pub fn between_shared_ends(lists: Pair<&Self>) -> (usize, Pair<Vec<&T>>) {
        let is_shared = |(old, new): &(&Arc<Vec<T>>, &Arc<Vec<T>>)| Arc::ptr_eq(old, new);
        let start = lists.old.0.iter().zip(lists.new.0.iter()).take_while(is_shared).count();
        let rest = lists.map(|list| &list.0[start..]);
        let end = rest.old.iter().rev().zip(rest.new.iter().rev()).take_while(is_shared).count();
        let between = rest
            .map(|rest| rest[..rest.len() - end].iter().flat_map(|items| items.iter()).collect());
        (lists.old.0[..start].iter().map(|items| items.len()).sum(), between)
    }
}

impl<T> Default for SharedList<T> {
    fn default() -> Self {
        Self(Arc::new([]))
    }
}

impl<T: PartialEq> PartialEq for SharedList<T> {
    fn eq(&self, other: &Self) -> bool {
        let (_, between) = Self::between_shared_ends(Pair::new(self, other));
        between.old == between.new
    }
}

impl<T> From<Vec<T>> for SharedList<T> {
    fn from(items: Vec<T>) -> Self {
        Self([Arc::new(items)].into())
    }
}

impl<T> FromIterator<T> for SharedList<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Vec::from_iter(items).into()
    }
}

impl<T: Serialize> Serialize for SharedList<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for SharedList<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Vec::deserialize(deserializer)?.into())
    }
}
