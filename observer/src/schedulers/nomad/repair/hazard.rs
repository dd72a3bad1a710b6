//! Finds reasons not to reload or restart the agent.

use std::net::IpAddr;

use super::remedy::Remedy;
use crate::model::network::private::{is_link_local, is_private};
use crate::schedulers::nomad::compare::comparison::Comparison;
use crate::schedulers::nomad::compare::offers::{default_link, is_local, link};

/// Says why the remedy would do harm or could not work. Returns `None` if it is safe.
pub fn hazard(remedy: Remedy, comparison: &Comparison) -> Option<String> {
    let Comparison { network, nomad, .. } = comparison;
    let agent = &nomad.agent;
    let Some(link) = default_link(network, agent) else {
        return Some(match &agent.network_interface {
            Some(name) => format!("the agent would not find its network_interface {name}"),
            None => "the agent would find no default interface".into(),
        });
    };
    if remedy == Remedy::Reload {
        return None;
    }
    if let Some(ip) = agent.listens_on.iter().find(|ip| !is_local(network, **ip)) {
        return Some(format!(
            "the agent listens on {ip}, which is gone, and might not start again"
        ));
    }
    if let Some(ip) = agent.advertises.iter().find(|ip| cannot_be_advertised(**ip, comparison)) {
        return Some(format!(
            "the agent advertises {ip} (AdvertiseAddrs), which is gone, and might not start again"
        ));
    }
    if network.addresses_on(link.id).all(|address| is_link_local(address.ip())) {
        return Some(format!(
            "{} has no address, so the agent would come back with no network",
            link.name
        ));
    }
    // netdrift cannot know which signal the restart command sends, so leaving on either signal
    // counts. Nomad's own unit sends SIGINT.
    let reason = if agent.leaves_on_signal && agent.drains_on_leave {
        "the agent has drain_on_shutdown, and would drain the node"
    } else if agent.leaves_on_signal && agent.is_server {
        "the agent is also a server, and would leave the cluster"
    } else if agent.dev_mode {
        "the agent is in dev mode, and would lose its tasks"
    } else if nomad.record.draining {
        "the node is being drained"
    } else {
        return None;
    };
    Some(reason.into())
}

/// Whether the agent might fail to start for want of this advertised address.
///
/// A template in `advertise` that finds no address makes the agent exit. The agent does not tell
/// whether a template gave the address, so this assumes that one did.
fn cannot_be_advertised(ip: IpAddr, comparison: &Comparison) -> bool {
    let Comparison { network, declared, advertised_on, nomad, .. } = comparison;
    if is_local(network, ip) {
        return false;
    }
    let recorded = nomad.record.offers.addresses.iter().find(|offer| offer.ip == ip);
    match advertised_on.get(&ip).or(recorded.map(|offer| &offer.device)) {
        // A template would find another address of the same family on the device.
        Some(device) => !link(network, device).is_some_and(|link| {
            let mut remaining = network.addresses_on(link.id).map(|address| address.ip());
            remaining.any(|other| other.is_ipv4() == ip.is_ipv4() && !is_link_local(other))
        }),
        // The address was never seen on a device. That is harmless if it is public or declared, as
        // behind NAT, or if it is in one of the node's subnets, as an earlier lease is.
        None => {
            is_private(ip)
                && !declared.is_floating(ip)
                && !network.addresses.keys().any(|id| id.cidr.contains(&ip))
        }
    }
}
