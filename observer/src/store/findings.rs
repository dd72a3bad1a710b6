//! Loads and saves `findings.json`, which holds the open findings and whatever else must survive a
//! restart.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::file;
use super::file::{Loaded, Stamp};
use super::network::StoredNetwork;
use crate::model::attribution::actor::Cause;
use crate::model::baseline::acceptance::hidden::HiddenChange;
use crate::model::baseline::lasting_part;
use crate::model::facts::key::Key;
use crate::model::facts::last_seen::LastSeen;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::findings::Finding;
use crate::model::harm::watchlist::{Target, Watch};
use crate::model::network::name::{Name, escape_invisible};
use crate::model::owners::learnt::Learnt;
use crate::model::paths::causes::MovedBy;
use crate::model::paths::detached_ports::DetachedPort;
use crate::model::requirements::declarations::{Declared, DeclaredNetwork};
use crate::model::shared::SharedList;

const NAME: &str = "findings.json";
const FORMAT: u32 = 1;

/// The content of `findings.json`. A file of format 1 may have only the first four fields, so every
/// other field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SavedFindings {
    pub machine: Option<String>,
    pub fingerprint: String,
    pub last_change: Option<Timestamp>,
    pub findings: SharedList<Finding>,
    /// The machine's uptime when `baseline.accept_after` began to wait.
    #[serde(default)]
    pub unchanged_since: Option<Duration>,
    /// Who removed and who added the two routes of each `route_changed`.
    #[serde(default)]
    pub replaced_routes: Vec<(Key, Cause)>,
    /// Who moved each path that differs from the baseline's.
    #[serde(default)]
    pub moved_paths: Vec<MovedBy>,
    #[serde(default)]
    pub detached_ports: Vec<DetachedPort>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hidden_changes: Vec<HiddenChange>,
    /// What is harmed, and which destinations and services have passed.
    #[serde(default)]
    pub watchlist: Vec<(Target, Watch)>,
    /// The whole watchlist, with its peers, clients and workloads. It is stored only at a stop.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub last_watchlist: Vec<(Target, Watch)>,
    /// The boot in which the file was written. It shows a reboot, after which `last_watchlist` says nothing.
    #[serde(default)]
    pub boot: Name,
    /// Whether the file was read in a later boot than that.
    #[serde(skip)]
    pub has_rebooted: bool,
    /// When the stored baseline was taken. Like `history_serial`, this shows at the next start
    /// whether another file was set back to an earlier version.
    #[serde(default)]
    pub baseline_taken: Option<Timestamp>,
    /// The serial of the last entry that was written to the history.
    #[serde(default)]
    pub history_serial: u64,
    #[serde(default)]
    pub learnt: Arc<Learnt>,
    #[serde(default)]
    pub last_seen: Option<LastSeen>,
}

/// The network as it was last seen, with the scope of that time.
#[derive(Serialize, Deserialize)]
struct StoredLastSeen<N> {
    ignored_interfaces: Vec<NamePattern>,
    ignored_addresses: Vec<IpNet>,
    ignored_tables: Vec<u32>,
    watched_interfaces: Vec<NamePattern>,
    declared_interfaces: Vec<NamePattern>,
    watched_routes: Vec<IpNet>,
    #[serde(default)]
    ignored_routes: Vec<IpNet>,
    #[serde(default)]
    ignored_sysctls: Vec<NamePattern>,
    #[serde(default)]
    ignored_sections: Vec<Name>,
    network: N,
}

pub(super) fn path(folder: &Path) -> PathBuf {
    folder.join(NAME)
}

pub fn load(folder: &Path) -> Loaded<SavedFindings> {
    file::load(&path(folder), FORMAT, |_, bytes| {
        let mut saved: SavedFindings = serde_json::from_slice(bytes)?;
        let mut findings = std::mem::take(&mut saved.findings).into_vec();
        for Finding { subject, message, .. } in &mut findings {
            (*subject, *message) = (escape_invisible(subject), escape_invisible(message));
        }
        Ok(SavedFindings { findings: findings.into(), ..saved })
    })
}

pub(super) fn save(folder: &Path, saved: &SavedFindings, keep_old: bool) -> io::Result<Stamp> {
    file::save(&path(folder), FORMAT, saved, keep_old)
}

impl Serialize for LastSeen {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let scope = self.scope.clone();
        let declared = scope.declared.networks.into_iter().filter_map(|network| network.interface);
        let network = lasting_part(&self.network, &self.scope);
        let stored = StoredLastSeen {
            ignored_interfaces: scope.ignored_interfaces,
            ignored_addresses: scope.ignored_addresses,
            ignored_tables: scope.ignored_tables,
            watched_interfaces: scope.watched_interfaces,
            declared_interfaces: declared.collect(),
            watched_routes: scope.watched_routes,
            ignored_routes: scope.ignored_routes,
            ignored_sysctls: scope.ignored_sysctls,
            ignored_sections: scope.ignored_sections,
            network: StoredNetwork::from(&network),
        };
        stored.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for LastSeen {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let stored = StoredLastSeen::<StoredNetwork>::deserialize(deserializer)?;
        // Of a declared network, only its interface decides what is covered.
        let declared = |interface: NamePattern| DeclaredNetwork {
            name: String::new(),
            interface: Some(interface),
            cidr: None,
        };
        let networks = stored.declared_interfaces.into_iter().map(declared).collect();
        let scope = Scope {
            ignored_interfaces: stored.ignored_interfaces,
            ignored_addresses: stored.ignored_addresses,
            ignored_tables: stored.ignored_tables,
            watched_interfaces: stored.watched_interfaces,
            watched_routes: stored.watched_routes,
            declared: Declared { networks, ..Declared::default() },
            ignored_routes: stored.ignored_routes,
            ignored_sysctls: stored.ignored_sysctls,
            ignored_sections: stored.ignored_sections,
            ..Scope::default()
        };
        Ok(Self { network: Arc::new(stored.network.into()), scope })
    }
}
