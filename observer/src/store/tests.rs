//! Checks that the stored files of every format still open.

use std::fs;
use std::path::{Path, PathBuf};

use super::file::Loaded;
use super::{baseline, findings, history};
use crate::model::facts::basis::Basis;
use crate::model::facts::diff::Change;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::findings::Finding;
use crate::model::fixture;

/// These files were written by a real daemon. They must never be edited, and always open.
#[test]
fn a_state_folder_of_format_1_opens_whole() {
    let folder = fixture(1);
    let Loaded::Found((accepted, _)) = baseline::load(&folder) else {
        panic!("the baseline does not open")
    };
    let scope = Scope { watched_routes: accepted.watched_routes.clone(), ..Scope::default() };
    assert_eq!(
        accepted.comparable_snapshot(&accepted.network, &scope).fingerprint,
        "v1:cfc1fa626bd29e10"
    );

    let Loaded::Found(memory) = findings::load(&folder) else { panic!("the findings do not open") };
    assert_eq!(
        memory
            .findings
            .iter()
            .map(|first| (first.subject.as_str(), first.actor.label()))
            .next()
            .unwrap(),
        ("wan0 mtu", "ip")
    );

    let entries = history::History::in_folder(&folder).cursor().next_batch().unwrap();
    let values: Vec<&str> = entries.iter().map(|entry| entry.value.as_str()).collect();
    assert_eq!(values, ["mtu 1400", "192.0.2.100/32", "192.0.2.100/32"]);
}

#[test]
fn a_baseline_of_format_1_loses_nothing_when_migrated_to_format_2() {
    let json = |folder: &Path| -> serde_json::Value {
        fs::read_to_string(folder.join("baseline.json")).unwrap().parse().unwrap()
    };
    let (old_folder, new_folder) = (fixture(1), tempfile::tempdir().unwrap());
    let Loaded::Found((old, machine)) = baseline::load(&old_folder) else {
        panic!("it does not open")
    };
    baseline::save(new_folder.path(), &old, machine.as_deref(), false).unwrap();
    assert_eq!(baseline::load(new_folder.path()), Loaded::Found((old, machine)));

    let (old, new) = (json(&old_folder), json(new_folder.path()));
    for field in
        ["machine", "state", "taken", "watched_routes", "links", "addresses", "routes", "rules"]
    {
        assert!(!old[field].is_null() && new[field] == old[field], "{field}");
    }
    assert_eq!(new["format"], 2);
    assert_eq!(new["sections"]["cni"]["places"], old["cni_paths"]);
    assert_eq!(new["sections"]["bridge"]["facts"]["support"]["detail"], old["host"]["bridge"]);
}

/// These files were written by a real daemon too, and must never be edited.
#[test]
fn a_state_folder_of_format_2_opens_whole() {
    let folder = fixture(2);
    let (Loaded::Found((accepted, _)), Loaded::Found(saved)) =
        (baseline::load(&folder), findings::load(&folder))
    else {
        panic!("the files do not open")
    };
    let last_seen = saved.last_seen.unwrap();
    let (network, scope) = (&last_seen.network, &last_seen.scope);
    assert_eq!(
        accepted.comparable_snapshot(&accepted.network, scope).fingerprint,
        "v1:79912037bef4f8f8"
    );
    assert_eq!(accepted.widened(network, scope), None);
    let snapshot = Snapshot::new(Basis::new(network, scope));
    assert_eq!(
        [snapshot.fingerprint, snapshot.digest],
        ["v1:f742fea0b1b52a34", "d1:bf1337bcfc6ec0b8"]
    );

    // The stored keys and values are those that the stored networks still give.
    let drift =
        fixture::findings(&accepted, network, scope, &Default::default(), Default::default());
    let changes: Vec<_> = drift.iter().filter_map(Finding::change).collect();
    let stored: Vec<_> = saved.findings.iter().filter_map(Finding::change).collect();
    let entries = history::History::in_folder(&folder).cursor().next_batch().unwrap();
    let logged =
        entries.into_iter().map(|entry| Change::new(entry.key.unwrap(), entry.values.unwrap()));
    for list in [stored, logged.collect()] {
        assert!(list.len() == 7 && list.iter().all(|change| changes.contains(change)), "{list:?}");
    }
}

/// These files were written by a real daemon too, and must never be edited.
#[test]
fn snapshots_of_format_1_open_whole() {
    let history = history::History::in_folder(&fixture(1));
    for (time, digest, mtu, gateway) in [
        ("01:34:30", "d1:3d811eec9714758f", 1500, "192.0.2.1"),
        ("01:34:50", "d1:216c74f904b9addd", 9000, "192.0.2.1"),
        ("01:35:00", "d1:aab6abe95cb856cb", 9000, "198.51.100.1"),
        ("01:35:11", "d1:216c74f904b9addd", 9000, "192.0.2.1"),
    ] {
        let (time, stored) = (format!("2026-12-29T{time}Z").parse().unwrap(), history.snapshots());
        let snapshot = stored.at(time, jiff::SignedDuration::ZERO).unwrap().unwrap();
        assert_eq!((snapshot.digest.as_str(), snapshot.links[2].mtu), (digest, mtu));
        let json = serde_json::to_value(snapshot).unwrap();
        assert_eq!(json["sections"]["sysctl"]["facts"]["net.ipv4.ip_forward"], "0");
        assert_eq!(json["paths"][0]["hops"][0]["gateway"], gateway);
    }
}

fn fixture(format: u32) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("src/store/format-{format}"))
}
