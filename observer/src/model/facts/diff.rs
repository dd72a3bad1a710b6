//! The difference between two sets of facts.

use std::collections::HashMap;

use super::key::{Facts, Key};
use super::text::text_of;
use crate::model::network::route::Slot;
use crate::model::words::words;

words! {
    Action { Added = "added", Removed = "removed", Changed = "changed" }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: Key,
    pub action: Action,
    /// What was added or removed, or what is there now.
    pub value: String,
    pub old: Option<String>,
}

impl Change {
    /// `None` when there is nothing to say. Properties come and go with their link, unremarked.
    pub fn between(key: &Key, old: Option<&String>, new: Option<&String>) -> Option<Self> {
        let (action, value, old) = match (old, new) {
            (Some(old), Some(new)) if old != new => (Action::Changed, new, Some(old)),
            _ if matches!(key, Key::Property(..)) => return None,
            (None, Some(new)) => (Action::Added, new, None),
            (Some(old), None) => (Action::Removed, old, None),
            _ => return None,
        };
        Some(Self {
            key: key.clone(),
            action,
            value: text_of(key, value),
            old: old.map(|old| text_of(key, old)),
        })
    }

    fn slot(&self) -> Option<Slot> {
        match &self.key {
            Key::Route(route) => Some(route.slot),
            _ => None,
        }
    }
}

/// Every fact that differs, in the order of their keys.
pub fn diff(old: &Facts, new: &Facts) -> Vec<Change> {
    let keys = old.keys().chain(new.keys().filter(|key| !old.contains_key(key)));
    let mut changes: Vec<Change> =
        keys.filter_map(|key| Change::between(key, old.get(key), new.get(key))).collect();
    changes.sort_by(|a, b| a.key.cmp(&b.key));
    changes
}

/// Joins the removal and the addition that make up a replaced route into one change.
pub fn join_replacements(changes: Vec<Change>) -> Vec<Change> {
    let mut slots: HashMap<Slot, Vec<usize>> = HashMap::new();
    for (at, change) in changes.iter().enumerate() {
        if let Some(slot) = change.slot() {
            slots.entry(slot).or_default().push(at);
        }
    }
    let mut changes: Vec<Option<Change>> = changes.into_iter().map(Some).collect();
    for pair in slots.into_values().filter(|places| places.len() == 2) {
        let with = |action: Action| {
            pair.iter()
                .copied()
                .find(|at| changes[*at].as_ref().is_some_and(|change| change.action == action))
        };
        if let (Some(removed), Some(added)) = (with(Action::Removed), with(Action::Added)) {
            let old = changes[removed].take().map(|change| change.value);
            changes[added] = changes[added].take().map(|change| Change {
                action: Action::Changed,
                old,
                ..change
            });
        }
    }
    changes.into_iter().flatten().collect()
}
