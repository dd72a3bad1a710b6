//! Paths as they are stored. As in `network.rs`, a new field needs a default.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use crate::model::network::path::{Destination, Path, PathKey, Purpose, RouteRole, Way, WayHop};
use crate::model::network::route::Slot;

#[derive(Serialize, Deserialize)]
pub(super) struct StoredPath {
    destination: Destination,
    from: Option<IpAddr>,
    purpose: Purpose,
    probe: IpAddr,
    way: Option<StoredWay>,
}

#[derive(Serialize, Deserialize)]
struct StoredWay {
    route: Slot,
    role: RouteRole,
    hops: Vec<WayHop>,
    any_hop: bool,
    source: Option<IpAddr>,
    usable: bool,
}

impl StoredPath {
    pub(super) fn of((key, path): (&PathKey, &Path)) -> Self {
        let way = path.way.clone().map(|Way { slot, role, hops, any_hop, source, usable }| {
            StoredWay { route: slot, role, hops, any_hop, source, usable }
        });
        let (PathKey { destination, from }, Path { purpose, probe, .. }) = (*key, path);
        Self { destination, from, purpose: *purpose, probe: *probe, way }
    }

    pub(super) fn into_path(self) -> (PathKey, Path) {
        let Self { destination, from, purpose, probe, way } = self;
        let way = way.map(|StoredWay { route, role, hops, any_hop, source, usable }| Way {
            slot: route,
            role,
            hops,
            any_hop,
            source,
            usable,
        });
        (PathKey { destination, from }, Path { purpose, probe, way })
    }
}
