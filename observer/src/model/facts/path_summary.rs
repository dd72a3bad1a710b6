//! A path as the snapshot shows it.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::model::network::path::{Path, PathKey, Paths, Purpose, WayHop, describe_way};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PathSummary {
    pub(crate) destination: String,
    pub(crate) purpose: Purpose,
    /// With `from`, what to give `ip route get`.
    pub(crate) probe: IpAddr,
    pub(crate) from: Option<IpAddr>,
    pub(crate) reachable: bool,
    pub(crate) hops: Vec<WayHop>,
    pub(crate) source: Option<IpAddr>,
    /// The three above, in words.
    pub(crate) way: String,
}

impl PathSummary {
    /// The halves of the Internet are one line while they go the same way.
    pub(super) fn of_all(paths: &Paths) -> Vec<Self> {
        let mut all: Vec<Self> = Vec::new();
        for summary in paths.answers.iter().map(|(key, path)| Self::of(*key, path)) {
            let is_same =
                |known: &Self| known.destination == summary.destination && known.way == summary.way;
            if summary.purpose != Purpose::Internet || !all.iter().any(is_same) {
                all.push(summary);
            }
        }
        all
    }

    pub(crate) fn of(key: PathKey, path: &Path) -> Self {
        let way = path.way.as_ref();
        Self {
            destination: key.to_string(),
            purpose: path.purpose,
            probe: path.probe,
            from: key.from,
            reachable: path.is_reachable(),
            hops: way.map(|way| way.hops.clone()).unwrap_or_default(),
            source: way.and_then(|way| way.source),
            way: describe_way(way),
        }
    }

    /// One of the few that an operator would name, unlike a prefix for each route.
    pub(crate) fn is_prominent(&self) -> bool {
        self.purpose <= Purpose::NameServer
    }
}
