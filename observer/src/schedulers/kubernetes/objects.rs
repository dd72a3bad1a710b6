//! The Kubernetes API's objects, reduced to the few fields that netdrift uses.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::words::words;

/// The type of the Node condition that netdrift publishes.
pub(super) const CONDITION: &str = "NetworkDrift";

/// A kind of object that is listed and watched for one node.
pub(super) trait Resource: DeserializeOwned + Send + 'static {
    /// The resource's name in API paths.
    const PLURAL: &str;
    /// The field that holds the node's name.
    const NODE_FIELD: &str;
    /// Whether to ask only for metadata. The server then omits spec and status, and may answer from
    /// its cache.
    const METADATA_ONLY: bool;
}

#[derive(Deserialize)]
pub(super) struct List<T> {
    pub(super) metadata: ListMetadata,
    /// In a list of metadata, the server writes `null` instead of an empty list.
    #[serde(deserialize_with = "empty_if_null", bound = "T: Deserialize<'de>")]
    pub(super) items: Vec<T>,
}

fn empty_if_null<'de, D: serde::Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Vec<T>, D::Error> {
    Option::deserialize(deserializer).map(Option::unwrap_or_default)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ListMetadata {
    pub(super) resource_version: String,
}

/// One line of a watch.
#[derive(Deserialize)]
#[serde(tag = "type", content = "object", rename_all = "UPPERCASE")]
pub(super) enum WatchEvent<T> {
    Added(T),
    Modified(T),
    Deleted(T),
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

impl Resource for Node {
    const PLURAL: &str = "nodes";
    const NODE_FIELD: &str = "metadata.name";
    const METADATA_ONLY: bool = false;
}

impl Node {
    pub(super) fn internal_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let internal = self.status.addresses.iter().filter(|entry| entry.kind == "InternalIP");
        internal.filter_map(|entry| entry.address.parse().ok())
    }

    /// The Node's `NetworkDrift` condition. A damaged condition counts as absent, so that netdrift
    /// writes it again.
    pub(super) fn condition(&self) -> Option<Condition> {
        let value = self.status.conditions.iter().find(|value| value["type"] == CONDITION)?;
        Condition::deserialize(value).ok()
    }
}

#[derive(Deserialize)]
pub(super) struct Pod {
    pub(super) metadata: PodMetadata,
}

#[derive(Deserialize)]
pub(super) struct PodMetadata {
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    #[serde(default)]
    pub(super) annotations: PodAnnotations,
}

#[derive(Default, Deserialize)]
pub(super) struct PodAnnotations {
    /// The uid that a static pod runs under. The API knows only the pod's mirror, whose uid
    /// differs.
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub(super) static_uid: Option<String>,
}

impl Resource for Pod {
    const PLURAL: &str = "pods";
    const NODE_FIELD: &str = "spec.nodeName";
    const METADATA_ONLY: bool = true;
}
