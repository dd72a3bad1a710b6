//! The few fields of the API's objects that matter here.

use std::net::IpAddr;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::words::words;

pub(super) const CONDITION: &str = "NetworkDrift";

/// A kind of object that is listed and watched for one node.
pub(super) trait Resource: DeserializeOwned + Send + 'static {
    const PLURAL: &str;
    /// The field that holds the node's name.
    const NODE_FIELD: &str;
    /// Spec and status stay on the server, which may also answer from its cache.
    const METADATA_ONLY: bool;
}

#[derive(Deserialize)]
pub(super) struct List<T> {
    pub(super) metadata: ListMetadata,
    /// A list of metadata has `null` for none.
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
    /// Other programs' are not held to the form of ours.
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
        let internal = self.status.addresses.iter().filter(|own| own.kind == "InternalIP");
        internal.filter_map(|own| own.address.parse().ok())
    }

    /// `None` also if someone has damaged it, so that it is written again.
    pub(super) fn condition(&self) -> Option<Condition> {
        let own = self.status.conditions.iter().find(|any| any["type"] == CONDITION)?;
        Condition::deserialize(own).ok()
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
    /// The uid that a static pod runs under. The API has only its mirror, with another.
    #[serde(rename = "kubernetes.io/config.mirror")]
    pub(super) static_uid: Option<String>,
}

impl Resource for Pod {
    const PLURAL: &str = "pods";
    const NODE_FIELD: &str = "spec.nodeName";
    const METADATA_ONLY: bool = true;
}
