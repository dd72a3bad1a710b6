//! Turns a parsed `File` into a `Config`, with a default for each key that the file leaves out.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use toml::Spanned;

use super::sections::{ActionSection, File, FloatingSection, List, NetworkSection, value};
use super::settings::{ActionConfig, Config};
use super::values::Label;
use crate::model::facts::scope::Scope;
use crate::model::reads::debounce::Timing;
use crate::model::requirements::declarations::{Declared, DeclaredNetwork, Floating};

const DEFAULT_DEBOUNCE_QUIET: Duration = Duration::from_millis(250);
const DEFAULT_DEBOUNCE_MAX: Duration = Duration::from_secs(2);
const DEFAULT_SETTLE: Duration = Duration::from_secs(600);
const DEFAULT_ACTION_TIMEOUT: Duration = Duration::from_secs(30);
const DEFAULT_ACTION_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_CNI_PATH: &str = "/opt/cni/bin";

impl File {
    /// Returns the debounce times. If only one of `quiet` and `max` is set, the other's default is
    /// adjusted so that `quiet` is never longer than `max`.
    pub(super) fn timing(&self) -> Timing {
        let (quiet, max) =
            (self.debounce.quiet.as_ref().map(value), self.debounce.max.as_ref().map(value));
        let quiet = quiet
            .unwrap_or(max.map_or(DEFAULT_DEBOUNCE_QUIET, |max| max.min(DEFAULT_DEBOUNCE_QUIET)));
        Timing { quiet, max: max.unwrap_or(DEFAULT_DEBOUNCE_MAX.max(quiet)) }
    }

    fn declared(&self) -> Declared {
        let network = |section: &NetworkSection| DeclaredNetwork {
            name: value(&section.name).0,
            interface: section.interface.clone().map(|typed| typed.0),
            cidr: section.cidr.as_ref().map(|typed| typed.0),
        };
        let floating = |section: &FloatingSection| Floating {
            name: value(&section.name).0,
            address: value(&section.address),
            mode: section.mode.as_ref().map(|typed| typed.0).unwrap_or_default(),
        };
        Declared {
            networks: self.network.iter().map(Spanned::get_ref).map(network).collect(),
            floating: self.floating.iter().map(Spanned::get_ref).map(floating).collect(),
            bridge: self.require.bridge,
            cni_plugins: labels(&self.require.cni_plugins),
            cni_paths: self
                .require
                .cni_paths
                .as_ref()
                .map_or_else(|| vec![DEFAULT_CNI_PATH.into()], values),
        }
    }

    /// Returns the actions. An action without a name is named after its program, with a number
    /// added if that name is taken.
    fn actions(&self) -> Vec<ActionConfig> {
        let sections = self.action.iter().map(Spanned::get_ref);
        let mut taken: HashSet<String> =
            sections.clone().filter_map(|section| Some(value(section.name.as_ref()?).0)).collect();
        let action = |section: &ActionSection| {
            let command = section.command.0.clone();
            let name = section.name.as_ref().map(|name| value(name).0).unwrap_or_else(|| {
                let program =
                    Path::new(&command[0]).file_name().unwrap_or_default().to_string_lossy();
                let mut names = (1_u32..).map(|number| {
                    if number == 1 { program.to_string() } else { format!("{program}-{number}") }
                });
                names.find(|name| taken.insert(name.clone())).unwrap_or_default()
            });
            ActionConfig {
                name,
                command,
                timeout: section.timeout.as_ref().map_or(DEFAULT_ACTION_TIMEOUT, value),
                min_interval: section
                    .min_interval
                    .as_ref()
                    .map_or(DEFAULT_ACTION_INTERVAL, |typed| typed.0),
                devices: values(&section.devices),
                networks: labels(&section.networks),
            }
        };
        sections.map(action).collect()
    }

    pub fn into_config(self) -> Config {
        let scope = Scope {
            ignored_interfaces: values(&self.ignore.interfaces),
            ignored_addresses: values(&self.ignore.addresses),
            ignored_tables: self.ignore.tables.iter().map(|table| value(table).0).collect(),
            watched_interfaces: values(&self.watch.interfaces),
            watched_routes: values(&self.watch.routes),
            watched_addresses: values(&self.watch.addresses),
            watched_tables: self.watch.tables.iter().map(|table| value(table).0).collect(),
            declared: self.declared(),
            learnt: Default::default(),
            ignored_routes: values(&self.ignore.routes),
            ignored_chains: self.ignore.chains.iter().map(|pattern| value(pattern).0).collect(),
            ignored_sysctls: self.ignore.sysctls.iter().map(|pattern| value(pattern).0).collect(),
            ignored_sections: values(&self.ignore.sections)
                .into_iter()
                .map(|section| section.0)
                .collect(),
            renumbered_interfaces: values(&self.ignore.renumbering),
            watched_paths: self.watch.paths.iter().map(|target| value(target).0).collect(),
            watched_ports: (self.watch.paths.iter().map(value))
                .filter_map(|target| Some((target.0.addr(), target.1?).into()))
                .collect(),
            ignored_services: self.ignore.services.iter().map(|pattern| value(pattern).0).collect(),
            watched_sysctls: self.watch.sysctls.iter().map(|pattern| value(pattern).0).collect(),
            resolv_conf: self.watch.resolv_conf.clone().map(|typed| typed.0),
        };
        Config {
            timing: self.timing(),
            actions: self.actions(),
            settle: self.baseline.settle.map_or(DEFAULT_SETTLE, |typed| typed.0),
            accept_after: self.baseline.accept_after.and_then(|typed| typed.0.0),
            scope,
            nomad: self.nomad,
            kubernetes: self.kubernetes,
            fleet_group: self.fleet.group.map(|typed| typed.0.0),
            accept_rules: self.accept.iter().map(|rule| rule.get_ref().to_rule()).collect(),
            exposed_actors: self.expose.actors.map(|typed| typed.0).unwrap_or_default(),
        }
    }
}

fn values<T: Clone>(list: &List<T>) -> Vec<T> {
    list.iter().map(value).collect()
}

fn labels(list: &List<Label>) -> Vec<String> {
    list.iter().map(|label| value(label).0).collect()
}
