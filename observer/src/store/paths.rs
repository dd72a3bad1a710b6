//! Paths as they are stored. As in `network.rs`, a new field needs a default.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::model::network::route::Slot;
use crate::model::paths::path::{
    Destination, Path, PathHop, PathKey, Purpose, ResolvedRoute, RouteRole,
};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredPath {
    destination: Destination,
    from: Option<IpAddr>,
    purpose: Purpose,
    probe: IpAddr,
    way: Option<StoredResolvedRoute>,
}

#[derive(Serialize, Deserialize)]
struct StoredResolvedRoute {
    route: Slot,
    role: RouteRole,
    hops: Vec<PathHop>,
    any_hop: bool,
    source: Option<IpAddr>,
    usable: bool,
}

impl StoredPath {
    pub(super) fn new((key, path): (&PathKey, &Path)) -> Self {
        let way = path.route.clone().map(
            |ResolvedRoute { slot, role, hops, any_hop, source, usable }| StoredResolvedRoute {
                route: slot,
                role,
                hops,
                any_hop,
                source,
                usable,
            },
        );
        let (PathKey { destination, from }, Path { purpose, probe, .. }) = (*key, path);
        Self { destination, from, purpose: *purpose, probe: *probe, way }
    }

    pub(super) fn into_path(self) -> (PathKey, Path) {
        let Self { destination, from, purpose, probe, way } = self;
        let way = way.map(|StoredResolvedRoute { route, role, hops, any_hop, source, usable }| {
            ResolvedRoute { slot: route, role, hops, any_hop, source, usable }
        });
        (PathKey { destination, from }, Path { purpose, probe, route: way })
    }
}
