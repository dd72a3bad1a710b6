//! What the node's sockets say about its services, their clients and its peers.

use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;

use crate::model::network::name::Name;
use crate::model::walk::host::{Listener, Transport};

/// The most sockets of one kind and family that a read looks at. The kernel lists them in the order of a
/// hash, so the first are a fair sample.
pub const MAX_SOCKETS: usize = 2048;
/// The usual port of Kubernetes' API server.
const API_SERVER_PORT: u16 = 6443;

/// A TCP connection that is established, or was so in the last minute.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Established {
    pub local: SocketAddr,
    pub remote: SocketAddr,
    /// A socket that has been closed has no user any more.
    pub user: Option<u32>,
    pub is_bound_to_device: bool,
}

pub struct Census<'a> {
    pub listeners: &'a [Listener],
    pub connections: &'a [Established],
    /// Finds the unit, pod or container that a cgroup stands for.
    pub owner_of: &'a dyn Fn(u64) -> Option<Name>,
}

impl Census<'_> {
    /// The node's addresses at which Kubernetes' API server has clients, or `None` if it runs none.
    pub(super) fn api_server(&self) -> Option<BTreeSet<IpAddr>> {
        let is_its = |address: &SocketAddr| address.port() == API_SERVER_PORT;
        let ends = self.connections.iter().map(|connection| connection.local).filter(is_its);
        let listens = self.listeners.iter().any(|listener| is_its(&listener.address));
        listens.then(|| ends.map(|end| end.ip()).collect())
    }

    /// The connections that this node has opened. One that a service accepted before it stopped has no
    /// listener either, but its ports give it away.
    pub(super) fn outgoing(
        &self,
        ephemeral: RangeInclusive<u16>,
    ) -> impl Iterator<Item = &Established> {
        let tcp = self.listeners.iter().filter(|listener| listener.transport == Transport::Tcp);
        let served: HashSet<u16> = tcp.map(|listener| listener.address.port()).collect();
        self.connections.iter().filter(move |Established { local, remote, .. }| {
            !served.contains(&local.port())
                && (ephemeral.contains(&local.port()) || remote.port() < *ephemeral.start())
        })
    }
}
