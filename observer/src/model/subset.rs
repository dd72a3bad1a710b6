//! A bounded set.

use std::collections::BTreeSet;

/// Past this many links or slots, going to each costs about as much as a pass over all.
const MAX_LEN: usize = 10_000;

/// Some of a kind of thing, or else any of them.
#[derive(Clone, Debug)]
pub struct Subset<T>(Option<BTreeSet<T>>);

impl<T> Default for Subset<T> {
    fn default() -> Self {
        Self(Some(BTreeSet::new()))
    }
}

impl<T: Ord> Subset<T> {
    pub const ANY: Self = Self(None);

    pub fn add(&mut self, more: impl IntoIterator<Item = T>) {
        if let Some(known) = &mut self.0 {
            known.extend(more.into_iter().take(MAX_LEN + 1));
        }
        self.0.take_if(|known| known.len() > MAX_LEN);
    }

    pub fn merge(&mut self, other: Self) {
        match other.0 {
            Some(more) => self.add(more),
            None => *self = Self::ANY,
        }
    }

    pub fn get(&self) -> Option<&BTreeSet<T>> {
        self.0.as_ref()
    }
}
