//! Parses the servers' record of the node.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::schedulers::nomad::state::{Offer, Offers, Record};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Node {
    status: String,
    scheduling_eligibility: String,
    drain_strategy: Option<IgnoredAny>,
    meta: Option<BTreeMap<String, String>>,
    node_resources: NodeResources,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeResources {
    networks: Option<Vec<NetworkMode>>,
    node_networks: Option<Vec<NodeNetwork>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NetworkMode {
    mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct NodeNetwork {
    device: String,
    addresses: Option<Vec<NodeAddress>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct NodeAddress {
    alias: String,
    address: String,
}

impl Node {
    pub(super) fn into_record(self, index: u64) -> Record {
        let NodeResources { networks, node_networks } = self.node_resources;
        let addresses = node_networks.iter().flatten().flat_map(|network| {
            network.addresses.iter().flatten().filter_map(|address| {
                Some(Offer {
                    network: address.alias.as_str().into(),
                    device: network.device.as_str().into(),
                    ip: address.address.parse().ok()?,
                })
            })
        });
        Record {
            index,
            ready: self.status == "ready",
            draining: self.drain_strategy.is_some(),
            ineligible: self.scheduling_eligibility == "ineligible",
            offers: Offers {
                addresses: addresses.collect(),
                // Bridge support is read from `Networks`, because a CNI config overwrites the
                // bridge entry in `NodeNetworks`.
                bridge: networks.iter().flatten().any(|network| network.mode == "bridge"),
            },
            meta: self.meta.unwrap_or_default(),
        }
    }
}
