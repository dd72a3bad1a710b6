//! How two snapshots differ. Either may be a file from another node, which holds only text.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::diff::Action;
use super::key::Object;
use super::snapshot::Snapshot;
use crate::model::network::name::{Name, escape_invisible};
use crate::model::network::section::{BRIDGE, CNI, ROUTES, SETTINGS, SYSCTL};
use crate::model::network::sysctl::Sysctl;

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Difference {
    pub(crate) object: String,
    pub(crate) action: Action,
    pub(crate) subject: String,
    /// `None` is absent, and empty is present with no value.
    pub(crate) old: Option<String>,
    pub(crate) value: Option<String>,
}

struct Line {
    value: String,
    /// It comes and goes with something else, and only a change of its value is a difference.
    is_dependent: bool,
}

/// Links and what is on them come first, and paths last.
type Lines = BTreeMap<(Object, String, String), Line>;

/// The sections that only one of the two has whole.
pub(crate) fn uncompared_sections(snapshots: [&Snapshot; 2]) -> BTreeSet<&Name> {
    let is_whole =
        |name: &Name, own: &Snapshot| own.sections.get(name).is_some_and(|own| own.error.is_none());
    let all = snapshots.into_iter().flat_map(|snapshot| snapshot.sections.keys());
    let others = all.filter(|name| ![BRIDGE, CNI].contains(&name.as_str()));
    others.filter(|name| !snapshots.iter().all(|own| is_whole(name, own))).collect()
}

pub(crate) fn differences(snapshots: [&Snapshot; 2]) -> Vec<Difference> {
    let uncompared = uncompared_sections(snapshots);
    let [old, new] = snapshots.map(|snapshot| lines(snapshot, &uncompared));
    let keys: BTreeSet<&(Object, String, String)> = old.keys().chain(new.keys()).collect();
    let difference = |key: &(Object, String, String)| {
        let action = match (old.get(key), new.get(key)) {
            (Some(old), Some(new)) => (old.value != new.value).then_some(Action::Changed)?,
            (Some(old), None) => (!old.is_dependent).then_some(Action::Removed)?,
            (None, new) => (!new?.is_dependent).then_some(Action::Added)?,
        };
        let [old, value] =
            [&old, &new].map(|lines| lines.get(key).map(|line| escape_invisible(&line.value)));
        Some(Difference {
            object: key.1.clone(),
            action,
            subject: escape_invisible(&key.2),
            old,
            value,
        })
    };
    keys.into_iter().filter_map(difference).collect()
}

fn lines(snapshot: &Snapshot, uncompared: &BTreeSet<&Name>) -> Lines {
    let mut lines = Lines::new();
    let mut add = |object: Object, subject: String, value: &str, is_dependent: bool| {
        let line = Line { value: value.to_owned(), is_dependent };
        lines.insert((object, object.to_string(), subject), line);
    };
    for link in &snapshot.links {
        let name = &link.name;
        add(Object::Link, name.to_string(), &link.kind, false);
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
        link.addresses
            .iter()
            .for_each(|own| add(Object::Address, format!("{name} {own}"), "", false));
    }
    snapshot.routes.iter().for_each(|route| add(Object::Route, route.clone(), "", false));
    snapshot.rules.iter().for_each(|rule| add(Object::Rule, rule.clone(), "", false));
    snapshot.cni_plugins.iter().for_each(|name| add(Object::Cni, name.to_string(), "", false));
    add(Object::Bridge, "bridge support".into(), &snapshot.bridge.as_fact().1.text, false);

    // The halves of the Internet can go different ways.
    let mut ways: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    snapshot
        .paths
        .iter()
        .for_each(|path| ways.entry(&path.destination).or_default().push(&path.way));
    for (destination, ways) in ways {
        add(Object::Path, destination.to_owned(), &ways.join("; "), true);
    }

    let mut others = Lines::new();
    for (title, section) in
        snapshot.sections.iter().filter(|(title, _)| !uncompared.contains(title))
    {
        for (name, value) in &section.facts {
            match title.as_str() {
                BRIDGE | CNI => {}
                ROUTES => add(Object::Route, name.to_string(), value, false),
                SETTINGS => add(Object::Setting, name.to_string(), value, true),
                SYSCTL => add(
                    Object::Sysctl,
                    name.to_string(),
                    value,
                    Sysctl::named(name.clone()).link.is_some(),
                ),
                _ => {
                    let line = Line { value: value.to_string(), is_dependent: false };
                    others.insert((Object::Section, title.to_string(), name.to_string()), line);
                }
            }
        }
    }
    lines.append(&mut others);
    lines
}
