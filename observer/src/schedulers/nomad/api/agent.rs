//! Parses the answer of `/v1/agent/self`, in which the agent describes itself and its config.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::schedulers::nomad::state::{Agent, HostNetwork, Interface};

const DEFAULT_BRIDGE: &str = "nomad";
const DISALLOW_LINK_LOCAL: &str = "fingerprint.network.disallow_link_local";

#[derive(Deserialize)]
pub(super) struct AgentSelf {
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
    server: Option<Switch>,
    addresses: Option<Listeners>,
    advertise_addrs: Option<Listeners>,
    #[serde(rename = "ACL")]
    acl: Option<Switch>,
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
struct Switch {
    enabled: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "UPPERCASE")]
struct Listeners {
    http: String,
    rpc: String,
    #[serde(rename = "Serf")]
    serf: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct ClientConfig {
    network_interface: String,
    bridge_network_name: String,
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

impl AgentSelf {
    /// Leaves `dynamic_meta` empty, because fetching it takes another call.
    pub(super) fn into_agent(self) -> Result<Agent> {
        let stats = self.stats.client.context(
            "the Nomad agent is not a client; set nomad.address to this node's client agent",
        )?;
        // Until the agent has registered, the servers' record is from its previous run.
        ensure!(
            stats.heartbeat_ttl != "0s",
            "the Nomad agent has not yet registered with its servers"
        );
        Ok(self.config.into_agent(stats.node_id))
    }
}

impl AgentConfig {
    fn into_agent(self, node_id: String) -> Agent {
        let is_server = self.server.is_some_and(|server| server.enabled);
        let listeners = self.addresses.unwrap_or_default();
        let listens_on =
            listeners.http.split(' ').chain(is_server.then_some(listeners.rpc.as_str()));
        let Listeners { http, rpc, serf } = self.advertise_addrs.unwrap_or_default();
        let advertised = [http, rpc, serf].into_iter().flat_map(|text| text.parse::<SocketAddr>());
        let client = self.client;
        let interface = client.network_interface.as_str();
        Agent {
            node_id,
            version: self.version.version,
            network_interface: (!interface.is_empty()).then(|| interface.into()),
            bridge_device: match client.bridge_network_name.as_str() {
                "" => DEFAULT_BRIDGE.into(),
                name => name.into(),
            },
            prefers_ipv6: client.preferred_address_family == "ipv6",
            disallows_link_local: client.is_on(DISALLOW_LINK_LOCAL),
            skips_network: client.skips("network"),
            skips_bridge: client.skips("bridge"),
            listens_on: listens_on.flat_map(str::parse).collect(),
            advertises: advertised.map(|address| address.ip()).collect(),
            has_acls: self.acl.is_some_and(|acl| acl.enabled),
            leaves_on_signal: self.leave_on_int || self.leave_on_term,
            drains_on_leave: client.drain.is_some(),
            is_server,
            dev_mode: self.dev_mode,
            host_networks: client.host_networks(),
            dynamic_meta: BTreeMap::new(),
        }
    }
}

impl ClientConfig {
    /// If several blocks share a name, Nomad uses the last.
    fn host_networks(&self) -> Vec<HostNetwork> {
        let blocks = self.host_networks.iter().flatten();
        let by_name: BTreeMap<&String, &HostNetworkConfig> =
            blocks.map(|block| (&block.name, block)).collect();
        by_name.into_values().map(HostNetwork::from).collect()
    }

    /// Whether a client option is true, in any spelling that Go accepts.
    fn is_on(&self, option: &str) -> bool {
        let value = self.options.as_ref().and_then(|options| options.get(option));
        value.is_some_and(|value| ["1", "t", "T", "true", "True", "TRUE"].contains(&value.as_str()))
    }

    /// Whether the allowlist or the denylist switches the fingerprinter off.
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
            // Nomad does not trim the CIDRs, and so skips one that follows ", ". This does the
            // same.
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
