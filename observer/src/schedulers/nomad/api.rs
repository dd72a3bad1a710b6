//! The calls that netdrift makes to Nomad, and the shapes of their answers.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::connection::{AgentConnection, Call};
use super::meta::Changes;
use super::state::{
    Agent, Allocation, Allocations, HostNetwork, Interface, NomadState, Offer, Offers, Record,
};

const AGENT_READ: &str = "`agent { policy = \"read\" }`";
const NODE_READ: &str = "`node { policy = \"read\" }`";
const NODE_WRITE: &str = "`node { policy = \"write\" }`";
const READ_JOBS: &str = "`read-job` in `namespace \"*\"`, without which Nomad hides allocations";
const METADATA: &str = "/v1/client/metadata";
/// A node's list silently leaves out the allocations that a token may not read. This call is
/// refused instead, and only a rule for every namespace covers a namespace that does not exist.
const PERMISSION_PROBE: &str = "/v1/job/netdrift-probe/allocations?namespace=any-netdrift-probe";

/// Allocations are costly to list, so those of `earlier` are kept if the node's record is the same.
pub async fn state(
    connection: &mut AgentConnection,
    earlier: Option<&NomadState>,
) -> Result<NomadState> {
    let agent = agent(connection).await?;
    let path = node_path(&agent.node_id);
    let (node, index) = connection.get::<Node>(Call { path: &path, needs: NODE_READ }).await?;
    let probe = Call { path: PERMISSION_PROBE, needs: READ_JOBS };
    connection.get::<IgnoredAny>(probe).await.context("cannot list allocations")?;
    let allocations = match earlier.filter(|earlier| earlier.record.index == index) {
        Some(earlier) => earlier.allocations.clone(),
        None => allocations(connection, &agent.node_id).await?,
    };
    Ok(NomadState { agent, record: node.into_record(index), allocations })
}

pub async fn record_change(connection: AgentConnection, node_id: &str, index: u64) -> Result<()> {
    connection.block(Call { path: &node_path(node_id), needs: NODE_READ }, index).await
}

pub async fn allocations_change(
    connection: AgentConnection,
    node_id: &str,
    index: u64,
) -> Result<()> {
    connection.block(Call { path: &allocations_path(node_id), needs: NODE_READ }, index).await
}

pub async fn dynamic_meta(connection: &mut AgentConnection) -> Result<BTreeMap<String, String>> {
    let (metadata, _) =
        connection.get::<Metadata>(Call { path: METADATA, needs: NODE_READ }).await?;
    let entries = metadata.dynamic.into_iter().flatten();
    Ok(entries.filter_map(|(key, value)| Some((key, value?))).collect())
}

pub async fn write_meta(connection: &mut AgentConnection, changes: &Changes) -> Result<()> {
    connection.post(Call { path: METADATA, needs: NODE_WRITE }, &json!({ "Meta": changes })).await
}

async fn agent(connection: &mut AgentConnection) -> Result<Agent> {
    let (own, _) =
        connection.get::<AgentSelf>(Call { path: "/v1/agent/self", needs: AGENT_READ }).await?;
    let stats = own.stats.client.context(
        "the Nomad agent is not a client; set nomad.address to this node's client agent",
    )?;
    // Until then the servers' record is that of the agent's previous run.
    ensure!(stats.heartbeat_ttl != "0s", "the Nomad agent has not yet registered with its servers");
    Ok(own.config.into_agent(stats.node_id, dynamic_meta(connection).await?))
}

async fn allocations(connection: &mut AgentConnection, node_id: &str) -> Result<Allocations> {
    let call = Call { path: &allocations_path(node_id), needs: NODE_READ };
    let (listed, index) = connection.get::<Option<Vec<ListedAllocation>>>(call).await?;
    let live = listed.into_iter().flatten().filter_map(ListedAllocation::into_live);
    Ok(Allocations { index, live: live.collect() })
}

fn node_path(node_id: &str) -> String {
    format!("/v1/node/{node_id}")
}

fn allocations_path(node_id: &str) -> String {
    format!("/v1/node/{node_id}/allocations")
}

// Go writes an empty list or map as null, hence the options.

#[derive(Deserialize)]
struct AgentSelf {
    config: AgentConfig,
    stats: Stats,
}

#[derive(Deserialize)]
struct Stats {
    client: Option<ClientStats>,
}

#[derive(Deserialize)]
struct ClientStats {
    node_id: String,
    heartbeat_ttl: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AgentConfig {
    version: Version,
    client: ClientConfig,
    server: Option<ServerConfig>,
    addresses: Option<Listeners>,
    leave_on_int: bool,
    leave_on_term: bool,
    dev_mode: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Version {
    version: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ServerConfig {
    enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "UPPERCASE")]
struct Listeners {
    http: String,
    rpc: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ClientConfig {
    network_interface: String,
    preferred_address_family: String,
    host_networks: Option<Vec<HostNetworkConfig>>,
    options: Option<BTreeMap<String, String>>,
    drain: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HostNetworkConfig {
    name: String,
    #[serde(rename = "CIDR")]
    cidr: String,
    interface: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Metadata {
    dynamic: Option<BTreeMap<String, Option<String>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Node {
    status: String,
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

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ListedAllocation {
    #[serde(rename = "ID")]
    id: String,
    name: String,
    namespace: String,
    desired_status: String,
    client_status: String,
    allocated_resources: Option<AllocatedResources>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AllocatedResources {
    shared: SharedResources,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct SharedResources {
    ports: Option<Vec<Port>>,
}

#[derive(Deserialize)]
struct Port {
    #[serde(default, rename = "HostIP")]
    host_ip: String,
}

impl AgentConfig {
    fn into_agent(self, node_id: String, dynamic_meta: BTreeMap<String, String>) -> Agent {
        let is_server = self.server.is_some_and(|server| server.enabled);
        let listeners = self.addresses.unwrap_or_default();
        let listens_on =
            listeners.http.split(' ').chain(is_server.then_some(listeners.rpc.as_str()));
        let client = self.client;
        let interface = client.network_interface.as_str();
        Agent {
            node_id,
            version: self.version.version,
            network_interface: (!interface.is_empty()).then(|| interface.into()),
            prefers_ipv6: client.preferred_address_family == "ipv6",
            skips_network: client.skips("network"),
            skips_bridge: client.skips("bridge"),
            listens_on: listens_on.flat_map(str::parse).collect(),
            leaves_on_signal: self.leave_on_int || self.leave_on_term,
            drains_on_leave: client.drain.is_some(),
            is_server,
            dev_mode: self.dev_mode,
            host_networks: client.host_networks.iter().flatten().map(HostNetwork::from).collect(),
            dynamic_meta,
        }
    }
}

impl ClientConfig {
    fn skips(&self, fingerprinter: &str) -> bool {
        let list = |keys: [&str; 2]| -> Vec<&str> {
            let texts = keys.into_iter().filter_map(|key| self.options.as_ref()?.get(key));
            let names = texts.flat_map(|text| text.split(',')).map(str::trim);
            names.filter(|name| !name.is_empty()).collect()
        };
        let allowed = list(["fingerprint.allowlist", "fingerprint.whitelist"]);
        let denied = list(["fingerprint.denylist", "fingerprint.blacklist"]);
        denied.contains(&fingerprinter) || !(allowed.is_empty() || allowed.contains(&fingerprinter))
    }
}

impl From<&HostNetworkConfig> for HostNetwork {
    fn from(config: &HostNetworkConfig) -> Self {
        Self {
            name: config.name.as_str().into(),
            // Not trimmed, because Nomad does not: it skips a CIDR that follows ", ".
            cidrs: (!config.cidr.is_empty())
                .then(|| config.cidr.split(',').flat_map(str::parse).collect()),
            interface: match config.interface.as_str() {
                "" => Interface::Any,
                text if text.contains("{{") => Interface::Template,
                name => Interface::Named(name.into()),
            },
        }
    }
}

impl Node {
    fn into_record(self, index: u64) -> Record {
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
            offers: Offers {
                addresses: addresses.collect(),
                // A CNI config overwrites the bridge entry in `NodeNetworks`.
                bridge: networks.iter().flatten().any(|network| network.mode == "bridge"),
            },
            meta: self.meta.unwrap_or_default(),
        }
    }
}

impl ListedAllocation {
    fn into_live(self) -> Option<Allocation> {
        let live = self.desired_status == "run"
            && matches!(self.client_status.as_str(), "pending" | "running");
        let ports = self.allocated_resources.filter(|_| live)?.shared.ports?;
        Some(Allocation {
            id: self.id.as_str().into(),
            name: self.name.as_str().into(),
            namespace: self.namespace.as_str().into(),
            addresses: ports.iter().flat_map(|port| port.host_ip.parse()).collect(),
        })
    }
}
