//! Entries of the kernel's neighbour table, which holds the MAC of each address on a link.

use std::net::IpAddr;

use super::LinkId;
use super::link::Mac;
use super::name::Name;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbour {
    pub link: LinkId,
    pub address: IpAddr,
    /// This is `None` while the neighbour has not answered.
    pub mac: Option<Mac>,
    pub state: NeighbourState,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NeighbourState {
    /// It has lately been shown to get the node's packets.
    Reachable,
    /// Nothing has shown lately whether it does.
    Unconfirmed,
    /// The kernel has just begun to ask for it.
    Asked,
    /// The kernel has been asking everyone on the link for over a second, and has no answer yet.
    Unanswered,
    /// The kernel has given up asking. It starts again with the next packet.
    Failed {
        /// Whether it had asked everyone on the link, and not only the MAC that it knew.
        has_asked_all: bool,
    },
    /// Somebody has fixed its MAC.
    Permanent,
    /// The link needs no ARP, or a routing daemon keeps the entry.
    NeverAsked,
}

impl Neighbour {
    /// Whether the kernel takes the MAC for granted.
    pub fn is_fixed(&self) -> bool {
        matches!(self.state, NeighbourState::Permanent | NeighbourState::NeverAsked)
    }

    /// Whether nobody on the link answered when the kernel last asked for the address.
    pub fn is_silent(&self) -> bool {
        matches!(
            self.state,
            NeighbourState::Unanswered | NeighbourState::Failed { has_asked_all: true }
        )
    }

    /// The name of a permanent entry's fact.
    pub fn fact(link: &Name, address: IpAddr) -> Name {
        Name::from_escaped(format!("{link} {address}"))
    }
}
