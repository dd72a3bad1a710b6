//! Finds stranded allocations, whose address has left the node or its host network, and decides
//! whether stopping one would help.

use std::collections::BTreeSet;
use std::slice;

use super::comparison::Comparison;
use super::offers;
use super::offers::is_local;
use super::problem::{Problem, Stranding};
use crate::model::network::Link;
use crate::model::network::private::is_link_local;
use crate::model::requirements::declarations::Floating;
use crate::schedulers::nomad::repair::meta;
use crate::schedulers::nomad::state::{Allocation, DEFAULT, JobType, Offer, Port, in_network};

/// Why netdrift does not stop a stranded allocation, or not yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spared {
    /// The allocation runs netdrift itself.
    Netdrift,
    /// A batch job may not be safe to run again.
    Batch,
    /// The port's address is still on this node, and other hosts may be using it.
    AddressIsHere,
    /// The servers' record is out of date, so a new allocation could get the same address.
    RecordIsStale,
    /// The node has no other address to give to a new allocation, or is ineligible.
    NoReplacement,
}

impl Comparison<'_> {
    pub(super) fn stranded(&self, fresh: &[Offer]) -> impl Iterator<Item = Problem> {
        // netdrift listens on every address, so only the address that its service registers can be
        // wrong.
        let matters = |allocation: &&Allocation| {
            !allocation.runs_netdrift || allocation.registers_port_address
        };
        self.nomad.allocations.live.iter().filter(matters).filter_map(|allocation| {
            let misplaced = allocation.ports.iter().filter_map(|port| self.misplaced(port, fresh));
            let why =
                self.left(allocation).or_else(|| misplaced.max_by_key(Stranding::is_outage))?;
            Some(Problem::AllocationStranded { allocation: allocation.clone(), why })
        })
    }

    /// Finds the addresses that the allocation needs and that have left the node.
    fn left(&self, allocation: &Allocation) -> Option<Stranding> {
        let ports: Vec<Port> =
            allocation.ports.iter().filter(|port| self.is_gone(port.ip)).cloned().collect();
        let needs = allocation.needs_floating.iter();
        let floating: Vec<Floating> =
            needs.filter_map(|names| self.none_held(names)).flatten().collect();
        (!ports.is_empty() || !floating.is_empty()).then_some(Stranding::Left { ports, floating })
    }

    /// Returns the named floating addresses if the node holds none of them.
    ///
    /// Only addresses that netdrift still declares and publishes count, because an edit of its
    /// config moves no address and must not stop an allocation.
    fn none_held(&self, names: &BTreeSet<String>) -> Option<Vec<Floating>> {
        let not_held = |name: &String| {
            let state = self.resolved.floating.iter().find(|state| state.floating.name == *name)?;
            (self.config.publish_meta && state.held == Some(false)).then(|| state.floating.clone())
        };
        names.iter().map(not_held).collect()
    }

    fn misplaced(&self, port: &Port, fresh: &[Offer]) -> Option<Stranding> {
        let (network, offered) = (&port.network, &self.nomad.record.offers);
        let instead =
            offered.in_network(network).next().filter(|offer| self.is_worth_offering(offer))?;
        let mut known = offered.in_network(network).chain(in_network(fresh, network));
        // A DHCP client removes the link-local address that it chose once the lease has come.
        let exists_or_existed = is_local(self.network, port.ip) || is_link_local(port.ip);
        let link = (self.network.address(port.ip))
            .and_then(|address| self.network.links.get(&address.id.link));
        (exists_or_existed && known.all(|offer| offer.ip != port.ip)).then(|| {
            Stranding::Misplaced {
                port: port.clone(),
                instead: instead.clone(),
                is_unreachable: is_link_local(port.ip) || self.is_bridge_for_default(network, link),
            }
        })
    }

    /// Whether the link is a container bridge in the place of the `default` network.
    fn is_bridge_for_default(&self, network: &str, link: Option<&Link>) -> bool {
        network == DEFAULT && link.is_some_and(|link| !self.coverage.needs_carrier(link))
    }

    /// Why the stranded allocation must not be stopped. Returns `None` if it may be.
    pub fn spared(&self, allocation: &Allocation, why: &Stranding) -> Option<Spared> {
        if allocation.runs_netdrift {
            return Some(Spared::Netdrift);
        }
        if allocation.job_type == JobType::Batch {
            return Some(Spared::Batch);
        }
        let (ports, floating): (&[Port], &[Floating]) = match why {
            Stranding::Left { ports, floating } => (ports, floating),
            Stranding::Misplaced { port, is_unreachable: true, .. } => (slice::from_ref(port), &[]),
            Stranding::Misplaced { .. } => return Some(Spared::AddressIsHere),
        };
        let record = &self.nomad.record;
        let (floating_ports, fixed_ports): (Vec<&Port>, Vec<&Port>) =
            ports.iter().partition(|port| self.declared.is_floating(port.ip));
        // One floating address that has left is reason enough, and needs no replacement: the job
        // belongs on the node that has the address.
        if !floating.is_empty() || !floating_ports.is_empty() {
            let is_withdrawn = |lost: &Floating| !meta::names_floating(&record.meta, &lost.name);
            let is_right = (!floating.is_empty() && floating.iter().all(is_withdrawn))
                || floating_ports.iter().any(|port| self.record_is_right(port));
            return (!is_right).then_some(Spared::RecordIsStale);
        }
        let fresh = self.fresh();
        if record.ineligible || !fixed_ports.iter().all(|port| self.has_replacement(port, &fresh)) {
            return Some(Spared::NoReplacement);
        }
        let is_right = |port: &&Port| {
            self.record_is_right(port) && self.has_replacement(port, &record.offers.addresses)
        };
        (!fixed_ports.iter().all(is_right)).then_some(Spared::RecordIsStale)
    }

    /// Whether the record offers neither the port's lost address nor any other lost address in the
    /// port's host network.
    fn record_is_right(&self, port: &Port) -> bool {
        let offers = self.nomad.record.offers.addresses.iter();
        let mut related =
            offers.filter(|offer| offer.ip == port.ip || offer.network == port.network);
        !related.any(|offer| self.is_gone(offer.ip))
    }

    /// Whether the port's host network would give a new allocation an address that clients can
    /// reach.
    ///
    /// A node that loses its lease often keeps an address of the other family, a floating address
    /// or a container bridge. None of those is a replacement. A link-local address was never
    /// reached, so it has no family to keep.
    fn has_replacement(&self, port: &Port, offers: &[Offer]) -> bool {
        in_network(offers, &port.network).next().is_some_and(|offer| {
            let link = offers::link(self.network, &offer.device);
            self.is_worth_offering(offer)
                && (offer.ip.is_ipv4() == port.ip.is_ipv4() || is_link_local(port.ip))
                && !offer.ip.is_loopback()
                && !self.declared.is_floating(offer.ip)
                && !self.is_bridge_for_default(&offer.network, link)
        })
    }
}
