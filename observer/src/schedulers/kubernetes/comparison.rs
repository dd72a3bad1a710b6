//! Holds the Node's internal addresses against the network.

use std::net::IpAddr;

use jiff::Timestamp;

use super::objects::Node;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::Key;
use crate::model::findings::kind::{Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::network::Network;
use crate::model::network::route::RouteKind;
use crate::model::requirements::declarations::{Declared, Floating, FloatingMode};
use crate::schedulers::interface::Diagnosed;

const STALE: &str = "kubernetes_address_stale";
const FLOATING: &str = "kubernetes_address_floating";
const TRAFFIC: &str = "`kubectl logs` and `exec`, metrics, and other nodes' traffic to its pods";

pub(super) struct Comparison<'a> {
    pub(super) network: &'a Network,
    pub(super) declared: &'a Declared,
    /// Of the latest changes.
    pub(super) causes: &'a Causes,
    pub(super) now: Timestamp,
}

impl Comparison<'_> {
    /// The worst first.
    pub(super) fn diagnose(&self, node: &Node) -> Vec<Diagnosed> {
        let mut addresses: Vec<IpAddr> = node.internal_addresses().collect();
        addresses.sort_unstable();
        addresses.dedup();
        let mut all: Vec<Diagnosed> =
            addresses.into_iter().filter_map(|address| self.diagnose_address(address)).collect();
        all.sort_by_key(|own| own.finding.severity);
        all
    }

    fn diagnose_address(&self, address: IpAddr) -> Option<Diagnosed> {
        let floating = self.declared.floating.iter().find(|own| own.address == address);
        let is_external = floating.is_some_and(|own| own.mode == FloatingMode::External);
        let is_lost = !is_external && !self.network.holds(address);
        let own = self.replacement(address);
        let target = own.map_or("an address of its own".to_owned(), |own| own.to_string());
        let (kind, message) = match floating {
            Some(floating) => (FLOATING, floating_message(floating, is_lost, &target)),
            None if is_lost => (STALE, stale_message(address, &target)),
            None => return None,
        };
        let severity = if is_lost { Severity::Critical } else { Severity::Warning };
        let cause = self.cause_of_loss(address).filter(|_| is_lost);
        let cause = cause.cloned().unwrap_or(Cause::unknown(self.now));
        let lost = is_lost.then(|| Observed::Addresses(vec![address]));
        let finding = Finding::new(
            Source::Kubernetes,
            kind.into(),
            severity,
            address.to_string(),
            message,
            cause,
        );
        Some(Diagnosed {
            finding: finding.about(FindingKey::NodeAddress { address }, lost),
            fix: own.map(|own| format!("start the kubelet again with --node-ip={own}")),
        })
    }

    /// One in the same subnet, or else the one that traffic to the Internet leaves from.
    fn replacement(&self, old: IpAddr) -> Option<IpAddr> {
        let all = self.network.addresses.values().filter(|own| own.is_lasting());
        let neighbours = all.filter(|own| own.id.cidr.contains(&old)).map(|own| own.ip());
        let exits = self.network.egress.families().into_iter();
        let sources = exits.filter_map(|(_, exit)| exit?.source);
        neighbours.chain(sources).find(|own| {
            let is_temporary = self.network.address(*own).is_some_and(|own| own.temporary);
            own.is_ipv6() == old.is_ipv6() && !is_temporary && !self.declared.is_floating(*own)
        })
    }

    fn cause_of_loss(&self, address: IpAddr) -> Option<&Cause> {
        let held_it = |key: &Key| match key {
            Key::Address(_, cidr, _) => cidr.addr() == address,
            Key::Route(route) => {
                route.kind == RouteKind::Local && route.slot.destination == address.into()
            }
            _ => false,
        };
        let causes = self.causes.iter().filter(|(key, _)| held_it(key));
        causes.map(|(_, cause)| cause).max_by_key(|cause| cause.time)
    }
}

fn stale_message(address: IpAddr, target: &str) -> String {
    format!(
        "Kubernetes has {address} as this node's InternalIP, and the node does not have it. \
         {TRAFFIC} fail, while the node may stay Ready. Put the address back, or set the kubelet's \
         --node-ip to {target} and restart it. A kubelet with no --node-ip follows within a minute."
    )
}

fn floating_message(
    Floating { name, address, .. }: &Floating,
    is_lost: bool,
    target: &str,
) -> String {
    let when = if is_lost { "It is not here, so" } else { "Whenever it is elsewhere," };
    format!(
        "Kubernetes has the floating address {name} ({address}) as this node's InternalIP. {when} \
         {TRAFFIC} go to another node. Set the kubelet's --node-ip to {target} and restart it."
    )
}
