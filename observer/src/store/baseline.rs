//! Loads and saves `baseline.json`, which holds the accepted network, and
//! `baseline-before.json`, which holds the one from before the last accept.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::file;
use super::file::{Loaded, Stamp};
use super::findings::SavedFindings;
use super::network::{StoredNetwork, StreamedRoutes};
use crate::model::baseline::dependency::Dependency;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::pattern::NamePattern;
use crate::model::network::name::Name;
use crate::model::network::section::{BRIDGE, CNI, Section, SectionValue, Sections};
use crate::model::network::{BridgeSupport, Network};

const NAME: &str = "baseline.json";
const NAME_BEFORE: &str = "baseline-before.json";
const FORMAT: u32 = 2;

/// What an `accept` has stored while its client waits.
pub enum AcceptWrite {
    Replace(Arc<Baseline>),
    /// Bring back the baseline from before the last accept.
    Revert,
}

/// The content of either file.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    pub baseline: Arc<Baseline>,
    /// For the baseline from before an accept, the findings that were open against it.
    pub findings: Option<Box<SavedFindings>>,
}

impl From<Arc<Baseline>> for Stored {
    fn from(baseline: Arc<Baseline>) -> Self {
        Self { baseline, findings: None }
    }
}

#[derive(Serialize, Deserialize)]
struct Format2<'a> {
    machine: Option<String>,
    state: BaselineState,
    taken: Timestamp,
    watched_routes: Vec<IpNet>,
    named_links: Option<Vec<NamePattern>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    deferred: BTreeSet<Dependency>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    findings: Option<Box<SavedFindings>>,
    /// The network's fields stand beside the others. `load` parses them in a second pass, because
    /// serde would first copy everything that is flattened.
    #[serde(flatten, skip_deserializing)]
    network: Option<StoredNetwork<StreamedRoutes<'a>>>,
}

impl<'a> Format2<'a> {
    fn new(baseline: &'a Baseline, machine: Option<&str>) -> Self {
        Self {
            machine: machine.map(str::to_owned),
            state: baseline.state,
            taken: baseline.taken,
            watched_routes: baseline.watched_routes.clone(),
            named_links: baseline.named_links.clone(),
            deferred: baseline.deferred.clone(),
            findings: None,
            network: Some((&baseline.network).into()),
        }
    }
}

/// The fields that format 1 has instead of sections. It also lacks `named_links`, and is otherwise
/// the same as format 2.
#[derive(Deserialize)]
struct Format1Extras {
    cni_paths: Vec<PathBuf>,
    host: Format1Host,
}

#[derive(Deserialize)]
struct Format1Host {
    bridge: BridgeSupport,
    cni_plugins: BTreeSet<Name>,
}

impl Format1Extras {
    /// Format 1 does not say which folder a plugin is in, so each is taken to be in all of them.
    fn into_sections(self) -> Sections {
        let (mut bridge, mut cni) = (Section::default(), Section::default());
        bridge.add_location(BridgeSupport::LOCATION, [self.host.bridge.as_fact()]);
        for folder in &self.cni_paths {
            let plugins = self.host.cni_plugins.iter().cloned();
            cni.add_location(
                &folder.display().to_string(),
                plugins.map(|name| (name, SectionValue::default())),
            );
        }
        Sections::from([(BRIDGE.into(), bridge), (CNI.into(), cni)])
    }
}

pub(super) fn path(folder: &Path) -> PathBuf {
    folder.join(NAME)
}

/// Loads the baseline, and the id of the machine that it was taken on.
pub fn load(folder: &Path) -> Loaded<(Baseline, Option<String>)> {
    file::load(&path(folder), FORMAT, |format, bytes| {
        parse(format, bytes).map(|(baseline, header)| (baseline, header.machine))
    })
}

/// Loads the baseline from before the last accept, and the id of the machine that it was taken on.
pub(super) fn load_before(folder: &Path) -> Loaded<(Stored, Option<String>)> {
    file::load(&folder.join(NAME_BEFORE), FORMAT, |format, bytes| {
        let (baseline, Format2 { machine, findings, .. }) = parse(format, bytes)?;
        let findings = Some(findings.unwrap_or_default());
        Ok((Stored { baseline: baseline.into(), findings }, machine))
    })
}

/// Returns the baseline, and the fields that stand beside its network.
fn parse(format: u32, bytes: &[u8]) -> serde_json::Result<(Baseline, Format2<'static>)> {
    let header: Format2 = serde_json::from_slice(bytes)?;
    let mut network = Network::from(serde_json::from_slice::<StoredNetwork>(bytes)?);
    if format == 1 {
        network.sections = serde_json::from_slice::<Format1Extras>(bytes)?.into_sections();
    }
    let baseline = Baseline {
        state: header.state,
        taken: header.taken,
        network,
        watched_routes: header.watched_routes.clone(),
        named_links: header.named_links.clone(),
        deferred: header.deferred.clone(),
    };
    Ok((baseline, header))
}

pub(super) fn save(
    folder: &Path,
    baseline: &Baseline,
    machine: Option<&str>,
    keep_old: bool,
) -> io::Result<Stamp> {
    file::save(&path(folder), FORMAT, &Format2::new(baseline, machine), keep_old)
}

pub(super) fn save_before(folder: &Path, before: &Stored, machine: Option<&str>) -> io::Result<()> {
    let findings = before.findings.clone();
    let content = Format2 { findings, ..Format2::new(&before.baseline, machine) };
    file::save(&folder.join(NAME_BEFORE), FORMAT, &content, false).map(drop)
}

pub(super) fn remove_before(folder: &Path) -> io::Result<()> {
    std::fs::remove_file(folder.join(NAME_BEFORE))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::model::facts::scope::Scope;
    use crate::model::fixture::{at, node};

    fn sample() -> Baseline {
        Baseline::capture(&node(&[], &[]), &Scope::default(), BaselineState::Accepted, at(0))
    }

    #[test]
    fn what_is_saved_loads_again() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(load(folder.path()), Loaded::Absent);
        save(folder.path(), &sample(), Some("here"), false).unwrap();
        assert_eq!(load(folder.path()), Loaded::Found((sample(), Some("here".into()))));
    }

    #[test]
    fn the_first_and_the_latest_of_many_copies_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        for second in 0..30 {
            fs::write(path(folder.path()), format!("{second:02}")).unwrap();
            let modified = std::time::UNIX_EPOCH + std::time::Duration::from_secs(second);
            fs::File::open(path(folder.path())).unwrap().set_modified(modified).unwrap();
            save(folder.path(), &sample(), None, true).unwrap();
        }
        let files = fs::read_dir(folder.path()).unwrap().map(|file| file.unwrap().path());
        let mut kept: Vec<u64> =
            files.filter_map(|file| fs::read_to_string(file).unwrap().parse().ok()).collect();
        kept.sort();
        assert_eq!(kept, (0..1).chain(15..30).collect::<Vec<_>>());
    }

    #[test]
    fn a_damaged_or_newer_file_is_named_and_outlives_its_replacement() {
        for (content, words) in [
            (r#"{"format":1,"sta"#, "damaged"),
            ("", "damaged"),
            (r#"{"format":2}"#, "damaged"),
            (r#"{"format":3}"#, "newer netdrift"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            fs::write(folder.path().join(NAME), content).unwrap();
            assert!(matches!(load(folder.path()), Loaded::Unreadable(why) if why.contains(words)));
            save(folder.path(), &sample(), None, true).unwrap();
            let contents: Vec<String> = fs::read_dir(folder.path())
                .unwrap()
                .map(|file| fs::read_to_string(file.unwrap().path()).unwrap())
                .collect();
            assert!(contents.len() == 2 && contents.contains(&content.to_owned()));
        }
    }
}
