//! The difference between two sets of facts.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::key::{Facts, Key, MISSING};
use super::text::{subject_of, text_of};
use crate::model::network::route::Slot;
use crate::model::network::sysctl::Sysctl;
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
    /// What `action`, `value` and `old` are made from.
    pub values: Values,
}

/// A fact before and after a change. `None` is absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Values {
    pub(crate) old: Option<String>,
    pub(crate) new: Option<String>,
    /// The route that this one took the place of. Its key differs, since a route is all key.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) replaced: Option<Key>,
}

impl Change {
    /// `None` when there is nothing to say. Properties come and go with their link, unremarked.
    pub fn between(key: &Key, old: Option<&String>, new: Option<&String>) -> Option<Self> {
        let comes_or_goes = old.is_none() || new.is_none();
        if old == new || (comes_or_goes && key.is_dependent()) {
            return None;
        }
        Some(Self::of(key.clone(), Values { old: old.cloned(), new: new.cloned(), replaced: None }))
    }

    pub(crate) fn of(key: Key, values: Values) -> Self {
        let old_key = values.replaced.as_ref().unwrap_or(&key);
        let [old, new] = [&values.old, &values.new].map(|value| match (&key, value.as_deref()) {
            (Key::SubnetRoute(..), Some(MISSING)) => None,
            // A route with no options is there all the same.
            (Key::RouteOptions(_), None) => Some(""),
            (_, value) => value,
        });
        let (action, value, old) = match (old.map(|old| text_of(old_key, old)), new) {
            (None, Some(new)) => (Action::Added, text_of(&key, new), None),
            (old, Some(new)) => (Action::Changed, text_of(&key, new), old),
            (old, None) => (Action::Removed, old.unwrap_or_default(), None),
        };
        Self { key, action, value, old, values }
    }

    /// Its own, and that of the route which it replaced.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.key).chain(&self.values.replaced)
    }

    pub(crate) fn subject(&self) -> String {
        subject_of(&self.key)
    }

    /// Without what the subject says already.
    pub(crate) fn old_and_new(&self) -> (String, String) {
        if let (Some(_), Some(old)) = (&self.values.replaced, &self.old) {
            return (old.clone(), self.value.clone());
        }
        let words = |value: &Option<String>| match (&self.key, value.as_deref()) {
            (Key::RouteOptions(_), None) => "no options".to_owned(),
            (_, None | Some(MISSING)) => "absent".to_owned(),
            (Key::Section(..), Some("")) if self.action == Action::Changed => "none".to_owned(),
            (_, Some("")) => "present".to_owned(),
            (_, Some(value)) => value.to_owned(),
        };
        (words(&self.values.old), words(&self.values.new))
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

/// As `diff`, without what only follows from another change.
pub(crate) fn distinct_changes(old: &Facts, new: &Facts) -> Vec<Change> {
    let mut changes = diff(old, new);
    changes.retain(|change| match &change.key {
        Key::RouteOptions(route) => {
            let route = Key::Route(route.clone());
            old.contains_key(&route) && new.contains_key(&route)
        }
        Key::Setting(link, _) => {
            let kind = Key::Link(link.clone());
            old.get(&kind) == new.get(&kind)
        }
        Key::Sysctl(sysctl) => !sysctl.leaders().into_iter().any(|leader| {
            let leader = Key::Sysctl(Sysctl::named(leader));
            let value = new.get(&leader);
            value != old.get(&leader) && value == change.values.new.as_ref()
        }),
        _ => true,
    });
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
        if let (Some(removed), Some(added)) = (with(Action::Removed), with(Action::Added))
            && let (Some(old), Some(new)) = (changes[removed].take(), changes[added].take())
        {
            let values =
                Values { old: old.values.old, new: new.values.new, replaced: Some(old.key) };
            changes[added] = Some(Change::of(new.key, values));
        }
    }
    changes.into_iter().flatten().collect()
}
