//! Paths as they are stored. As in `network.rs`, a new field needs a default.

use std::net::IpAddr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::model::network::route::Slot;
use crate::model::paths::path::{
    Destination, Path, PathHop, PathKey, Purpose, ResolvedRoute, RouteRole, Service,
};

#[derive(Serialize, Deserialize)]
pub(super) struct StoredPath {
    destination: Destination,
    from: Option<IpAddr>,
    purpose: Purpose,
    probe: IpAddr,
    #[serde(default)]
    service: Option<Service>,
    #[serde(rename = "way")]
    route: Option<StoredResolvedRoute>,
}

#[derive(Serialize, Deserialize)]
struct StoredResolvedRoute {
    #[serde(rename = "route")]
    slot: Slot,
    role: RouteRole,
    hops: Arc<[PathHop]>,
    any_hop: bool,
    source: Option<IpAddr>,
    usable: bool,
}

impl StoredPath {
    pub(super) fn new((key, path): (&PathKey, &Path)) -> Self {
        let route = path.route.clone().map(
            |ResolvedRoute { slot, role, hops, any_hop, source, usable }| StoredResolvedRoute {
                slot,
                role,
                hops,
                any_hop,
                source,
                usable,
            },
        );
        let (PathKey { destination, from }, Path { purpose, probe, service, .. }) = (*key, path);
        Self { destination, from, purpose: *purpose, probe: *probe, service: *service, route }
    }

    pub(super) fn into_path(self) -> (PathKey, Path) {
        let Self { destination, from, purpose, probe, service, route } = self;
        let route =
            route.map(|StoredResolvedRoute { slot, role, hops, any_hop, source, usable }| {
                ResolvedRoute { slot, role, hops, any_hop, source, usable }
            });
        (PathKey { destination, from }, Path { purpose, probe, service, route })
    }
}
