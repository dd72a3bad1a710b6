//! A path as the snapshot shows it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::path::{Path, PathHop, PathKey, Paths, Purpose, describe_route};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PathSummary {
    pub destination: String,
    pub purpose: Purpose,
    /// With `from`, what to give `ip route get`.
    pub probe: IpAddr,
    pub from: Option<IpAddr>,
    pub reachable: bool,
    pub hops: Vec<PathHop>,
    pub source: Option<IpAddr>,
    /// The three above, in words.
    pub way: String,
}

impl PathSummary {
    /// The halves of the Internet are one line while they go the same way.
    pub fn of_all(paths: &Paths) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for summary in paths.answers.iter().map(|(key, path)| Self::new(*key, path)) {
            let is_same =
                |known: &Self| known.destination == summary.destination && known.way == summary.way;
            if summary.purpose != Purpose::Internet || !all.iter().any(is_same) {
                all.push(summary);
            }
        }
        all
    }

    pub fn new(key: PathKey, path: &Path) -> Self {
        let way = path.route.as_ref();
        Self {
            destination: key.to_string(),
            purpose: path.purpose,
            probe: path.probe,
            from: key.from,
            reachable: path.is_reachable(),
            hops: way.map(|way| way.hops.clone()).unwrap_or_default(),
            source: way.and_then(|way| way.source),
            way: describe_route(way),
        }
    }

    /// One of the few that an operator would name, unlike a prefix for each route.
    pub fn is_prominent(&self) -> bool {
        self.purpose <= Purpose::NameServer
    }
}
