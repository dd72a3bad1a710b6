//! A path as the snapshot shows it.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::path::{Path, PathHop, PathKey, Paths, Purpose, describe_route};
use crate::model::network::name::Name;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PathSummary {
    pub destination: String,
    pub purpose: Purpose,
    /// The address that was looked up. Give it and `from` to `ip route get` to repeat the look-up.
    pub probe: IpAddr,
    pub from: Option<IpAddr>,
    pub reachable: bool,
    pub hops: Arc<[PathHop]>,
    pub source: Option<IpAddr>,
    /// `reachable`, `hops` and `source` in words.
    #[serde(rename = "way")]
    pub route: Name,
}

impl PathSummary {
    /// Summarises some of `paths`. Consecutive ones mostly have the same route, and then share its text.
    pub fn list(some: &[(PathKey, Path)], paths: &Paths) -> Vec<Self> {
        let mut list: Vec<Self> = Vec::with_capacity(some.len());
        for mut summary in some.iter().filter_map(|(key, path)| Self::listed(*key, path, paths)) {
            if let Some(last) = list.last().filter(|last| last.route == summary.route) {
                summary.route = last.route.clone();
            }
            list.push(summary);
        }
        list
    }

    /// Summarises one of `paths`, unless it is left out: the two halves of the Internet share a line while
    /// their routes agree.
    fn listed(key: PathKey, path: &Path, paths: &Paths) -> Option<Self> {
        let summary = Self::new(key, path);
        let is_same = |(key, path): (&PathKey, &Path)| {
            key.to_string() == summary.destination
                && describe_route(path.route.as_ref()) == summary.route.as_str()
        };
        (path.purpose != Purpose::Internet || !paths.answers.range(..key).any(is_same))
            .then_some(summary)
    }

    pub fn new(key: PathKey, path: &Path) -> Self {
        let route = path.route.as_ref();
        Self {
            destination: key.to_string(),
            purpose: path.purpose,
            probe: path.probe,
            from: key.from,
            reachable: path.is_reachable(),
            hops: route.map(|route| route.hops.clone()).unwrap_or_default(),
            source: route.and_then(|route| route.source),
            route: Name::from_escaped(describe_route(route)),
        }
    }

    /// Whether this is one of the few paths that an operator would name: the Internet, a watched
    /// destination or a name server.
    pub fn is_prominent(&self) -> bool {
        self.purpose <= Purpose::NameServer
    }
}
