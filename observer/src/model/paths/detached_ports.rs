//! Tracks the guests' ports that lost their bridge when it was deleted, and have joined none since.

use std::collections::{BTreeMap, HashMap};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::attributes::Arguments;
use crate::model::network::name::Name;
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;

/// A read that settles is never older than this.
const MAX_READ_TIME: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DetachedPort {
    pub port: Name,
    pub bridge: Name,
    pub cause: Cause,
    /// The options that the port had on the bridge, if they are known.
    #[serde(default)]
    pub options: Option<Arguments>,
}

#[derive(Default)]
pub struct DetachedPorts {
    /// The ports that have left a bridge since the last read, each with that bridge's ifindex. The
    /// next read shows whether the bridge was deleted.
    leaving: HashMap<LinkId, (LinkId, DetachedPort)>,
    detached: BTreeMap<Name, DetachedPort>,
}

impl DetachedPorts {
    pub fn restore(ports: &[DetachedPort]) -> Self {
        let detached = ports.iter().map(|port| (port.port.clone(), port.clone())).collect();
        Self { detached, ..Self::default() }
    }

    pub fn all(&self) -> impl Iterator<Item = &DetachedPort> {
        self.detached.values()
    }

    pub fn accept(&mut self) {
        self.detached.clear();
    }

    /// Takes ports as detached again, after their accept was reverted.
    pub fn reopen(&mut self, ports: impl Iterator<Item = DetachedPort>) {
        self.detached.extend(ports.map(|port| (port.port.clone(), port)));
    }

    pub fn accept_ports_of(&mut self, bridges: &[Name]) {
        self.detached.retain(|_, port| !bridges.contains(&port.bridge));
    }

    /// Follows a message that changes the link `known` into `link`, which is `None` if the link is
    /// deleted. Returns whether a detached port has rejoined a bridge or gone.
    pub fn observe(
        &mut self,
        (known, link): (&Link, Option<&Link>),
        network: &Network,
        coverage: &Coverage,
        cause: impl FnOnce() -> Cause,
    ) -> bool {
        let is_loose = link.is_some_and(|link| link.master.is_none() && link.name == known.name);
        if !is_loose {
            self.leaving.remove(&known.id);
        } else if let Some(bridge) = bridge_of_guest(known, network, coverage) {
            let (port, cause) = (known.name.clone(), cause());
            let options = network.port_options_of(known);
            let left = DetachedPort { port, bridge: bridge.name.clone(), cause, options };
            self.leaving.insert(known.id, (bridge.id, left));
        }
        !is_loose && self.detached.contains_key(&known.name)
    }

    /// Updates the ports from two successive reads, which also finds those that no event reported.
    /// `coverage` is that of both networks.
    pub fn settle(
        &mut self,
        Pair { old, new }: Pair<&Network>,
        coverage: &Coverage,
        scope: &Scope,
        now: Timestamp,
    ) {
        let is_gone = |link: &&Link| link.is_bridge() && !new.links.contains_key(&link.id);
        // Ports are many and bridges seldom go, so the ports are searched only if a bridge went.
        let ports = coverage.links(old).find(is_gone).into_iter().flat_map(|_| old.links.values());
        for port in ports {
            if let Some(bridge) = bridge_of_guest(port, old, coverage).filter(is_gone) {
                let (name, cause) = (port.name.clone(), Cause::unknown(now));
                let options = old.port_options_of(port);
                let left = DetachedPort { port: name, bridge: bridge.name.clone(), cause, options };
                self.leaving.entry(port.id).or_insert((bridge.id, left));
            }
        }
        for (id, (bridge, left)) in std::mem::take(&mut self.leaving) {
            if !new.links.contains_key(&bridge) && new.name_of(id) == Some(&left.port) {
                self.detached.insert(left.port.clone(), left);
            } else if new.links.get(&id).is_none_or(|port| port.master == Some(bridge))
                && now.duration_since(left.cause.time) < MAX_READ_TIME
            {
                // The read is older than the port's leaving, so the next one has to tell.
                self.leaving.insert(id, (bridge, left));
            }
        }
        if self.detached.is_empty() {
            return;
        }
        let is_loose = |link: &&Link| link.master.is_none() && !coverage.has_device(&link.name);
        let loose = new.links.values().filter(is_loose);
        let still_detached = loose.filter_map(|link| {
            self.detached.remove_entry(&link.name).filter(|_| !scope.ignores_link(link))
        });
        self.detached = still_detached.collect();
    }
}

/// Returns the covered bridge that a guest's port is on. A covered port does not count, since it
/// gets a finding of its own.
fn bridge_of_guest<'a>(port: &Link, network: &'a Network, coverage: &Coverage) -> Option<&'a Link> {
    let bridge = network.links.get(&port.master?)?;
    (bridge.is_bridge() && coverage.has_device(&bridge.name) && !coverage.has_device(&port.name))
        .then_some(bridge)
}
