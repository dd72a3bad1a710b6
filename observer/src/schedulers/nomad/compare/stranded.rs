//! Allocations that the network has left behind, and whether stopping one would help.

use std::collections::BTreeSet;

use super::comparison::Comparison;
use super::offers;
use super::offers::is_local;
use super::problem::{Problem, Stranding};
use crate::model::requirements::declarations::Floating;
use crate::schedulers::nomad::repair::meta;
use crate::schedulers::nomad::state::{Allocation, DEFAULT, JobType, Offer, Port, in_network};

/// Why netdrift does not stop a stranded allocation, or not yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spared {
    Netdrift,
    Batch,
    AddressIsHere,
    /// Its replacement could get the same address.
    RecordIsStale,
    NoReplacement,
}

impl Comparison<'_> {
    pub(super) fn stranded(&self, fresh: &[Offer]) -> impl Iterator<Item = Problem> {
        // netdrift listens on every address, so only its service's can be wrong.
        let matters = |it: &&Allocation| !it.runs_netdrift || it.registers_port_address;
        self.nomad.allocations.live.iter().filter(matters).filter_map(|allocation| {
            let misplaced = || allocation.ports.iter().find_map(|port| self.misplaced(port, fresh));
            let why = self.left(allocation).or_else(misplaced)?;
            Some(Problem::AllocationStranded { allocation: allocation.clone(), why })
        })
    }

    fn left(&self, allocation: &Allocation) -> Option<Stranding> {
        let ports: Vec<Port> =
            allocation.ports.iter().filter(|port| self.is_gone(port.ip)).cloned().collect();
        let needs = allocation.needs_floating.iter();
        let floating: Vec<Floating> =
            needs.filter_map(|names| self.none_held(names)).flatten().collect();
        (!ports.is_empty() || !floating.is_empty()).then_some(Stranding::Left { ports, floating })
    }

    /// An edit of netdrift's config moves no address, so only what it still publishes is judged.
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
        (is_local(self.network, port.ip) && known.all(|offer| offer.ip != port.ip))
            .then(|| Stranding::Misplaced { ip: port.ip, instead: instead.clone() })
    }

    pub fn spared(&self, allocation: &Allocation, why: &Stranding) -> Option<Spared> {
        if allocation.runs_netdrift {
            return Some(Spared::Netdrift);
        }
        if allocation.job_type == JobType::Batch {
            return Some(Spared::Batch);
        }
        let Stranding::Left { ports, floating } = why else {
            return Some(Spared::AddressIsHere);
        };
        let record = &self.nomad.record;
        let (floats, own): (Vec<&Port>, Vec<&Port>) =
            ports.iter().partition(|port| self.declared.is_floating(port.ip));
        // One floating address that has left is enough: the job belongs where that went.
        if !floating.is_empty() || !floats.is_empty() {
            let is_withdrawn = |it: &Floating| !meta::names_floating(&record.meta, &it.name);
            let is_right = (!floating.is_empty() && floating.iter().all(is_withdrawn))
                || floats.iter().any(|port| self.record_is_right(port));
            return (!is_right).then_some(Spared::RecordIsStale);
        }
        let fresh = self.fresh();
        if record.ineligible || !own.iter().all(|port| self.has_replacement(port, &fresh)) {
            return Some(Spared::NoReplacement);
        }
        let is_right = |port: &&Port| {
            self.record_is_right(port) && self.has_replacement(port, &record.offers.addresses)
        };
        (!own.iter().all(is_right)).then_some(Spared::RecordIsStale)
    }

    fn record_is_right(&self, port: &Port) -> bool {
        let offers = self.nomad.record.offers.addresses.iter();
        let mut related =
            offers.filter(|offer| offer.ip == port.ip || offer.network == port.network);
        !related.any(|offer| self.is_gone(offer.ip))
    }

    /// A node that loses its lease often keeps an address of the other family, a floating one or
    /// a container bridge. None of those reaches the job's clients.
    fn has_replacement(&self, port: &Port, offers: &[Offer]) -> bool {
        in_network(offers, &port.network).next().is_some_and(|offer| {
            let on_container_bridge = offers::link(self.network, &offer.device)
                .is_some_and(|link| !self.coverage.needs_carrier(link));
            self.is_worth_offering(offer)
                && offer.ip.is_ipv4() == port.ip.is_ipv4()
                && !offer.ip.is_loopback()
                && !self.declared.is_floating(offer.ip)
                && !(offer.network.as_str() == DEFAULT && on_container_bridge)
        })
    }
}
