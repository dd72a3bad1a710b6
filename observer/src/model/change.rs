//! The difference between two sets of facts.

use std::collections::HashMap;

use super::fact::{Facts, Key};
use super::route::Slot;
use super::words;

words! {
    /// What a change or a history entry is about.
    Object {
        Link = "link",
        Address = "address",
        Route = "route",
        Rule = "rule",
        Bridge = "bridge",
        Cni = "cni",
        /// Only in the history: a time in which changes may have been missed.
        Gap = "gap",
        /// Only in the history: a baseline was accepted.
        Baseline = "baseline",
        /// Only in the history: an attempt to repair Nomad's view.
        Repair = "repair",
    }
}

impl Object {
    pub const OF_NETWORK: [Self; 6] =
        [Self::Link, Self::Address, Self::Route, Self::Rule, Self::Bridge, Self::Cni];
}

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

impl Key {
    pub fn object(&self) -> Object {
        match self {
            Self::Link(_) | Self::Property(..) => Object::Link,
            Self::Address(..) => Object::Address,
            Self::Route(_) => Object::Route,
            Self::Rule(_) => Object::Rule,
            Self::Bridge => Object::Bridge,
            Self::CniPlugin(_) => Object::Cni,
        }
    }
}

/// Names a fact, such as `eth0 192.0.2.100/32` or `eth0 mtu`.
pub fn subject_of(key: &Key) -> String {
    match key {
        Key::Link(name) => name.to_string(),
        Key::Property(name, property) => format!("{name} {property}"),
        Key::Address(name, ..) => format!("{name} {}", text_of(key, "")),
        Key::Bridge => "bridge support".into(),
        Key::Route(_) | Key::Rule(_) | Key::CniPlugin(_) => text_of(key, ""),
    }
}

fn text_of(key: &Key, value: &str) -> String {
    match key {
        Key::Link(_) | Key::Bridge => value.to_owned(),
        Key::Property(_, property) => format!("{property} {value}"),
        Key::Address(_, cidr, None) => cidr.to_string(),
        Key::Address(_, cidr, Some(peer)) => format!("{cidr} peer {peer}"),
        Key::Route(route) => route.text.clone(),
        Key::Rule(rule) => rule.to_string(),
        Key::CniPlugin(name) => name.to_string(),
    }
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
