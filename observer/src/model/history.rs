//! The entries of the history, and their JSON form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attribution::actor::{Actor, Cause};
use super::facts::diff::{Action, Change, Values};
use super::facts::key::{Key, Object, SectionKey};
use super::facts::value::Value;
use super::network::Network;
use super::network::name::{Name, escape_invisible};
use super::network::section::{Blip, V1_SECTIONS};
use super::pair::Pair;

/// One line of the history: either a change to the network, or a note such as a gap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "EntryJson", try_from = "EntryJson")]
pub struct Entry {
    pub time: Timestamp,
    pub object: Object,
    pub action: Action,
    pub device: Option<Name>,
    pub value: String,
    pub old: Option<String>,
    /// Whether the change was undone or overwritten before the network settled.
    pub transient: bool,
    pub actor: Actor,
    /// The fact that changed. Notes and the earliest stored entries have no key.
    pub key: Option<Key>,
    pub values: Option<Values>,
    /// The lines that differ, if the fact has a listing. They are private.
    pub diff: Vec<String>,
    pub repeats: Option<Repeats>,
    /// The node's host name, which is filled in when the entry is stored.
    pub host: Option<Name>,
    /// The reason that was given for accepting a baseline.
    pub reason: Option<Name>,
    /// The entry's position in the history, which is filled in when the entry is read.
    pub cursor: Option<String>,
}

/// Says that an entry stands for `count` equal changes, from the entry's own time to `until`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Repeats {
    pub count: u64,
    pub until: Timestamp,
}

impl Entry {
    pub fn from_change(change: Change, cause: Cause, transient: bool) -> Self {
        let (object, device) = (change.key.object(), change.key.device().cloned());
        let Change { key, action, value, old, values } = change;
        let (key, values) = (Some(key), Some(values));
        Self { action, device, old, transient, key, values, ..Self::note(object, value, cause) }
    }

    /// An entry that is not a change to the network: a gap, an accepted baseline or a repair.
    pub fn note(object: Object, value: String, cause: Cause) -> Self {
        Self {
            time: cause.time,
            object,
            action: Action::Changed,
            device: None,
            value,
            old: None,
            transient: false,
            actor: cause.actor,
            key: None,
            values: None,
            diff: Vec::new(),
            repeats: None,
            host: None,
            reason: None,
            cursor: None,
        }
    }

    pub fn gap(why: String, time: Timestamp) -> Self {
        Self::note(Object::Gap, why, Cause::unknown(time))
    }

    pub fn last_time(&self) -> Timestamp {
        self.repeats.map_or(self.time, |repeats| repeats.until)
    }

    pub fn is_note(&self) -> bool {
        matches!(self.object, Object::Gap | Object::Baseline | Object::Repair)
    }

    /// The entry's device, and every other device that a multipath or replaced route names.
    pub fn devices(&self) -> impl Iterator<Item = &str> {
        let replaced = self.values.as_ref().and_then(|values| values.replaced.as_deref());
        let in_keys = self.key.iter().chain(replaced).flat_map(Key::devices);
        self.device.iter().chain(in_keys).map(Name::as_str).chain(self.devices_of_keyless_route())
    }

    /// An entry without a key has its route only in `ip route` notation, so the devices have to be
    /// parsed from that text.
    fn devices_of_keyless_route(&self) -> impl Iterator<Item = &str> {
        let texts = std::iter::once(&self.value).chain(&self.old);
        texts
            .filter(|_| self.object == Object::Route && self.key.is_none())
            .flat_map(|text| text.split(" dev ").skip(1).filter_map(|rest| rest.split(' ').next()))
    }
}

/// Gives the entries about sections' facts the lines that differ between two reads, and adds the blips
/// that collectors have seen meanwhile. What only follows from an edit of the config is dropped.
pub fn complete_sections(entries: &mut Vec<Entry>, networks: Pair<&Network>) {
    entries.retain_mut(|entry| {
        let Some(Key::Section(fact)) = entry.key.as_ref().filter(|_| !entry.transient) else {
            return true;
        };
        entry.diff =
            fact.diff(networks.map(|network| network.section_fact(&fact.section, &fact.name)));
        !fact.description().follows_config(&fact.name, networks)
    });
    for (title, section) in &networks.new.sections {
        let is_known =
            networks.old.sections.get(title).is_none_or(|old| old.blips == section.blips);
        for Blip { name, values, cause } in section.blips.iter().filter(|_| !is_known) {
            let (fact, values) =
                (SectionKey::new(title, name), values.as_ref().map(Option::as_ref));
            let texts = values.map(|value| value.map(|value| Value::text(value.text.clone())));
            let (diff, change) = (
                fact.diff(values),
                Change::between(&Key::Section(fact), texts.as_ref().map(Option::as_ref)),
            );
            entries.extend(
                change.map(|change| Entry {
                    diff,
                    ..Entry::from_change(change, cause.clone(), true)
                }),
            );
        }
    }
    entries.sort_by_cached_key(|entry| entry.time);
}

/// An entry as it is stored and printed. Stored entries must stay readable, so a new field needs a
/// default.
#[derive(Serialize, Deserialize)]
struct EntryJson {
    time: Timestamp,
    object: Object,
    action: Action,
    device: Option<Name>,
    value: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    old: Option<String>,
    transient: bool,
    actor: Actor,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<Key>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    values: Option<Values>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    diff: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    host: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
}

impl From<Entry> for EntryJson {
    fn from(entry: Entry) -> Self {
        let (count, until) = entry.repeats.map(|repeats| (repeats.count, repeats.until)).unzip();
        let Entry {
            time, object, action, device, value, old, transient, actor, key, values, ..
        } = entry;
        Self {
            time,
            object,
            action,
            device,
            value,
            old,
            transient,
            actor,
            key,
            values,
            diff: entry.diff,
            count,
            until,
            host: entry.host,
            reason: entry.reason,
            cursor: entry.cursor,
        }
    }
}

impl TryFrom<EntryJson> for Entry {
    type Error = &'static str;

    fn try_from(json: EntryJson) -> Result<Self, Self::Error> {
        let EntryJson { time, object, action, device, transient, actor, key, mut values, .. } =
            json;
        match (&key, &mut values, &object) {
            (Some(key), Some(values), _) => values.restore_types(key),
            // Only format 1 has facts without a key, and that format has no other sections.
            (None, _, Object::Section(name)) if !V1_SECTIONS.contains(&name.as_str()) => {
                return Err("unknown object");
            }
            _ => {}
        }
        let (value, old) =
            (escape_invisible(&json.value), json.old.as_deref().map(escape_invisible));
        let repeats = json.count.zip(json.until).map(|(count, until)| Repeats { count, until });
        Ok(Self {
            time,
            object,
            action,
            device,
            value,
            old,
            transient,
            actor,
            key,
            values,
            diff: json.diff.iter().map(|line| escape_invisible(line)).collect(),
            repeats,
            host: json.host,
            reason: json.reason,
            cursor: json.cursor,
        })
    }
}
