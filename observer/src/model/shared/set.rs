//! A sorted set whose clones share their members. Its methods are named after those of `BTreeSet`.

use std::ops::RangeBounds;

use super::map::SharedMap;
use crate::model::pair::Pair;

#[derive(Clone, Debug)]
pub struct SharedSet<T>(pub(super) SharedMap<T, ()>);

impl<T: Ord + Clone> SharedSet<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> + Clone {
        self.0.keys()
    }

    pub fn range<R: RangeBounds<T>>(&self, range: R) -> impl Iterator<Item = &T> + use<'_, T, R> {
        self.0.range(range).map(|(member, ())| member)
    }

    pub fn get(&self, member: &T) -> Option<&T> {
        self.0.get_key_value(member).map(|(member, ())| member)
    }

    pub fn contains(&self, member: &T) -> bool {
        self.0.contains_key(member)
    }

    /// Adds the member unless an equal one is there, and returns whether it was added.
    pub fn insert(&mut self, member: T) -> bool {
        !self.contains(&member) && self.0.insert(member, ()).is_none()
    }

    pub fn replace(&mut self, member: T) {
        self.0.insert(member, ());
    }

    pub fn remove(&mut self, member: &T) -> bool {
        self.0.remove(member).is_some()
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&T) -> bool) {
        self.0.retain(|member, ()| keep(member));
    }

    /// Like `SharedMap::renew`. Equal members can differ in what is not compared, so `is_same` decides.
    pub fn renew(
        &mut self,
        fresh: Self,
        is_in_part: impl Fn(&T) -> bool,
        is_same: fn(&T, &T) -> bool,
    ) {
        self.0.renew_by(fresh.0, is_in_part, |old, new| is_same(&old.0, &new.0));
    }

    /// The members that the two sets do not share, each with the equal one of the other set.
    pub fn unshared(sets: Pair<&Self>) -> impl Iterator<Item = Pair<Option<&T>>> {
        let entries = SharedMap::merged(sets.map(|set| &set.0), true);
        entries.map(|entries| entries.map(|entry| entry.map(|(member, ())| member)))
    }

    /// The members that only one of the sets has, each on its side of the pair.
    pub fn differences(sets: Pair<&Self>) -> impl Iterator<Item = Pair<Option<&T>>> {
        Self::unshared(sets).filter(|members| members.old.is_some() != members.new.is_some())
    }
}

impl<T> Default for SharedSet<T> {
    fn default() -> Self {
        Self(SharedMap::default())
    }
}

impl<T: Ord> PartialEq for SharedSet<T> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<T: Ord + Clone> Extend<T> for SharedSet<T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, members: I) {
        members.into_iter().for_each(|member| self.0.add(&member, || ()));
    }
}

impl<T: Ord + Clone> FromIterator<T> for SharedSet<T> {
    fn from_iter<I: IntoIterator<Item = T>>(members: I) -> Self {
        let mut set = Self::default();
        set.extend(members);
        set
    }
}
