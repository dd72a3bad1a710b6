//! Why a repair would do harm, or could not work.

use super::offers::{default_link, is_link_local, is_local};
use super::remedy::Remedy;
use super::state::NomadState;
use crate::model::network::Network;

pub fn hazard(remedy: Remedy, network: &Network, nomad: &NomadState) -> Option<String> {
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
    if network.addresses_on(link.id).all(|address| is_link_local(address.ip())) {
        return Some(format!(
            "{} has no address, so the agent would come back with no network",
            link.name
        ));
    }
    // Which signal the command sends is not known, and Nomad's own unit sends SIGINT.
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
