//! Loads and saves `baseline.json`, which holds the accepted network.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::file::{self, Loaded, Stamp};
use super::network::{StoredNetwork, StreamedRoutes};
use crate::model::baseline::dependency::Dependency;
use crate::model::baseline::{Baseline, BaselineState};
use crate::model::facts::pattern::NamePattern;
use crate::model::network::name::Name;
use crate::model::network::section::{BRIDGE, CNI, Section, SectionValue, Sections};
use crate::model::network::{BridgeSupport, Network};

const NAME: &str = "baseline.json";
const FORMAT: u32 = 2;

#[derive(Serialize, Deserialize)]
struct Format2<'a> {
    machine: Option<String>,
    state: BaselineState,
    taken: Timestamp,
    watched_routes: Vec<IpNet>,
    named_links: Option<Vec<NamePattern>>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    deferred: BTreeSet<Dependency>,
    /// The network's fields stand beside the others. `load` parses them in a second pass, because
    /// serde would first copy everything that is flattened.
    #[serde(flatten, skip_deserializing)]
    network: Option<StoredNetwork<StreamedRoutes<'a>>>,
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
        let Format2 { machine, state, taken, watched_routes, named_links, deferred, .. } =
            serde_json::from_slice(bytes)?;
        let mut network = Network::from(serde_json::from_slice::<StoredNetwork>(bytes)?);
        if format == 1 {
            network.sections = serde_json::from_slice::<Format1Extras>(bytes)?.into_sections();
        }
        let baseline = Baseline::new(state, taken, network, watched_routes, named_links);
        Ok((Baseline { deferred, ..baseline }, machine))
    })
}

pub(super) fn save(
    folder: &Path,
    baseline: &Baseline,
    machine: Option<&str>,
    keep_old: bool,
) -> io::Result<Stamp> {
    let stored = Format2 {
        machine: machine.map(str::to_owned),
        state: baseline.state,
        taken: baseline.taken,
        watched_routes: baseline.watched_routes.clone(),
        named_links: baseline.named_links.clone(),
        deferred: baseline.deferred.clone(),
        network: Some((&baseline.network).into()),
    };
    file::save(&path(folder), FORMAT, &stored, keep_old)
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
