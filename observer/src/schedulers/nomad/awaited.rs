//! Stores the host networks that the agent last declared. `netdrift wait` reads them from the file,
//! because it runs before the agent has started.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use ipnet::IpNet;
use prometheus::IntGauge;
use serde::{Deserialize, Serialize};
use tokio::task::{JoinHandle, spawn_blocking};

use super::state::{DEFAULT, HostNetwork, Interface, NomadState};
use crate::config::Config;
use crate::model::network::name::Name;
use crate::model::requirements::declarations::{Declared, DeclaredNetwork};
use crate::store::file::{self, Loaded};

const FILE: &str = "nomad.json";
const FORMAT: u32 = 1;
/// How many addresses are stored for a network. This is enough to tell the network's family, and
/// whether it holds more than floating addresses.
const MAX_ADDRESSES: usize = 16;

/// The content of the file.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Stored {
    host_networks: Vec<StoredNetwork>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct StoredNetwork {
    name: Name,
    interface: Option<Name>,
    /// The network's ranges. An empty list matches any address.
    cidrs: Vec<IpNet>,
    /// The addresses that Nomad offered in this network.
    addresses: Vec<IpAddr>,
}

impl Stored {
    /// Leaves out the networks that could never be ready before the agent starts, such as a network
    /// on Nomad's own bridge.
    fn new(nomad: &NomadState) -> Self {
        let NomadState { agent, record, .. } = nomad;
        // Without `network_interface`, the default route picks the device. That route is not there
        // yet at boot, so the last device is stored, as for a template.
        let interface =
            agent.network_interface.clone().map_or(Interface::Template, Interface::Named);
        let default = HostNetwork { name: DEFAULT.into(), cidrs: None, interface };
        let stored = |host: &HostNetwork| {
            let last_device =
                record.offers.in_network(&host.name).next().map(|offer| &offer.device);
            let interface = match &host.interface {
                Interface::Any => None,
                Interface::Named(name) => Some(name),
                Interface::Template => Some(last_device?),
            };
            let is_nomads_own = interface.or(last_device) == Some(&agent.bridge_device);
            let matches_nothing = host.cidrs.as_ref().is_some_and(Vec::is_empty);
            let addresses = record.offers.in_network(&host.name).map(|offer| offer.ip);
            (!is_nomads_own && !matches_nothing).then(|| StoredNetwork {
                name: host.name.clone(),
                interface: interface.cloned(),
                cidrs: host.cidrs.clone().unwrap_or_default(),
                addresses: addresses.take(MAX_ADDRESSES).collect(),
            })
        };
        let declared =
            agent.host_networks.iter().chain([&default]).filter(|_| !agent.skips_network);
        Self { host_networks: declared.filter_map(stored).collect() }
    }

    /// The networks to wait for, which are those that are neither optional nor floating. Entries
    /// with the same name are alternatives.
    fn awaited(&self, config: &Config) -> Result<Vec<DeclaredNetwork>> {
        let mut awaited = Vec::new();
        for network in &self.host_networks {
            let is_optional =
                config.nomad.as_ref().is_some_and(|nomad| nomad.is_optional(&network.name));
            if is_optional || network.is_floating(&config.scope.declared) {
                continue;
            }
            let literal = |name: &Name| glob::Pattern::escape(name).parse();
            let interface = network.interface.as_ref().map(literal).transpose();
            let interface = interface.map_err(|why: String| anyhow!(why))?;
            awaited.extend(network.ranges().into_iter().map(|cidr| DeclaredNetwork {
                name: format!("host network {}", network.name),
                interface: interface.clone(),
                cidr,
            }));
        }
        Ok(awaited)
    }
}

impl StoredNetwork {
    fn is_floating(&self, declared: &Declared) -> bool {
        let has_own_address = self.addresses.iter().any(|ip| !declared.is_floating(*ip));
        let (name, cidrs) = (self.name.clone(), Some(self.cidrs.clone()));
        (!has_own_address && !self.addresses.is_empty())
            || HostNetwork { name, cidrs, interface: Interface::Any }
                .is_floating(declared, has_own_address)
    }

    /// The ranges of which one must hold an address. `None` stands for any address.
    fn ranges(&self) -> Vec<Option<IpNet>> {
        if !self.cidrs.is_empty() {
            return self.cidrs.iter().copied().map(Some).collect();
        }
        // A network that had IPv4 waits for IPv4, because an IPv6 address from a router
        // advertisement often comes before the DHCP lease.
        let had_ipv4 = self.addresses.first().is_some_and(IpAddr::is_ipv4);
        vec![had_ipv4.then(|| IpNet::new_assert(Ipv4Addr::UNSPECIFIED.into(), 0))]
    }
}

/// Reads the networks to wait for. Returns `None` if the daemon has never reached the agent.
pub fn load(state_dir: &Path, config: &Config) -> Result<Option<Vec<DeclaredNetwork>>> {
    match read(&state_dir.join(FILE)) {
        Loaded::Absent => Ok(None),
        Loaded::Found(stored) => stored.awaited(config).map(Some),
        Loaded::Unreadable(why) => bail!(why),
    }
}

fn read(path: &Path) -> Loaded<Stored> {
    file::load(path, FORMAT, |_, bytes| serde_json::from_slice(bytes))
}

/// Keeps the file up to date with the agent's answers.
pub struct AwaitedWriter {
    path: PathBuf,
    success: IntGauge,
    write: Option<JoinHandle<()>>,
}

impl AwaitedWriter {
    pub fn new(state_dir: &Path, success: IntGauge) -> Self {
        success.set(1);
        Self { path: state_dir.join(FILE), success, write: None }
    }

    /// Writes the file in the background, so that a slow disk delays no repair. The update is
    /// skipped while a write is still running, and a later call makes up for it.
    pub fn update(&mut self, nomad: &NomadState) {
        if self.write.as_ref().is_some_and(|write| !write.is_finished()) {
            return;
        }
        let (path, success, stored) = (self.path.clone(), self.success.clone(), Stored::new(nomad));
        self.write = Some(spawn_blocking(move || {
            let result = write_if_different(&path, &stored);
            if let (Err(error), 1) = (&result, success.get()) {
                log::error!("cannot write {}: {error}", path.display());
            }
            success.set(result.is_ok().into());
        }));
    }
}

fn write_if_different(path: &Path, stored: &Stored) -> io::Result<()> {
    match read(path) {
        Loaded::Found(found) if found == *stored => Ok(()),
        found => file::save(path, FORMAT, stored, matches!(found, Loaded::Unreadable(_))).map(drop),
    }
}
