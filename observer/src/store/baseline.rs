//! `baseline.json`.

use std::io;
use std::path::{Path, PathBuf};

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::file::{self, Loaded};
use crate::model::checks::baseline::{Baseline, BaselineState};
use crate::model::network::route::Route;
use crate::model::network::rule::Rule;
use crate::model::network::{Address, Host, Link, Network};

const NAME: &str = "baseline.json";

#[derive(Serialize, Deserialize)]
struct Stored {
    machine: Option<String>,
    state: BaselineState,
    taken: Timestamp,
    watched_routes: Vec<IpNet>,
    cni_paths: Vec<PathBuf>,
    links: Vec<Link>,
    addresses: Vec<Address>,
    routes: Vec<Route>,
    rules: Vec<Rule>,
    host: Host,
}

/// The baseline, and the machine that it was taken on.
pub fn load(folder: &Path) -> Loaded<(Baseline, Option<String>)> {
    let stored: Stored = match file::load(&folder.join(NAME)) {
        Loaded::Found(stored) => stored,
        Loaded::Absent => return Loaded::Absent,
        Loaded::Unreadable(why) => return Loaded::Unreadable(why),
    };
    let mut network = Network {
        links: stored.links.into_iter().map(|link| (link.id, link)).collect(),
        addresses: stored.addresses.into_iter().map(|address| (address.id, address)).collect(),
        rules: stored.rules.into_iter().collect(),
        host: stored.host,
        ..Network::default()
    };
    stored.routes.into_iter().for_each(|route| network.add_route(route));
    let Stored { state, taken, watched_routes, cni_paths, machine, .. } = stored;
    Loaded::Found((Baseline { state, taken, network, watched_routes, cni_paths }, machine))
}

pub fn save(
    folder: &Path,
    baseline: &Baseline,
    machine: Option<&str>,
    keep_old: bool,
) -> io::Result<()> {
    let network = &baseline.network;
    let stored = Stored {
        machine: machine.map(str::to_owned),
        state: baseline.state,
        taken: baseline.taken,
        watched_routes: baseline.watched_routes.clone(),
        cni_paths: baseline.cni_paths.clone(),
        links: network.links.values().cloned().collect(),
        addresses: network.addresses.values().copied().collect(),
        routes: network.all_routes().cloned().collect(),
        rules: network.rules.iter().cloned().collect(),
        host: network.host.clone(),
    };
    file::save(&folder.join(NAME), &stored, keep_old)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::model::fixture::{at, node};
    use crate::model::scope::Scope;

    fn sample() -> Baseline {
        Baseline::of(&node(&[], &[]), &Scope::default(), BaselineState::Accepted, at(0))
    }

    #[test]
    fn what_is_saved_loads_again() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(load(folder.path()), Loaded::Absent);
        save(folder.path(), &sample(), Some("here"), false).unwrap();
        assert_eq!(load(folder.path()), Loaded::Found((sample(), Some("here".into()))));
    }

    #[test]
    fn a_damaged_or_newer_file_is_named_and_outlives_its_replacement() {
        for (content, words) in [
            (r#"{"format":1,"sta"#, "damaged"),
            ("", "damaged"),
            (r#"{"format":2}"#, "newer netdrift"),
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
