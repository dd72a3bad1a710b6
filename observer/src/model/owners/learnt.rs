//! What netdrift has learnt about the programs on this node by seeing them act.
//!
//! An address that keepalived holds looks like any other, and so does flannel's route to another
//! node. Only the actor of a change tells them apart, and it is gone by the next read. So this
//! knowledge is kept, is stored with the findings, and applies through the `Scope`.
//! `managed::learning` fills it.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::program_of_link;
use super::table::{LinkRole, OWNERS};
use crate::model::network::name::Name;
use crate::model::network::route::Slot;
use crate::model::network::rule::Rule;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Learnt {
    /// The address that moved last comes last.
    pub floating: Vec<LearntFloating>,
    /// The default routes and rules of a floating address's holder that another program has removed.
    pub taken_away: Vec<RouteOrRule>,
    /// One node's subnet from each of a cluster's ranges for pods, and the program that routes it.
    pub node_subnets: BTreeMap<IpNet, Name>,
    /// The links that a runtime has made for its workloads, and that runtime.
    pub on_demand_links: BTreeMap<Name, Name>,
    /// The bridges, VLANs and tunnels that went while netdrift was stopped, or that a network manager
    /// removed. No hypervisor was seen to take them away with a last guest. The newest comes last.
    pub lost_links: Vec<Name>,
    pub sysctls: BTreeMap<Name, SysctlUse>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RouteOrRule {
    Route(Slot),
    Rule(Rule),
}

/// An address that a failover program moves between nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LearntFloating {
    pub address: IpAddr,
    pub program: Name,
    /// The link that the program puts it on.
    pub link: Name,
    /// Whether many nodes hold it at once, as they do a load balancer's or an anycast address.
    pub is_shared: bool,
    /// Whether the program is known by name, so that any other process is not that program.
    pub knows_actor: bool,
    /// Whether another program has removed it. It is then compared like any address until it is back.
    pub is_taken_away: bool,
    /// Whether its own program has removed it from this node, and has gone on running.
    #[serde(default)]
    pub is_withdrawn: bool,
    /// A removal by its own program that is too recent to tell whether that program goes on running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub withdrawal: Option<Withdrawal>,
    /// Whether it is taken to be the address of Kubernetes' API server.
    #[serde(default)]
    pub is_control_plane: bool,
}

/// When a pool's program removed an address, and where that program ran.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Withdrawal {
    pub time: Timestamp,
    pub pid: Option<u32>,
    pub container: Option<Name>,
}

impl LearntFloating {
    /// Whether the address is a Service's, so that it may be withdrawn from every node for good.
    pub fn is_pooled(&self) -> bool {
        self.is_from_pool_owner() && !self.is_control_plane
    }

    /// Whether the address's program also hands out addresses from a pool.
    pub fn is_from_pool_owner(&self) -> bool {
        OWNERS.iter().any(|owner| owner.has_pool && owner.program == self.program.as_str())
    }
}

/// Why a sysctl that runtimes need is on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SysctlUse {
    /// It was on with no workload, so it is the administrator's.
    Standing,
    /// It came on with a workload.
    ForWorkloads,
    /// It had come on with a workload, and no workload has started since the reboot that reset it.
    Awaited,
}

impl Learnt {
    /// Forgets a floating address. Returns whether it was known.
    pub fn retire(&mut self, address: IpAddr) -> bool {
        self.floating.extract_if(.., |known| known.address == address).count() > 0
    }

    /// Names the program that makes this link when it is first needed.
    pub fn maker_of(&self, link: &Name) -> Option<&str> {
        program_of_link(link, LinkRole::OnDemand)
            .or_else(|| self.on_demand_links.get(link).map(Name::as_str))
    }
}
