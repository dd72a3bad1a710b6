//! Hands a packet to everything on one of netfilter's hooks, in the kernel's order: the base chains,
//! connection tracking and NAT.

use super::outcome::{Layer, Reason, Turn};
use super::packet::{Device, Tracking, Trip, Trips};
use super::rules::{BaseChain, HookPoint};
use super::walker::Walker;
use crate::model::firewall::subject::Family;
use crate::model::network::name::{unescape, until_nul};

const TRACKING_PRIORITY: i32 = -200;
const DESTINATION_NAT_PRIORITY: i32 = -100;
const SOURCE_NAT_PRIORITY: i32 = 100;
/// The number of the hook on which an `inet` table sees what arrives on a device.
const INET_INGRESS: u32 = 5;

#[derive(Clone, Copy)]
enum Stage<'a> {
    Chain(&'a BaseChain),
    Tracking,
    /// All chains of type `nat` run here, whatever their own priorities are.
    Nat,
}

/// Runs the stages by priority. Those of equal priority run in the order in which they were added to the
/// kernel, which it does not tell, so both orders are followed.
fn in_order<T: Copy>(
    mut stages: Vec<(i32, T)>,
    trip: Trip,
    run: impl Fn(T, Trip) -> Trips,
) -> Trips {
    stages.sort_by_key(|(priority, _)| *priority);
    let mut trips = Trips::from(trip);
    for equal in stages.chunk_by(|one, other| one.0 == other.0) {
        let step = |trips: Trips, (_, stage): &(i32, T)| trips.then(|trip| run(*stage, trip));
        trips = trips.then(|trip| {
            let backwards =
                (equal.len() > 1).then(|| equal.iter().rev().fold(trip.clone().into(), step));
            let mut both = equal.iter().fold(trip.into(), step);
            both.add_all(backwards.unwrap_or_default());
            both
        });
    }
    trips
}

impl Walker<'_> {
    fn base_chains(&self, family: Family, number: u32) -> impl Iterator<Item = &BaseChain> {
        let is_of_family = move |base: &BaseChain| {
            base.table.family == family
                || (base.table.family == Family::Inet && matches!(family, Family::Ip | Family::Ip6))
        };
        self.rules
            .frame()
            .base_chains
            .iter()
            .filter(move |base| base.hook.number == number && is_of_family(base))
    }

    pub(super) fn has_chains_for(&self, family: Family) -> bool {
        (0..=HookPoint::Postrouting as u32)
            .any(|number| self.base_chains(family, number).next().is_some())
    }

    fn run_plain<'a>(&self, chains: impl Iterator<Item = &'a BaseChain>, trip: Trip) -> Trips {
        let stages = chains.map(|base| (base.hook.priority, base)).collect();
        in_order(stages, trip, |base, trip| self.run_base_chain(base, trip))
    }

    /// Runs a hook of ARP, or of the bridge that the packet passes if it passes one.
    pub(super) fn link_hook(&self, family: Family, number: u32, trip: Trip) -> Trips {
        self.run_plain(self.base_chains(family, number), trip)
    }

    /// Runs the chains that are attached to the device, or to its port, for one direction.
    pub(super) fn device_hook(&self, device: &Device, is_egress: bool, trip: Trip) -> Trips {
        let inet = self
            .base_chains(Family::Inet, INET_INGRESS)
            .filter(|_| !is_egress && trip.packet.protocol != 0);
        let names: Vec<Vec<u8>> = [&device.link.name]
            .into_iter()
            .chain(&device.port)
            .map(|name| unescape(name))
            .collect();
        let is_attached = |base: &&BaseChain| {
            base.hook
                .devices
                .iter()
                .any(|attached| names.iter().any(|name| name == until_nul(attached)))
        };
        let chains: Vec<&BaseChain> = self
            .base_chains(Family::Netdev, is_egress.into())
            .chain(inet)
            .filter(is_attached)
            .collect();
        self.run_plain(chains.into_iter(), trip)
    }

    pub(super) fn ip_hook(&self, point: HookPoint, trip: Trip) -> Trips {
        let family = if trip.packet.is_ipv6() { Family::Ip6 } else { Family::Ip };
        let (nat, others): (Vec<&BaseChain>, Vec<&BaseChain>) = self
            .base_chains(family, point as u32)
            .partition(|base| base.hook.kind.as_str() == "nat");
        let mut stages: Vec<(i32, Stage)> =
            others.into_iter().map(|base| (base.hook.priority, Stage::Chain(base))).collect();
        let is_first_hook = matches!(point, HookPoint::Prerouting | HookPoint::Output);
        match point {
            _ if is_first_hook => stages.extend([
                (TRACKING_PRIORITY, Stage::Tracking),
                (DESTINATION_NAT_PRIORITY, Stage::Nat),
            ]),
            HookPoint::Forward => {}
            _ => stages.push((SOURCE_NAT_PRIORITY, Stage::Nat)),
        }
        in_order(stages, trip, |stage, trip| match stage {
            Stage::Tracking => track(trip).into(),
            Stage::Nat => self.run_nat(&nat, !is_first_hook, trip).then(stop_if_untranslated),
            Stage::Chain(base) if base.hook.kind.as_str() == "route" => {
                let mark = trip.packet.mark;
                self.run_base_chain(base, trip)
                    .then(|trip| rerouted_if(trip.packet.mark != mark, trip))
            }
            Stage::Chain(base) => self.run_base_chain(base, trip),
        })
    }

    /// Only a connection's first packet meets the chains. The first rule that translates it decides.
    fn run_nat(&self, chains: &[&BaseChain], is_source: bool, trip: Trip) -> Trips {
        let side = usize::from(is_source);
        let stages = chains.iter().map(|base| (base.hook.priority, *base)).collect();
        if trip.packet.tracking == Tracking::Confused {
            // Tracking may take the packet for the first of a new connection, which the chains can translate.
            let (mut trips, mut trip) = (Trips::from(trip.clone()), trip);
            trip.flow.is_bound[side] = false;
            let tried = self.run_plain(chains.iter().copied(), trip);
            trips.add_all(
                tried.then(|trip| if trip.flow.is_bound[side] { half_tracked(trip) } else { trip }),
            );
            return trips;
        } else if trip.packet.tracking != Tracking::Tracked {
            return trip.into();
        }
        let run = |base: &BaseChain, trip: Trip| match trip.flow.is_bound[side]
            || trip.packet.turn != Turn::First
        {
            true => trip.into(),
            false => self.run_base_chain(base, trip),
        };
        in_order(stages, trip, run).then(|mut trip| {
            let Trip { packet, flow, .. } = &mut trip;
            let (before, after) = (
                packet.ends,
                if packet.is_reply() { flow.original.reversed() } else { flow.translated },
            );
            flow.is_bound[side] = true;
            match is_source {
                true => packet.ends.source = after.source,
                false => packet.ends.destination = after.destination,
            }
            rerouted_if(before.destination.address != packet.ends.destination.address, trip)
        })
    }
}

/// Notes that the node's own packet has to be routed again, as it is now.
fn rerouted_if(has_changed: bool, mut trip: Trip) -> Trip {
    if has_changed && trip.packet.input.is_none() {
        trip.packet.routed_for = Some((trip.packet.ends, trip.packet.mark));
    }
    trip
}

/// Ends a connection that has missed its destination NAT. A later rule may reject it too, as kube-proxy's do,
/// but would be the wrong one to blame.
fn stop_if_untranslated(trip: Trip) -> Trip {
    let to = trip.flow.original.destination.socket();
    match trip.flow.needs_destination_nat && !trip.flow.has_destination_nat() {
        true => trip.blocked(Reason::NoDestinationNat(to)),
        false => trip,
    }
}

fn half_tracked(trip: Trip) -> Trip {
    let why = "NAT applies to the connection, but not all of its packets are tracked".into();
    trip.lost_sight(Reason::Opaque(Layer::Nat, why))
}

fn track(mut trip: Trip) -> Trip {
    let Trip { packet, flow, .. } = &mut trip;
    let is_wanted = packet.tracking != Tracking::Untracked;
    match packet.turn {
        Turn::Discovery => packet.tracking = Tracking::Untracked,
        // A packet that comes back over loopback has been seen on its way out.
        _ if matches!(packet.tracking, Tracking::Tracked | Tracking::Confused) => {}
        Turn::First if is_wanted => (packet.tracking, flow.is_tracked) = (Tracking::Tracked, true),
        _ if flow.is_tracked && is_wanted => packet.tracking = Tracking::Tracked,
        _ if flow.original != flow.translated => return half_tracked(trip),
        _ if is_wanted => packet.tracking = Tracking::Confused,
        _ => flow.is_tracked = false,
    }
    trip
}
