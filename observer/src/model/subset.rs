//! A set that stands for "everything" once it grows too large.

use std::collections::BTreeSet;

/// Past this many links or slots, visiting each costs about as much as one pass over all of them.
const MAX_LEN: usize = 10_000;

/// The links, slots or other things that need a look: either a list of them, or `ANY`.
#[derive(Clone, Debug)]
pub struct Subset<T>(Option<BTreeSet<T>>);

impl<T> Default for Subset<T> {
    fn default() -> Self {
        Self(Some(BTreeSet::new()))
    }
}

impl<T: Ord> Subset<T> {
    /// The subset that may include anything, so that the caller has to look at everything.
    pub const ANY: Self = Self(None);

    pub fn add(&mut self, more: impl IntoIterator<Item = T>) {
        if let Some(members) = &mut self.0 {
            members.extend(more.into_iter().take(MAX_LEN + 1));
        }
        self.0.take_if(|members| members.len() > MAX_LEN);
    }

    pub fn merge(&mut self, other: Self) {
        match other.0 {
            Some(more) => self.add(more),
            None => *self = Self::ANY,
        }
    }

    /// Returns the members, or `None` for `ANY`.
    pub fn get(&self) -> Option<&BTreeSet<T>> {
        self.0.as_ref()
    }
}
