//! Compares the Node's `InternalIP` addresses with the addresses that the node really has.

use std::net::IpAddr;

use jiff::Timestamp;

use super::objects::Node;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::Key;
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::network::Network;
use crate::model::network::route::RouteKind;
use crate::model::requirements::declarations::{Declared, Floating, FloatingMode};
use crate::model::words::words;
use crate::schedulers::interface::Diagnosed;

words! {
    /// The kinds of finding about Kubernetes. `docs/reference/kubernetes.md` explains each.
    Kind {
        AddressStale = "kubernetes_address_stale",
        AddressFloating = "kubernetes_address_floating",
    }
}

impl From<Kind> for FindingKind {
    fn from(kind: Kind) -> Self {
        kind.as_str().into()
    }
}

/// The traffic that depends on a node's `InternalIP`, as the findings' messages list it.
const TRAFFIC: &str = "`kubectl logs` and `exec`, metrics, and other nodes' traffic to its pods";

/// The node's side of the comparison.
pub(super) struct Comparison<'a> {
    pub(super) network: &'a Network,
    pub(super) declared: &'a Declared,
    /// Who made the latest changes, so that a finding can name who removed an address.
    pub(super) causes: &'a Causes,
    pub(super) now: Timestamp,
}

impl Comparison<'_> {
    /// Returns the findings about the Node's addresses, the most severe first.
    pub(super) fn diagnose(&self, node: &Node) -> Vec<Diagnosed> {
        let mut all: Vec<Diagnosed> =
            node.internal_addresses().filter_map(|ip| self.diagnose_address(ip)).collect();
        all.sort_by_key(|diagnosed| diagnosed.finding.severity);
        all
    }

    fn diagnose_address(&self, address: IpAddr) -> Option<Diagnosed> {
        let floating = self.declared.floating.iter().find(|known| known.address == address);
        let is_external = floating.is_some_and(|floating| floating.mode == FloatingMode::External);
        let is_lost = !is_external && !self.network.holds(address);
        let replacement = self.replacement(address);
        let target = replacement.map_or("an address of its own".to_owned(), |ip| ip.to_string());
        let (kind, message) = match floating {
            Some(floating) => (Kind::AddressFloating, floating_message(floating, is_lost, &target)),
            None if is_lost => (Kind::AddressStale, stale_message(address, &target)),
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
            finding: finding.with_key(FindingKey::NodeAddress { address }, lost),
            fix: replacement.map(|ip| format!("start the kubelet again with --node-ip={ip}")),
        })
    }

    /// Suggests an address to use instead of `old`: an address in the same subnet, or else the
    /// source address of traffic to the Internet.
    fn replacement(&self, old: IpAddr) -> Option<IpAddr> {
        let lasting = self.network.addresses.values().filter(|address| address.is_lasting());
        let neighbours =
            lasting.filter(|address| address.id.cidr.contains(&old)).map(|address| address.ip());
        let exits = self.network.egress.families().into_iter();
        let sources = exits.filter_map(|(_, exit)| exit?.source);
        neighbours.chain(sources).find(|ip| {
            let is_temporary = self.network.address(*ip).is_some_and(|address| address.temporary);
            ip.is_ipv6() == old.is_ipv6() && !is_temporary && !self.declared.is_floating(*ip)
        })
    }

    /// The cause of the latest change to the address, or to a `local` route for it.
    fn cause_of_loss(&self, address: IpAddr) -> Option<&Cause> {
        let held_address = |key: &Key| match key {
            Key::Address(_, cidr, _) => cidr.addr() == address,
            Key::Route(route) => {
                route.kind == RouteKind::Local && route.slot.destination == address.into()
            }
            _ => false,
        };
        let causes = self.causes.iter().filter(|(key, _)| held_address(key));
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
