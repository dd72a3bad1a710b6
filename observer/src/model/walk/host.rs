//! What a walk asks of the node besides its firewall.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::model::network::control::Control;
use crate::model::network::name::Name;
use crate::model::network::neighbour::Neighbour;
use crate::model::network::route::{Hop, Slot};
use crate::model::network::{Address, Link, LinkId};
use crate::model::words::words;

/// A source port that is ephemeral both by Linux's default and by IANA's.
pub const SOURCE_PORT: u16 = 49152;

words! {
    Transport { Tcp = "tcp", Udp = "udp" }
}

impl Transport {
    /// The protocol's number in an IP header.
    pub fn number(self) -> u8 {
        [6, 17][self as usize]
    }
}

/// The node as it is now. Each answer is the kernel's own.
pub trait Host {
    fn route(&self, query: RouteQuery) -> Result<Routed, Refusal>;

    fn link(&self, id: LinkId) -> Option<Arc<Link>>;

    fn link_named(&self, name: &Name) -> Option<Arc<Link>>;

    /// The addresses of one link, or of all, in the kernel's order.
    fn addresses(&self, link: Option<LinkId>) -> Arc<[Address]>;

    /// Whether only containers or guests are behind the link.
    fn is_for_workloads(&self, link: &Link) -> bool;

    /// Whether a sysctl exists and is not 0.
    fn is_on(&self, sysctl: &str) -> bool;

    /// The entries of the neighbour table for one link.
    fn neighbours(&self, link: LinkId) -> Arc<[Neighbour]>;

    fn neighbour(&self, link: LinkId, address: IpAddr) -> Option<Neighbour>;

    /// Like `neighbour`, but waits a moment if the kernel has only just asked for it.
    fn answered_neighbour(&self, link: LinkId, address: IpAddr) -> Option<Neighbour>;

    /// The lossy queues, the filters and the programs on a link, and on the node's own links under it.
    fn hurdles(&self, link: &Link) -> Arc<[Hurdle]>;

    /// The port on which a bridge has last seen this MAC.
    fn port_of(&self, bridge: LinkId, mac: [u8; 6]) -> Option<LinkId>;

    /// Returns `None` if the kernel does not list sockets.
    fn listeners_on(&self, transport: Transport, port: u16) -> Option<Arc<[Listener]>>;

    /// The ports from which the kernel picks a connection's source.
    fn ephemeral_ports(&self) -> RangeInclusive<u16>;

    /// How many packets of this address a list of `-m recent` remembers, if it can be read.
    fn recent_packets(&self, list: &Name, address: IpAddr) -> Option<usize>;

    /// Whether IPVS has a virtual service at this address.
    fn is_balanced(&self, transport: Transport, address: SocketAddr) -> bool;

    /// Returns what has been asked since the last call.
    fn take_questions(&self) -> Questions;

    fn is_local(&self, address: IpAddr) -> bool {
        self.route(RouteQuery::to(address)).is_ok_and(|routed| routed.is_local)
    }
}

type Port = (Transport, u16);

/// What some walks have asked a `Host` about.
#[derive(Debug, Default)]
pub struct Questions {
    /// The sources and destinations of route look-ups.
    pub addresses: Vec<IpAddr>,
    pub links: Vec<Name>,
    /// Each port whose listeners were asked for, with the answer.
    pub listeners: Vec<(Port, Option<Arc<[Listener]>>)>,
}

/// The packet that a route is looked up for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RouteQuery {
    pub to: IpAddr,
    pub from: Option<IpAddr>,
    pub transport: Transport,
    pub source_port: u16,
    pub port: u16,
    pub mark: u32,
    pub user: u32,
    /// The link on which the packet has arrived. The kernel then applies the reverse-path filter too.
    pub input: Option<LinkId>,
    /// The link by which the packet has to leave.
    pub output: Option<LinkId>,
}

impl RouteQuery {
    /// The first packet of root's HTTPS connection.
    pub fn to(to: IpAddr) -> Self {
        Self {
            to,
            from: None,
            transport: Transport::Tcp,
            source_port: SOURCE_PORT,
            port: 443,
            mark: 0,
            user: 0,
            input: None,
            output: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Routed {
    /// The route that matched. The kernel cannot name one that has very many hops.
    pub slot: Option<Slot>,
    pub is_local: bool,
    /// The hops that the kernel can pick, of which the first is its pick for this query.
    pub hops: Vec<Hop>,
    pub source: Option<IpAddr>,
}

/// Why the kernel has no way for a packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    NoRoute,
    Unreachable,
    Prohibited,
    /// A blackhole takes it. For a packet that has arrived, the source can also be the reason.
    Discarded,
    /// The kernel gave no answer.
    Failed,
}

/// Something on a link that can drop packets below the routes.
#[derive(Clone, Debug)]
pub struct Hurdle {
    pub link: Name,
    pub control: Control,
    /// What it is, in words that follow "has".
    pub what: String,
    /// Whether it is known to drop everything that the link sends.
    pub drops_all: bool,
}

/// A listening TCP socket, or a UDP socket that is bound and not connected.
#[derive(Clone, Debug, PartialEq)]
pub struct Listener {
    pub transport: Transport,
    pub address: SocketAddr,
    /// Whether a socket on `[::]` takes IPv4 too.
    pub is_dual_stack: bool,
    /// The link that the socket is bound to. It keeps that ifindex after the link has gone.
    pub device: Option<LinkId>,
    pub user: u32,
    /// Whether the socket may be bound to an address that the node does not hold.
    pub is_freebind: bool,
    pub cgroup: Option<u64>,
    pub inode: u32,
    /// Whether the socket is netdrift's own.
    pub is_own: bool,
}

impl Listener {
    /// Stands for a port that takes connections without a socket.
    pub fn stand_in(transport: Transport, address: SocketAddr) -> Self {
        let (is_dual_stack, device, user, is_freebind, cgroup, inode, is_own) = Default::default();
        Self { transport, address, is_dual_stack, device, user, is_freebind, cgroup, inode, is_own }
    }

    /// Whether the socket's address and port take this connection, on whichever link.
    pub fn takes(&self, transport: Transport, to: SocketAddr) -> bool {
        let ip = self.address.ip();
        let takes_any = ip.is_unspecified() && (ip.is_ipv4() == to.is_ipv4() || self.is_dual_stack);
        (self.transport, self.address.port()) == (transport, to.port())
            && (takes_any || ip == to.ip())
    }
}
