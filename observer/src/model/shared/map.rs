//! A sorted map whose clones share their entries. Its methods are named after those of `BTreeMap`.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Bound, Index, RangeBounds};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::pair::Pair;

/// The most entries in one chunk. It is tiny in unit tests, so that their small networks have many chunks.
const CHUNK: usize = if cfg!(test) { 4 } else { 64 };

/// Consecutive entries. A chunk is never empty.
pub(super) type Chunk<K, V> = Arc<Vec<(K, V)>>;

pub struct SharedMap<K, V> {
    pub(super) chunks: Arc<Vec<Chunk<K, V>>>,
    len: usize,
}

impl<K, V> SharedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter { front: &[], middle: &self.chunks, back: &[] }
    }

    pub fn keys(&self) -> impl DoubleEndedIterator<Item = &K> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.iter().map(|(_, value)| value)
    }
}

impl<K: Ord, V> SharedMap<K, V> {
    /// The chunk in which the key belongs, and the place that it has or would get there.
    fn search(&self, key: &K) -> (usize, Result<usize, usize>) {
        let chunk = self.chunks.partition_point(|chunk| chunk[0].0 <= *key).saturating_sub(1);
        let entries = self.chunks.get(chunk).map_or(&[][..], |entries| entries);
        (chunk, entries.binary_search_by(|(known, _)| known.cmp(key)))
    }

    pub fn get_key_value(&self, key: &K) -> Option<(&K, &V)> {
        let (chunk, place) = self.search(key);
        let place = place.ok()?;
        let (key, value) = &self.chunks[chunk][place];
        Some((key, value))
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.get_key_value(key).map(|(_, value)| value)
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.search(key).1.is_ok()
    }

    pub fn range(&self, range: impl RangeBounds<K>) -> Iter<'_, K, V> {
        let cut = |key: &K, is_after: bool| match self.search(key) {
            (chunk, Ok(place)) => (chunk, place + usize::from(is_after)),
            (chunk, Err(place)) => (chunk, place),
        };
        let Some(last) = self.chunks.last() else {
            return self.iter();
        };
        let start = match range.start_bound() {
            Bound::Included(key) => cut(key, false),
            Bound::Excluded(key) => cut(key, true),
            Bound::Unbounded => (0, 0),
        };
        let end = match range.end_bound() {
            Bound::Included(key) => cut(key, true),
            Bound::Excluded(key) => cut(key, false),
            Bound::Unbounded => (self.chunks.len() - 1, last.len()),
        };
        let ((first, from), (last, to)) = (start, end.max(start));
        match first == last {
            true => Iter { front: &self.chunks[first][from..to], middle: &[], back: &[] },
            false => Iter {
                front: &self.chunks[first][from..],
                middle: &self.chunks[first + 1..last],
                back: &self.chunks[last][..to],
            },
        }
    }

    /// The entries of both maps in order, each with the one of the same key.
    pub(super) fn merged(maps: Pair<&Self>, skips_shared: bool) -> Merged<'_, K, V> {
        Merged { sides: maps.map(Self::iter), skips_shared }
    }

    /// Each key of either map in order, with its value in both.
    pub fn pairs(maps: Pair<&Self>) -> impl Iterator<Item = (&K, Pair<Option<&V>>)> {
        Self::merged(maps, false).filter_map(by_key)
    }

    /// Like `pairs`, but only for the keys whose values differ.
    pub fn differences(maps: Pair<&Self>) -> impl Iterator<Item = (&K, Pair<Option<&V>>)>
    where
        V: PartialEq,
    {
        Self::merged(maps, true).filter_map(by_key).filter(|(_, values)| values.old != values.new)
    }
}

fn by_key<K, V>(entries: Pair<Option<&(K, V)>>) -> Option<(&K, Pair<Option<&V>>)> {
    let (key, _) = entries.new.or(entries.old)?;
    Some((key, entries.map(|entry| entry.map(|(_, value)| value))))
}

impl<K: Ord + Clone, V: Clone> SharedMap<K, V> {
    fn chunk_mut(&mut self, chunk: usize) -> &mut Vec<(K, V)> {
        Arc::make_mut(&mut Arc::make_mut(&mut self.chunks)[chunk])
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        let (chunk, place) = self.search(key);
        place.ok().map(|place| &mut self.chunk_mut(chunk)[place].1)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        let (chunk, place) = match self.search(&key) {
            (chunk, Ok(place)) => (chunk, place),
            (chunk, Err(place)) => self.insert_at(chunk, place, (key, make())),
        };
        &mut self.chunk_mut(chunk)[place].1
    }

    /// Adds an entry unless the key has one, which then stays shared.
    pub fn add(&mut self, key: &K, make: impl FnOnce() -> V) {
        if let (chunk, Err(place)) = self.search(key) {
            self.insert_at(chunk, place, (key.clone(), make()));
        }
    }

    /// Unlike `BTreeMap`, this replaces an equal key too.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        match self.search(&key) {
            (chunk, Ok(place)) => {
                Some(std::mem::replace(&mut self.chunk_mut(chunk)[place], (key, value)).1)
            }
            (chunk, Err(place)) => {
                self.insert_at(chunk, place, (key, value));
                None
            }
        }
    }

    /// Returns the chunk and the place that the entry has got.
    fn insert_at(&mut self, chunk: usize, place: usize, entry: (K, V)) -> (usize, usize) {
        // An entry after the last, full chunk starts a new one, so entries that come in order fill theirs.
        let is_past_end = place == CHUNK && chunk + 1 == self.chunks.len();
        self.len += 1;
        if self.chunks.is_empty() || is_past_end {
            let chunk = self.chunks.len();
            Arc::make_mut(&mut self.chunks).push(Arc::new(vec![entry]));
            return (chunk, 0);
        }
        let entries = self.chunk_mut(chunk);
        if entries.len() == CHUNK {
            let upper = entries.split_off(CHUNK / 2);
            entries.shrink_to_fit();
            Arc::make_mut(&mut self.chunks).insert(chunk + 1, Arc::new(upper));
        }
        let (chunk, place) = match self.chunks[chunk].len() {
            len if place > len => (chunk + 1, place - len),
            _ => (chunk, place),
        };
        let entries = self.chunk_mut(chunk);
        if entries.len() == entries.capacity() {
            entries.reserve_exact(entries.len().min(CHUNK - entries.len()));
        }
        entries.insert(place, entry);
        (chunk, place)
    }

    pub fn remove(&mut self, key: &K) -> Option<V> {
        let (chunk, place) = self.search(key);
        let place = place.ok()?;
        let (_, value) = self.chunk_mut(chunk).remove(place);
        if self.chunks[chunk].is_empty() {
            Arc::make_mut(&mut self.chunks).remove(chunk);
        }
        self.len -= 1;
        Some(value)
    }

    /// Gives the key this value, or removes it for `None`. If that changes nothing, the entry stays shared.
    pub fn set(&mut self, key: K, value: Option<V>)
    where
        V: PartialEq,
    {
        match value {
            Some(value) if self.get(&key) == Some(&value) => {}
            Some(value) => drop(self.insert(key, value)),
            None => drop(self.remove(&key)),
        }
    }

    /// Replaces each value for which `edited` returns another. The rest stay shared.
    pub fn edit(&mut self, mut edited: impl FnMut(&V) -> Option<V>) {
        for (key, value) in &self.clone() {
            self.extend(edited(value).map(|value| (key.clone(), value)));
        }
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        Arc::make_mut(&mut self.chunks).iter_mut().flat_map(Arc::make_mut).map(|(_, value)| value)
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&K, &V) -> bool) {
        let gone = self.iter().filter(|(key, value)| !keep(key, value));
        for key in gone.map(|(key, _)| key.clone()).collect::<Vec<K>>() {
            self.remove(&key);
        }
    }

    /// Replaces the entries whose key `is_in_part` with those of `fresh`. Equal entries stay shared.
    pub fn renew(&mut self, fresh: Self, is_in_part: impl Fn(&K) -> bool)
    where
        V: PartialEq,
    {
        self.renew_by(fresh, is_in_part, |old, new| old.1 == new.1);
    }

    pub(super) fn renew_by(
        &mut self,
        fresh: Self,
        is_in_part: impl Fn(&K) -> bool,
        is_same: impl Fn(&(K, V), &(K, V)) -> bool,
    ) {
        if self.is_empty() {
            return *self = fresh;
        }
        if fresh.is_empty() {
            return self.retain(|key, _| !is_in_part(key));
        }
        let known = self.clone();
        for entries in Self::merged(Pair::new(&known, &fresh), true) {
            match (entries.old, entries.new) {
                (Some(old), Some(new)) if is_same(old, new) => {}
                (_, Some((key, value))) => drop(self.insert(key.clone(), value.clone())),
                (Some((key, _)), None) if is_in_part(key) => drop(self.remove(key)),
                _ => {}
            }
        }
    }

    /// Whether the map differs from `last`, and no more than that from `other`.
    pub fn is_nearer_to(&self, other: &Self, last: &Self) -> bool
    where
        V: PartialEq,
    {
        let differences = |from| Self::differences(Pair::new(from, self));
        let changed = differences(last).count();
        changed > 0 && differences(other).nth(changed).is_none()
    }

    /// Shares with `other` if the map `is_nearer_to` it. Entries that have gone and come back are otherwise
    /// in memory twice.
    pub fn share_if_nearer(&mut self, other: &Self, last: &Self)
    where
        V: PartialEq,
    {
        if self.is_nearer_to(other, last) {
            self.share_with(other);
        }
    }

    /// Makes the map share the entries that `other` has too. Its content stays the same.
    pub fn share_with(&mut self, other: &Self)
    where
        V: PartialEq,
    {
        let own = std::mem::replace(self, other.clone());
        self.renew(own, |_| true);
    }
}

impl<K: Ord + Clone> SharedMap<K, u32> {
    /// Counts one more or one less of the key, which is in the map while its count is not zero.
    pub fn count(&mut self, key: K, is_added: bool) {
        let count = self.get_or_insert_with(key.clone(), || 0);
        *count = if is_added { *count + 1 } else { count.saturating_sub(1) };
        if *count == 0 {
            self.remove(&key);
        }
    }
}

/// The rest of one chunk, some whole chunks, and the start of another.
pub struct Iter<'a, K, V> {
    front: &'a [(K, V)],
    middle: &'a [Chunk<K, V>],
    back: &'a [(K, V)],
}

impl<'a, K, V> Iter<'a, K, V> {
    #[inline(always)]
    fn peek(&mut self) -> Option<&'a (K, V)> {
        if self.front.is_empty() {
            self.front = match self.middle.split_off_first() {
                Some(chunk) => chunk,
                None => std::mem::take(&mut self.back),
            };
        }
        self.front.first()
    }
}

impl<'a, K, V> Iterator for Iter<'a, K, V> {
    type Item = (&'a K, &'a V);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (key, value) = self.peek()?;
        self.front = &self.front[1..];
        Some((key, value))
    }
}

impl<K, V> DoubleEndedIterator for Iter<'_, K, V> {
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.back.is_empty() {
            self.back = match self.middle.split_off_last() {
                Some(chunk) => chunk,
                None => std::mem::take(&mut self.front),
            };
        }
        self.back.split_off_last().map(|(key, value)| (key, value))
    }
}

impl<K, V> Clone for Iter<'_, K, V> {
    fn clone(&self) -> Self {
        Self { ..*self }
    }
}

/// Goes through two maps side by side.
pub(super) struct Merged<'a, K, V> {
    sides: Pair<Iter<'a, K, V>>,
    skips_shared: bool,
}

impl<'a, K: Ord, V> Iterator for Merged<'a, K, V> {
    type Item = Pair<Option<&'a (K, V)>>;

    fn next(&mut self) -> Option<Self::Item> {
        let Pair { old, new } = &mut self.sides;
        let (entries, order) = loop {
            let entries = Pair::new(old.peek(), new.peek());
            let order = match (entries.old, entries.new) {
                (None, None) => return None,
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
                (Some(old), Some(new)) if !std::ptr::eq(old, new) => old.0.cmp(&new.0),
                _ if !self.skips_shared => Ordering::Equal,
                _ => {
                    (old.front, new.front) = (&[], &[]);
                    continue;
                }
            };
            break (entries, order);
        };
        Some(Pair::new(
            entries.old.filter(|_| order.is_le() && old.next().is_some()),
            entries.new.filter(|_| order.is_ge() && new.next().is_some()),
        ))
    }
}

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self { chunks: Arc::default(), len: 0 }
    }
}

impl<K, V> Clone for SharedMap<K, V> {
    fn clone(&self) -> Self {
        Self { chunks: self.chunks.clone(), len: self.len }
    }
}

impl<K: Ord, V: PartialEq> PartialEq for SharedMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.len == other.len && Self::differences(Pair::new(self, other)).next().is_none()
    }
}

impl<K: Ord, V> Index<&K> for SharedMap<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        self.get(key).expect("the key is in the map")
    }
}

impl<'a, K, V> IntoIterator for &'a SharedMap<K, V> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: Ord + Clone, V: Clone> Extend<(K, V)> for SharedMap<K, V> {
    fn extend<T: IntoIterator<Item = (K, V)>>(&mut self, entries: T) {
        entries.into_iter().for_each(|(key, value)| drop(self.insert(key, value)));
    }
}

impl<K: Ord + Clone, V: Clone> FromIterator<(K, V)> for SharedMap<K, V> {
    fn from_iter<T: IntoIterator<Item = (K, V)>>(entries: T) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<K: fmt::Debug, V: fmt::Debug> fmt::Debug for SharedMap<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

impl<K: Serialize, V: Serialize> Serialize for SharedMap<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self)
    }
}

impl<'de, K, V> Deserialize<'de> for SharedMap<K, V>
where
    K: Deserialize<'de> + Ord + Clone,
    V: Deserialize<'de> + Clone,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(BTreeMap::deserialize(deserializer)?.into_iter().collect())
    }
}
