//! The Kubernetes API's objects, reduced to the few fields that netdrift uses.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::words::words;

/// The type of the Node condition that netdrift publishes.
pub(super) const CONDITION: &str = "NetworkDrift";

#[derive(Deserialize)]
pub(super) struct NodeList {
    pub(super) metadata: ListMetadata,
    pub(super) items: Vec<Node>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListMetadata {
    pub(super) resource_version: String,
}

/// One line of a watch.
#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub(super) enum WatchEvent {
    Added(Node),
    Modified(Node),
    Deleted {},
    Bookmark {},
    Error(Failure),
}

/// The `Status` object with which the server reports an error.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Failure {
    pub(super) code: u16,
    pub(super) message: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Node {
    status: NodeStatus,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    addresses: Vec<NodeAddress>,
    /// The conditions stay untyped, because those of other programs need not parse as `Condition`.
    conditions: Vec<serde_json::Value>,
}

#[derive(Clone, Deserialize)]
struct NodeAddress {
    #[serde(rename = "type")]
    kind: String,
    address: String,
}

words! {
    ConditionStatus { True = "True", False = "False", Unknown = "Unknown" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Condition {
    pub(super) status: ConditionStatus,
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) last_heartbeat_time: Timestamp,
    pub(super) last_transition_time: Timestamp,
}

impl Node {
    /// The first `InternalIP` of each family. Kubernetes uses no other, and AWS lists the addresses
    /// of all the node's pods after them.
    pub(super) fn internal_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let internal = self.status.addresses.iter().filter(|entry| entry.kind == "InternalIP");
        let all = internal.filter_map(|entry| entry.address.parse::<IpAddr>().ok());
        all.clone().find(IpAddr::is_ipv4).into_iter().chain(all.clone().find(IpAddr::is_ipv6))
    }

    /// The Node's `NetworkDrift` condition. A damaged condition counts as absent, so that netdrift
    /// writes it again.
    pub(super) fn condition(&self) -> Option<Condition> {
        let value = self.status.conditions.iter().find(|value| value["type"] == CONDITION)?;
        Condition::deserialize(value).ok()
    }
}
