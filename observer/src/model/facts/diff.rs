//! The difference between two sets of facts.

use std::collections::BTreeMap;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::key::{Key, Object};
use super::text::{subject_of, text_of};
use super::value::{Facts, Value};
use crate::model::network::route::Slot;
use crate::model::pair::Pair;
use crate::model::words::words;

words! {
    Action { Added = "added", Removed = "removed", Changed = "changed" }
}

/// A difference in one fact, both as values and as text.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub key: Key,
    pub action: Action,
    /// The text of what was added or removed, or of the new value.
    pub value: String,
    /// The text of the old value, if the action is `Changed`.
    pub old: Option<String>,
    /// The values that `action`, `value` and `old` are derived from.
    pub values: Values,
}

/// A fact's value before and after a change. `None` means that the fact is absent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Values {
    pub old: Option<Value>,
    pub new: Option<Value>,
    /// The route that this route replaced. It has a different key, since a route's key includes its
    /// next hops and its source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaced: Option<Box<Key>>,
}

impl Values {
    /// Gives values that were read from JSON the types that go with their key.
    pub fn restore_types(&mut self, key: &Key) {
        self.old.iter_mut().chain(&mut self.new).for_each(|value| value.restore_type(key));
    }
}

/// The name of something that `differences` can compare.
pub trait FactName: Ord {
    /// Whether the fact comes and goes with something else, as an MTU does with its link. Only a
    /// change of its value is then a difference.
    fn is_dependent(&self) -> bool;
}

impl FactName for Key {
    fn is_dependent(&self) -> bool {
        Key::is_dependent(self)
    }
}

/// Returns what happened to one fact, or `None` if the two values do not count as a difference.
fn action_between<V: PartialEq>(name: &impl FactName, values: Pair<Option<&V>>) -> Option<Action> {
    match (values.old, values.new) {
        (old, new) if old == new => None,
        (Some(_), Some(_)) => Some(Action::Changed),
        _ if name.is_dependent() => None,
        (None, _) => Some(Action::Added),
        (_, None) => Some(Action::Removed),
    }
}

/// Every fact that differs between two sets, in the order of their names. The daemon compares the
/// facts of networks with this, and `netdrift diff` the lines of snapshots.
pub fn differences<K: FactName, V: PartialEq>(
    facts: Pair<&BTreeMap<K, V>>,
) -> Vec<(&K, Action, Pair<Option<&V>>)> {
    // Both maps are sorted, so one pass over each pairs their facts with no look-up.
    let Pair { mut old, mut new } = facts.map(|facts| facts.iter().peekable());
    let mut differing = Vec::new();
    while let Some(name) = old.peek().into_iter().chain(new.peek()).map(|(name, _)| *name).min() {
        let values = Pair::new(&mut old, &mut new)
            .map(|side| side.next_if(|(next, _)| *next == name).map(|(_, value)| value));
        differing.extend(action_between(name, values).map(|action| (name, action, values)));
    }
    differing
}

impl Change {
    /// Returns `None` if the two values are no difference.
    pub fn between(key: &Key, values: Pair<Option<&Value>>) -> Option<Self> {
        action_between(key, values)?;
        let absent = || match key {
            Key::Section(fact) => {
                fact.description().when_absent(&fact.name).map(|value| Value::text(value.text))
            }
            _ => None,
        };
        let Pair { old, new } = values.map(|value| value.cloned().or_else(absent));
        Some(Self::new(key.clone(), Values { old, new, replaced: None }))
    }

    /// The texts that a section's fact had and has. `None` means that it is absent.
    pub fn texts(&self) -> Pair<Option<&str>> {
        Pair::new(&self.values.old, &self.values.new)
            .map(|value| value.as_ref().map(Value::as_text))
    }

    pub fn new(key: Key, values: Values) -> Self {
        let old_key = values.replaced.as_deref().unwrap_or(&key);
        let [old, new] = [&values.old, &values.new].map(|value| match (&key, value.as_ref()) {
            (_, Some(Value::Missing)) => None,
            // A route that has no options still exists, so this is a change and no removal.
            (Key::RouteOptions(_), None) => Some(&Value::Present),
            (_, value) => value,
        });
        let (action, value, old) = match (old.map(|old| text_of(old_key, old)), new) {
            (None, Some(new)) => (Action::Added, text_of(&key, new), None),
            (old, Some(new)) => (Action::Changed, text_of(&key, new), old),
            (old, None) => (Action::Removed, old.unwrap_or_default(), None),
        };
        Self { key, action, value, old, values }
    }

    /// Like `new`, for values that may have been read from JSON.
    pub fn from_stored(key: &Key, values: &Values) -> Self {
        let mut values = values.clone();
        values.restore_types(key);
        Self::new(key.clone(), values)
    }

    /// The change's key, and the key of the route that was replaced, if any.
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.key).chain(self.values.replaced.as_deref())
    }

    /// The removal and the addition that make up a replaced route. Any other change has no halves.
    pub fn halves(&self) -> impl Iterator<Item = Self> {
        let Values { old, new, replaced } = self.values.clone();
        let half = |key: Key, old, new| Self::new(key, Values { old, new, replaced: None });
        let halves =
            replaced.map(|gone| [half(*gone, old, None), half(self.key.clone(), None, new)]);
        halves.into_iter().flatten()
    }

    pub fn subject(&self) -> String {
        subject_of(&self.key)
    }

    /// Says what happened to the fact, which is called `what`, in a sentence with no full stop.
    pub fn sentence_about(&self, what: &str) -> String {
        let (old, new) = (self.old.as_deref().unwrap_or_default(), &self.value);
        match self.action {
            Action::Added => format!("{what} is not in the baseline"),
            Action::Removed => format!("{what} is gone"),
            Action::Changed => format!("{what} changed from `{old}` to `{new}`"),
        }
    }

    /// The old and the new value in words, without repeating what the subject says.
    pub fn old_and_new(&self) -> (String, String) {
        if let (Some(_), Some(old)) = (&self.values.replaced, &self.old) {
            return (old.clone(), self.value.clone());
        }
        let words = |value: &Option<Value>| match (&self.key, value.as_ref()) {
            (Key::RouteOptions(_), None) => "no options".to_owned(),
            (_, None | Some(Value::Missing)) => "absent".to_owned(),
            (Key::Section(..), Some(Value::Present)) if self.action == Action::Changed => {
                "none".to_owned()
            }
            (_, Some(Value::Present)) => "present".to_owned(),
            (_, Some(value)) => value.to_string(),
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

/// Every fact that differs. Links, addresses, routes and rules come first, then each section.
pub fn diff(old: &Facts, new: &Facts) -> Vec<Change> {
    let differing = differences(Pair::new(old, new)).into_iter();
    let mut changes: Vec<Change> = Vec::with_capacity(differing.len());
    changes.extend(differing.filter_map(|(key, _, values)| Change::between(key, values)));
    changes.sort_by_cached_key(|change| change.key.section().map(str::to_owned));
    changes
}

/// Leaves out the changes of a `diff` that only follow from another: the options of a route that
/// came or went, the settings of a link whose kind changed, and a value taken over from a leader.
/// A fact that `is_set_by_itself` has not taken its value over, even if its leader has the same.
pub fn distinct_changes(
    mut changes: Vec<Change>,
    Pair { old, new }: Pair<&Facts>,
    is_set_by_itself: impl Fn(&Key) -> bool,
) -> Vec<Change> {
    changes.retain(|change| match &change.key {
        Key::RouteOptions(route) => {
            let route = Key::Route(route.clone());
            old.contains_key(&route) && new.contains_key(&route)
        }
        key if key.object() == Object::Setting => key.device().is_none_or(|link| {
            let kind = Key::Link(link.clone());
            old.get(&kind) == new.get(&kind)
        }),
        key => {
            let takes_over = |leader: &Key| {
                let value = new.get(leader);
                value != old.get(leader) && value == change.values.new.as_ref()
            };
            !key.leaders().iter().any(takes_over) || is_set_by_itself(key)
        }
    });
    changes
}

/// Joins the removal and the addition that make up a replaced route into one change.
pub fn join_replacements(changes: Vec<Change>) -> Vec<Change> {
    if [Action::Added, Action::Removed].iter().any(|action| {
        changes.iter().all(|change| change.action != *action || change.slot().is_none())
    }) {
        return changes;
    }
    let mut by_slot: HashMap<Slot, Vec<usize>> = HashMap::new();
    for (index, change) in changes.iter().enumerate() {
        if let Some(slot) = change.slot() {
            by_slot.entry(slot).or_default().push(index);
        }
    }
    let mut changes: Vec<Option<Change>> = changes.into_iter().map(Some).collect();
    for indices in by_slot.into_values().filter(|indices| indices.len() == 2) {
        let index_of = |action: Action| {
            indices.iter().copied().find(|index| {
                changes[*index].as_ref().is_some_and(|change| change.action == action)
            })
        };
        if let (Some(removed), Some(added)) = (index_of(Action::Removed), index_of(Action::Added))
            && let (Some(old), Some(new)) = (changes[removed].take(), changes[added].take())
        {
            let values =
                Values { old: old.values.old, new: new.values.new, replaced: Some(old.key.into()) };
            changes[added] = Some(Change::new(new.key, values));
        }
    }
    changes.into_iter().flatten().collect()
}
