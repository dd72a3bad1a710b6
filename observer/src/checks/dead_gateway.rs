//! Finds gateways that no longer answer.
//!
//! The kernel asks for a gateway's MAC only while it has packets for it, and announces each time that it gives up. One
//! such failure can be a router's failover, so a gateway is dead only when they go on. Of an idle one nothing is known.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::interface::{Check, CheckType, Fault, Node, Shared};
use crate::kernel::events::Events;
use crate::kernel::live_host::LiveHost;
use crate::kernel::netlink::neighbour::{NeighbourTable, Subscription};
use crate::kernel::waker::Waker;
use crate::model::facts::key::Key;
use crate::model::findings::FindingKey;
use crate::model::findings::kind::{Severity, Source};
use crate::model::harm::findings::MAX_AFFECTED;
use crate::model::network::link::Mac;
use crate::model::network::neighbour::{Neighbour, NeighbourState};
use crate::model::network::route::{Route, Slot};
use crate::model::network::section::{PATHS, SETTINGS};
use crate::model::network::{Link, LinkId};
use crate::model::owners;
use crate::model::paths::findings::{describe_destination, list};
use crate::model::paths::path::{PathHop, PathKey, Purpose, RouteRole};
use crate::model::walk::host::Host;

pub const CHECK: CheckType = CheckType {
    source: Source::Path,
    kind: "path_lost",
    next_step: "A gateway does not answer. Look at what its finding names; no accept clears it.",
    open: || Box::<DeadGateways>::default(),
};

/// How long a gateway's failures have to go on.
const DEAD_AFTER: Duration = Duration::from_secs(10);
/// After this long without a failure, the next one counts as the first.
const MAX_GAP: Duration = Duration::from_secs(120);
/// The most gateways that are followed. Those of the most important paths come first.
const MAX_GATEWAYS: usize = 128;

type Gateway = (LinkId, IpAddr);

/// What the neighbour table has shown of one gateway.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Health {
    mac: Option<Mac>,
    /// The first and the last failure since it last answered.
    failures: Option<(Instant, Instant)>,
    is_dead: bool,
}

impl Health {
    fn note_entry(&mut self, entry: &Neighbour) {
        self.mac = entry.mac.or(self.mac);
        if entry.state == NeighbourState::Reachable || entry.is_fixed() {
            (self.failures, self.is_dead) = (None, false);
        }
    }

    fn note_failure(&mut self, now: Instant) {
        let going_on = self.failures.filter(|(_, last)| now - *last < MAX_GAP);
        let first = going_on.map_or(now, |(first, _)| first);
        self.failures = Some((first, now));
        self.is_dead |= now - first >= DEAD_AFTER;
    }

    /// The MAC whose messages tell nothing new. Every message of a gateway that is failing does.
    fn quiet_mac(&self) -> Option<Mac> {
        self.mac.filter(|_| self.failures.is_none() && !self.is_dead)
    }
}

#[derive(Default)]
struct Gateways {
    health: BTreeMap<Gateway, Health>,
    subscription: Option<Subscription>,
}

impl Gateways {
    /// Sets the kernel's filter. The table is asked afterwards, for what the earlier filter has dropped.
    fn follow(&mut self) -> Result<()> {
        let (subscription, mut table) = (
            self.subscription.as_ref().context("cannot subscribe to neighbours")?,
            NeighbourTable::open()?,
        );
        let wanted = |health: &BTreeMap<Gateway, Health>| -> Vec<(IpAddr, Option<Mac>)> {
            health.iter().map(|((_, address), health)| (*address, health.quiet_mac())).collect()
        };
        let first = wanted(&self.health);
        subscription.follow(&first)?;
        for ((link, address), health) in &mut self.health {
            table.entry(*link, *address)?.iter().for_each(|entry| health.note_entry(entry));
        }
        let second = wanted(&self.health);
        if second == first { Ok(()) } else { subscription.follow(&second) }
    }
}

/// Counts the failures, and starts a read when a gateway dies, comes back or gets another MAC.
struct GatewayWaker {
    gateways: Shared<Gateways>,
    socket: OwnedFd,
}

impl Waker for GatewayWaker {
    fn fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    fn take_events(&mut self) -> bool {
        let mut gateways = self.gateways.lock();
        let entries = gateways.subscription.as_mut().map(Subscription::take).unwrap_or_default();
        if entries.is_empty() {
            return false;
        }
        let before = gateways.health.clone();
        for entry in &entries {
            match (gateways.health.get_mut(&(entry.link, entry.address)), entry.state) {
                (Some(health), NeighbourState::Failed { .. }) => {
                    health.note_failure(Instant::now())
                }
                (Some(health), _) => health.note_entry(entry),
                (None, _) => {}
            }
        }
        let has_failed = before
            .values()
            .map(Health::quiet_mac)
            .ne(gateways.health.values().map(Health::quiet_mac))
            && gateways.follow().is_err();
        let mut both = before.values().zip(gateways.health.values());
        has_failed || both.any(|(old, new)| (old.is_dead, old.mac) != (new.is_dead, new.mac))
    }
}

#[derive(Default)]
struct DeadGateways(Shared<Gateways>);

/// Some hops, and the destinations for which any one of them is enough. A hop that is not judged is `None`.
struct Use {
    /// The most important comes first. A spare default route has none.
    destinations: Vec<(PathKey, Purpose)>,
    hops: Vec<Option<Gateway>>,
}

impl Check for DeadGateways {
    fn waker(&mut self, _: &Events) -> Option<Box<dyn Waker>> {
        let subscription = Subscription::open().ok()?;
        let socket = subscription.as_fd().try_clone_to_owned().ok()?;
        self.0.lock().subscription = Some(subscription);
        Some(Box::new(GatewayWaker { gateways: self.0.clone(), socket }))
    }

    fn run(&mut self, node: &Node) -> Result<Vec<Fault>> {
        let uses = if node.scope.ignores_section(PATHS) { Vec::new() } else { uses(node) };
        let mut gateways = self.0.lock();
        let known = std::mem::take(&mut gateways.health);
        for gateway in uses.iter().flat_map(|one| &one.hops).flatten() {
            if gateways.health.len() < MAX_GATEWAYS {
                let is_dead =
                    key(node, *gateway).is_some_and(|key| node.open_finding(&key).is_some());
                gateways.health.entry(*gateway).or_insert(
                    known.get(gateway).copied().unwrap_or(Health { is_dead, ..Health::default() }),
                );
            }
        }
        gateways.follow()?;
        let dead: BTreeSet<Gateway> = gateways
            .health
            .iter()
            .filter(|(_, health)| health.is_dead)
            .map(|(gateway, _)| *gateway)
            .collect();
        Ok(dead.iter().filter_map(|gateway| fault(node, *gateway, &dead, &uses)).collect())
    }
}

fn key(node: &Node, (link, address): Gateway) -> Option<FindingKey> {
    Some(FindingKey::Gateway { device: node.network.name_of(link)?.clone(), address })
}

/// The ways out that lead through a gateway on one of the node's own links.
fn uses(node: &Node) -> Vec<Use> {
    let Node { network, coverage, scope, .. } = node;
    let hop = |link: &Link, gateway: Option<IpAddr>| {
        let is_judged = link.is_ethernet()
            && coverage.has_device(&link.name)
            && !link.kind.is_overlay()
            && !coverage.is_workloads_bridge(link, network);
        // A link that is not usable is no other hop, and has a finding of its own.
        coverage
            .is_usable(link)
            .then_some(gateway.filter(|_| is_judged).map(|gateway| (link.id, gateway)))
    };
    let hops_of = |route: &Route| {
        network
            .hops_of(route)
            .into_iter()
            .filter_map(|one| hop(network.links.get(&one.link)?, one.gateway))
    };
    // A cluster's other node is the gateway to its own pods, and reports on itself. Its route has no
    // peer's role if it lies outside the known ranges, so 4,096 subnets around this node's count here.
    let (node_subnets, mut uses) = (owners::node_subnets(network), Vec::<Use>::new());
    let mut known: BTreeMap<(&[PathHop], Option<Slot>), usize> = BTreeMap::new();
    for (key, path) in
        network.paths.answers.iter().filter(|(_, path)| path.purpose != Purpose::Part)
    {
        let Some(route) = path.route.as_ref().filter(|route| {
            route.role != RouteRole::Peer
                && route.hops.iter().any(|hop| hop.gateway.is_some())
                && !node_subnets
                    .iter()
                    .any(|own| owners::is_beside(route.slot.destination, *own, 12))
        }) else {
            continue;
        };
        // Among default routes of one metric, the kernel moves on to a gateway that answers.
        let equals = Some(route.slot).filter(Slot::is_default);
        let at = *known.entry((&route.hops, equals)).or_insert_with(|| {
            let own = route
                .hops
                .iter()
                .filter_map(|own| hop(network.link_named(&own.device)?, own.gateway));
            let others = equals.iter().flat_map(|slot| network.routes_in(slot)).flat_map(hops_of);
            uses.push(Use { destinations: Vec::new(), hops: own.chain(others).collect() });
            uses.len() - 1
        });
        uses[at].destinations.push((*key, path.purpose));
    }
    let spares =
        network.default_routes().filter(|route| scope.covers_route(&route.slot, route.kind));
    uses.extend(
        spares.map(|route| Use { destinations: Vec::new(), hops: hops_of(route).collect() }),
    );
    leave_out_explained(&mut uses, node);
    uses
}

/// A change on the node can stop ARP with all else, as when the uplink becomes a port. That is one outage and has its finding, so
/// a gateway is not judged while the most important destination behind it is known to be cut off.
fn leave_out_explained(uses: &mut [Use], node: &Node) {
    let harm = node.open.iter().filter(|finding| !finding.is_from_a_check());
    let cut_off: BTreeSet<&String> = harm.flat_map(|finding| &*finding.affects).collect();
    let mut is_explained: BTreeMap<Gateway, bool> = BTreeMap::new();
    for Use { destinations, hops } in uses.iter_mut().filter(|_| !cut_off.is_empty()) {
        let is_cut_off = destinations
            .first()
            .is_some_and(|(key, purpose)| cut_off.contains(&describe_destination(*key, *purpose)));
        for hop in hops {
            hop.take_if(|gateway| {
                let is_open =
                    || key(node, *gateway).is_some_and(|key| node.open_finding(&key).is_some());
                *is_explained.entry(*gateway).or_insert_with(|| is_cut_off && !is_open())
            });
        }
    }
}

fn fault(
    node: &Node,
    gateway @ (id, address): Gateway,
    dead: &BTreeSet<Gateway>,
    uses: &[Use],
) -> Option<Fault> {
    let (link, through) =
        (node.network.links.get(&id)?, uses.iter().filter(|one| one.hops.contains(&Some(gateway))));
    let is_lost =
        |one: &&Use| one.hops.iter().all(|hop| hop.is_some_and(|hop| dead.contains(&hop)));
    let names = |uses: Vec<&Use>| {
        let destinations = uses.into_iter().flat_map(|one| &one.destinations);
        let mut names: Vec<String> =
            destinations.map(|(key, purpose)| describe_destination(*key, *purpose)).collect();
        names.dedup();
        names
    };
    let (lost, spared): (Vec<&Use>, Vec<&Use>) = through.partition(is_lost);
    let (severity, effect, mut affects) = match (names(lost), names(spared)) {
        (lost, _) if !lost.is_empty() => {
            (Severity::Critical, format!("Traffic to {} is lost", list(&lost)), lost)
        }
        (_, spared) if !spared.is_empty() => (
            Severity::Warning,
            format!("Traffic to {} has another hop, but some of it can be lost", list(&spared)),
            spared,
        ),
        _ => (Severity::Warning, "Most traffic takes another route".into(), Vec::new()),
    };
    affects.truncate(MAX_AFFECTED);
    let device = &link.name;
    let message = format!(
        "Gateway {address} does not answer on {device}. {effect}. Look at that router, and at the \
         switch port and the VLAN of {device}. This closes when the gateway next answers, which \
         takes a packet to it."
    );
    // Only what can drop packets is a suspect, so a plain queue that was set just before takes no blame.
    let hurdles = LiveHost::open(node.network, node.coverage, None)
        .map(|host| host.hurdles(link))
        .unwrap_or_default();
    let suspects = hurdles
        .iter()
        .map(|hurdle| Key::in_section(&SETTINGS.into(), &hurdle.control.of(&hurdle.link)));
    let fault = Fault::new(
        key(node, gateway)?,
        severity,
        format!("gateway {address} on {device}"),
        message,
    );
    Some(Fault {
        affects,
        suspects: suspects.collect(),
        ..fault.with_values("answers", "does not answer")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether a gateway is dead after failures at these seconds. A negative one stands for an answer.
    fn is_dead(seconds: &[i64]) -> bool {
        let (mut health, start) = (Health::default(), Instant::now());
        let answer = Neighbour {
            link: 1,
            address: [192, 0, 2, 1].into(),
            mac: Some([2; 6]),
            state: NeighbourState::Reachable,
        };
        for second in seconds {
            match u64::try_from(*second) {
                Ok(second) => health.note_failure(start + Duration::from_secs(second)),
                Err(_) => health.note_entry(&answer),
            }
        }
        health.is_dead
    }

    #[test]
    fn a_gateway_is_dead_from_ten_seconds_of_failures_until_it_answers() {
        assert!(!is_dead(&[0, 3, 6, 9]));
        assert!(is_dead(&[0, 3, 6, 9, 12]));
        assert!(is_dead(&[0, 60]));
        assert!(is_dead(&[0, 12, 1000]));
        assert!(!is_dead(&[0, 1000]));
        assert!(!is_dead(&[0, 3, -1, 12]));
        assert!(!is_dead(&[0, 12, -1]));
    }
}
