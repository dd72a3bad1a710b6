//! How two snapshots differ. Either may be a file from another node, which holds only text, so
//! both are turned into lines of text and those are compared.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::diff::{self, Action, FactName};
use super::key::{Key, Object};
use super::snapshot::Snapshot;
use crate::model::network::control::Control;
use crate::model::network::listing;
use crate::model::network::name::{Name, escape_invisible};
use crate::model::network::section::V1_SECTIONS;
use crate::model::pair::Pair;
use crate::sections::describe;

/// One line of `netdrift diff`.
#[derive(Debug, PartialEq, Serialize)]
pub struct Difference {
    pub object: Object,
    pub action: Action,
    pub subject: String,
    /// The old value. Here and in `value`, `None` means absent, and empty text means present with
    /// no value.
    pub old: Option<String>,
    pub value: Option<String>,
    /// The lines that differ, if both snapshots have the fact's listing.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diff: Vec<String>,
}

/// Names a line of a snapshot.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LineName {
    group: Group,
    object: Object,
    subject: String,
    is_dependent: bool,
}

/// The order in which differences are listed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Network,
    Section(String),
    Paths,
}

impl FactName for LineName {
    fn is_dependent(&self) -> bool {
        self.is_dependent
    }
}

/// The sections that cannot be compared, because a snapshot lacks them or could not read them in
/// full. The `V1_SECTIONS` are always compared, since they are part of the fingerprint.
pub fn uncompared_sections(snapshots: Pair<&Snapshot>) -> BTreeSet<&Name> {
    let is_complete = |name: &Name, snapshot: &Snapshot| {
        snapshot.sections.get(name).is_some_and(|section| section.error.is_none())
    };
    let all = snapshots.into_iter().flat_map(|snapshot| snapshot.sections.keys());
    let others = all.filter(|name| !V1_SECTIONS.contains(&name.as_str()));
    others.filter(|name| !snapshots.into_iter().all(|side| is_complete(name, side))).collect()
}

pub fn differences(snapshots: Pair<&Snapshot>) -> Vec<Difference> {
    let uncompared = uncompared_sections(snapshots);
    let lines = snapshots.map(|snapshot| lines(snapshot, &uncompared));
    let differing = diff::differences(lines.as_ref()).into_iter().map(|(name, action, values)| {
        let (object, fact) = (name.object.clone(), Name::from_escaped(name.subject.clone()));
        let absent = describe(object.as_str()).when_absent(&fact);
        let Pair { old, new } = values.map(|value| {
            value
                .map(String::as_str)
                .or(absent.as_ref().map(|value| value.text.as_str()))
                .map(escape_invisible)
        });
        let listings = snapshots.map(|snapshot| {
            let section = snapshot.sections.get(&object.as_str().into())?;
            match section.facts.contains_key(&fact) {
                true => section.listings.get(&fact).map(Some),
                false => Some(absent.as_ref().and_then(|value| value.listing.as_ref())),
            }
        });
        let diff =
            listings.old.zip(listings.new).map(|(old, new)| listing::diff(Pair::new(old, new)));
        let action = if absent.is_some() { Action::Changed } else { action };
        Difference {
            object,
            action,
            subject: escape_invisible(&fact),
            old,
            value: new,
            diff: diff.unwrap_or_default(),
        }
    });
    differing.collect()
}

fn lines(snapshot: &Snapshot, uncompared: &BTreeSet<&Name>) -> BTreeMap<LineName, String> {
    let mut lines: BTreeMap<LineName, String> = BTreeMap::new();
    let mut add = |object: Object, subject: String, value: &str, is_dependent: bool| {
        let group = match object {
            Object::Setting | Object::Section(_) => Group::Section(object.to_string()),
            Object::Path => Group::Paths,
            _ => Group::Network,
        };
        lines.insert(LineName { group, object, subject, is_dependent }, value.to_owned());
    };
    for link in &snapshot.links {
        let name = &link.name;
        add(Object::Link, name.to_string(), link.kind.as_str(), false);
        for (property, value) in [
            ("state", link.state()),
            ("master", link.master.as_deref().unwrap_or("none")),
            ("mac", link.mac.as_deref().unwrap_or("none")),
        ] {
            add(Object::Link, format!("{name} {property}"), value, true);
        }
        if let Some(mtu) = link.known_mtu() {
            add(Object::Link, format!("{name} mtu"), &mtu.to_string(), true);
        }
        for address in link.addresses.iter() {
            add(Object::Address, format!("{name} {address}"), "", false);
        }
    }
    snapshot.routes.iter().for_each(|route| add(Object::Route, route.clone(), "", false));
    snapshot.rules.iter().for_each(|rule| add(Object::Rule, rule.clone(), "", false));
    // The two halves of the Internet share a name, and can take different routes.
    let mut routes: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for path in snapshot.paths.iter() {
        routes.entry(&path.destination).or_default().push(&path.route);
    }
    for (destination, routes) in routes {
        add(Object::Path, destination.to_owned(), &routes.join("; "), true);
    }
    let compared = snapshot.sections.iter().filter(|(title, _)| !uncompared.contains(title));
    for (title, section) in compared {
        let description = describe(title);
        let object = Object::of_section(title);
        // A snapshot leaves out the controls that have their default.
        let links = snapshot.links.iter().filter(|_| object == Object::Setting);
        for (link, control) in
            links.flat_map(|link| Control::ALL.iter().map(move |control| (link, control)))
        {
            if let Some(default) = control.default_text() {
                add(Object::Setting, control.of(&link.name).to_string(), default, true);
            }
        }
        for (name, value) in &section.facts {
            let is_dependent = Key::in_section(title, name).is_dependent();
            add(object.clone(), description.subject(name), value, is_dependent);
        }
    }
    lines
}
