//! What is judged by its traffic, and what is remembered of each such thing from one read to the next.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::attribution::actor::Cause;
use crate::model::facts::diff::{Change, Values};
use crate::model::facts::key::Key;
use crate::model::firewall::subject::Subject;
use crate::model::network::LinkId;
use crate::model::network::name::Name;
use crate::model::paths::path::{Destination, PathKey, Purpose};
use crate::model::walk::connection::Connection;
use crate::model::walk::host::Questions;
use crate::model::walk::host::Transport;
use crate::model::walk::rules::Snapshot;

/// The name of `Target::Resolver`, and so the subject of its finding.
pub const NAME_RESOLUTION: &str = "name resolution";

pub const MAX_DESTINATIONS: usize = 128;
pub const MAX_PEERS: usize = 128;
/// A service counts once for each address family that it takes.
pub const MAX_SERVICES: usize = 256;
/// The most clients that are remembered of one service.
pub const MAX_CLIENTS: usize = 4;
/// A workload counts once for each address family that it has.
pub const MAX_WORKLOADS: usize = 512;
/// A published port counts once for each protocol and address family.
pub const MAX_PUBLISHED: usize = 128;
/// For how long a peer or a client is remembered after its last connection.
pub const LATELY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    /// A destination whose route is watched too. A watched address can have a port.
    Destination {
        purpose: Purpose,
        path: PathKey,
        port: Option<u16>,
    },
    /// The node's ability to resolve names at all.
    Resolver,
    Peer(SocketAddr),
    /// A listener, by the address that it is bound to, for the clients of one family.
    Service {
        transport: Transport,
        address: SocketAddr,
        is_ipv6: bool,
    },
    Workload {
        link: Name,
        address: IpAddr,
    },
    /// A port of the node that NAT hands to the workload behind this link.
    Published {
        link: Name,
        transport: Transport,
        address: SocketAddr,
    },
    /// An overlay that has lost its routes to the other nodes by going down.
    Overlay(Name),
}

impl Target {
    pub fn is_prefix(&self) -> bool {
        matches!(self, Self::Destination { path, .. } if matches!(path.destination, Destination::Prefix(_)))
    }

    /// The link of the workload that the target is, or belongs to.
    pub fn workload_link(&self) -> Option<&Name> {
        match self {
            Self::Workload { link, .. } | Self::Published { link, .. } => Some(link),
            _ => None,
        }
    }

    pub fn is_way_out(&self) -> bool {
        matches!(self, Self::Destination { .. } | Self::Resolver | Self::Peer(_))
    }
}

/// What a probe stands for among those of its target.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// One of the addresses of a destination, by its number.
    Sample(u8),
    /// A machine that has lately had this connection.
    Seen(IpAddr),
    OnLink,
    BeyondGateway,
    ToInternet,
    /// A port of the node that the workload has lately used.
    ToNode(u16),
    FromNode,
}

/// A connection that is walked at each read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub role: Role,
    pub connection: Connection,
    /// Whether it has passed. That stays true while it is harmed, and is `None` until there is a verdict.
    pub has_passed: Option<bool>,
    /// Whether only the loss of its NAT counts. That is so for a virtual address whose servers are on this
    /// node, since those may end at any time.
    #[serde(default)]
    pub needs_only_nat: bool,
    /// When a socket last had this connection.
    pub seen: Option<Timestamp>,
}

impl Probe {
    pub fn new(role: Role, connection: Connection) -> Self {
        Self { role, connection, has_passed: None, needs_only_nat: false, seen: None }
    }

    /// Whether a real connection has stood behind the probe.
    pub fn is_real(&self) -> bool {
        matches!(self.role, Role::Seen(_) | Role::ToNode(_))
    }

    pub fn is_recent(&self, now: Timestamp) -> bool {
        self.seen.is_some_and(|seen| now.duration_since(seen) < LATELY)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Watch {
    /// What findings call it, such as `nginx.service tcp/443`.
    pub name: String,
    pub probes: Vec<Probe>,
    /// A workload's bridge, or the link that a service is bound to.
    pub device: Option<Name>,
    /// A workload's ifindex, by which it differs from a later one of the same name.
    pub link: LinkId,
    /// Whether a workload's address only stands for the real one, which is not known.
    pub is_guessed: bool,
    /// Whether a program has published the port, and not the administrator.
    pub is_by_program: bool,
    pub harm: Option<Harm>,
    /// The chains and sets whose drift lets a service's clients in.
    #[serde(skip)]
    pub opened_by: Vec<Name>,
    /// Whether the baseline's firewall blocks every client that passes now. A firewall may return in several
    /// steps, as in a slow reload, and no single step then shows that it is only a return.
    #[serde(skip)]
    pub passes_by_drift: bool,
    #[serde(skip)]
    pub first_seen: Option<Timestamp>,
}

impl Watch {
    /// Takes a probe, and keeps what is known of an earlier one in the same role.
    pub(super) fn put(&mut self, mut probe: Probe) {
        match self.probes.iter_mut().find(|known| known.role == probe.role) {
            Some(known) => {
                probe.connection.needs.source_nat = known.connection.needs.source_nat;
                probe.connection.needs.leaves_node |= known.connection.needs.leaves_node;
                probe.connection.needs.stays_here = known.connection.needs.stays_here;
                probe.connection.needs.destination_nat = known.connection.needs.destination_nat;
                *known = Probe {
                    has_passed: known.has_passed,
                    needs_only_nat: known.needs_only_nat,
                    seen: probe.seen.or(known.seen),
                    ..probe
                };
            }
            None => self.probes.push(probe),
        }
    }

    pub fn is_in_use(&self) -> bool {
        self.probes.iter().any(Probe::is_real)
    }

    pub fn open_harm(&self) -> Option<&Harm> {
        self.harm.as_ref().filter(|harm| harm.is_open)
    }
}

/// One change to the network, and who made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deed {
    pub key: Key,
    pub values: Values,
    pub cause: Cause,
}

impl Deed {
    pub fn change(&self) -> Change {
        Change::from_stored(&self.key, &self.values)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Harm {
    /// What blocks the traffic, in words that anyone may read.
    pub obstacle: String,
    pub cause: Cause,
    /// The changes behind it, as far as they are known.
    pub deeds: Vec<Deed>,
    /// The chains and sets whose change is behind it. They need not be compared ones.
    pub culprits: Vec<Name>,
    /// Since when it has been waited out.
    pub since: Timestamp,
    /// Whether the NAT of a port that a program published has gone. Unlike a rule that closes the port, that
    /// is never meant, so it counts as in use though its clients have no socket here.
    #[serde(default)]
    pub is_unpublished: bool,
    /// Whether it has lasted long enough to be a finding.
    pub is_open: bool,
}

impl Harm {
    /// What was changed, if that is known.
    pub fn changed_thing(&self) -> Option<String> {
        let deed = self.deeds.iter().find(|deed| deed.cause == self.cause).or(self.deeds.first());
        deed.map(|deed| deed.change().subject()).or(self.culprits.first().map(Name::to_string))
    }
}

/// All that the walks of one unharmed target have looked at.
#[derive(Debug, Default)]
pub struct Footprint {
    pub(super) questions: Questions,
    pub(super) met: Vec<Subject>,
}

#[derive(Clone, Debug, Default)]
pub struct Watchlist {
    pub watches: BTreeMap<Target, Watch>,
    /// The firewall of the last read. A connection that is new to the list is walked through it too, to see
    /// whether it passed until now.
    pub rules: Option<Arc<Snapshot>>,
    /// The firewall as it last was with no drift.
    pub accepted_rules: Option<Arc<Snapshot>>,
    /// The footprint of each target that the last read found unharmed.
    pub footprints: BTreeMap<Target, Arc<Footprint>>,
}

impl Watchlist {
    pub fn harmed(&self) -> impl Iterator<Item = (&Target, &Watch, &Harm)> {
        self.watches
            .iter()
            .filter_map(|(target, watch)| Some((target, watch, watch.harm.as_ref()?)))
    }

    /// What has to outlast a crash or a reboot: all harm, and what passed of the things that stay put. Peers,
    /// clients and workloads come and go too often to be stored at each change.
    pub fn to_saved(&self) -> Vec<(Target, Watch)> {
        let lasting = |(target, watch): (&Target, &Watch)| {
            let mut watch = Watch { opened_by: Vec::new(), first_seen: None, ..watch.clone() };
            let is_harmed = watch.open_harm().is_some();
            watch.harm.take_if(|_| !is_harmed);
            watch
                .probes
                .retain(|probe| probe.has_passed == Some(true) && (is_harmed || !probe.is_real()));
            watch.probes.iter_mut().for_each(|probe| probe.seen = None);
            let stays_put = target.workload_link().is_none() && !watch.probes.is_empty();
            (is_harmed || stays_put).then(|| (target.clone(), watch))
        };
        self.watches.iter().filter_map(lasting).collect()
    }
}
