//! The file's sections, their defaults, and the checks that span several keys.

use std::collections::HashSet;
use std::net::IpAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use toml::Spanned;

use super::accept::AcceptSection;
use super::actor_detail::ActorDetail;
use super::diagnostic::Mistake;
use super::hints::did_you_mean;
use super::kubernetes::KubernetesConfig;
use super::nomad::NomadConfig;
use super::settings::{ActionConfig, Config};
use super::values::{CommandLine, Label, PathTarget, SysctlPattern, Table, Typed};
use crate::model::facts::declarations::{Declared, DeclaredNetwork, Floating, FloatingMode};
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::{OptionalSection, Scope};
use crate::model::limits::Limit;
use crate::model::reads::debounce::Timing;

const QUIET: Duration = Duration::from_millis(250);
const MAX: Duration = Duration::from_secs(2);
const SETTLE: Duration = Duration::from_secs(600);
const ACTION_TIMEOUT: Duration = Duration::from_secs(30);
const ACTION_INTERVAL: Duration = Duration::from_secs(1);
const CNI_PATH: &str = "/opt/cni/bin";

type List<T> = Vec<Spanned<Typed<T>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    debounce: DebounceSection,
    baseline: BaselineSection,
    ignore: IgnoreSection,
    watch: WatchSection,
    require: RequireSection,
    network: Vec<Spanned<NetworkSection>>,
    floating: Vec<Spanned<FloatingSection>>,
    action: Vec<Spanned<ActionSection>>,
    accept: Vec<Spanned<AcceptSection>>,
    expose: ExposeSection,
    fleet: FleetSection,
    nomad: Option<NomadConfig>,
    kubernetes: Option<KubernetesConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [fleet] section")]
struct FleetSection {
    group: Option<Typed<Label>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [expose] section")]
struct ExposeSection {
    actors: Option<Typed<ActorDetail>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [debounce] section")]
struct DebounceSection {
    quiet: Option<Spanned<Typed<Duration>>>,
    max: Option<Spanned<Typed<Duration>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [baseline] section")]
struct BaselineSection {
    settle: Option<Typed<Duration>>,
    accept_after: Option<Typed<Option<Duration>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [ignore] section")]
struct IgnoreSection {
    interfaces: List<NamePattern>,
    addresses: List<IpNet>,
    tables: List<Table>,
    routes: List<IpNet>,
    sysctls: List<SysctlPattern>,
    sections: List<OptionalSection>,
    renumbering: List<NamePattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [watch] section")]
struct WatchSection {
    interfaces: List<NamePattern>,
    routes: List<IpNet>,
    paths: List<PathTarget>,
    sysctls: List<SysctlPattern>,
    resolv_conf: Option<Typed<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [require] section")]
struct RequireSection {
    bridge: bool,
    cni_plugins: List<Label>,
    cni_paths: Option<List<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[network]] section")]
struct NetworkSection {
    name: Spanned<Typed<Label>>,
    interface: Option<Typed<NamePattern>>,
    cidr: Option<Typed<IpNet>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[floating]] section")]
struct FloatingSection {
    name: Spanned<Typed<Label>>,
    address: Spanned<Typed<IpAddr>>,
    mode: Option<Typed<FloatingMode>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[action]] section")]
struct ActionSection {
    name: Option<Spanned<Typed<Label>>>,
    command: CommandLine,
    timeout: Option<Spanned<Typed<Duration>>>,
    min_interval: Option<Typed<Duration>>,
    #[serde(default)]
    devices: List<NamePattern>,
    #[serde(default)]
    networks: List<Label>,
}

fn value<T: Clone>(spanned: &Spanned<Typed<T>>) -> T {
    spanned.get_ref().0.clone()
}

fn values<T: Clone>(list: &List<T>) -> Vec<T> {
    list.iter().map(value).collect()
}

fn labels(list: &List<Label>) -> Vec<String> {
    list.iter().map(|label| value(label).0).collect()
}

fn mistake(span: Range<usize>, message: String) -> Result<(), Mistake> {
    Err(Mistake { span, message })
}

/// Each entry can become a series, or a pattern that every event is matched against.
fn check_length<T>(key: &str, list: &[Spanned<T>]) -> Result<(), Mistake> {
    let most = Limit::Series.most();
    list.get(most).map_or(Ok(()), |first_past| {
        mistake(first_past.span(), format!("more than the limit of {most} entries in {key}"))
    })
}

fn check_unique(
    what: &str,
    items: impl Iterator<Item = (Range<usize>, String)>,
) -> Result<(), Mistake> {
    let mut seen: HashSet<String> = HashSet::new();
    for (span, item) in items {
        if !seen.insert(item.clone()) {
            return mistake(span, format!("duplicate {what} `{item}`; each must be different"));
        }
    }
    Ok(())
}

fn named(name: &Spanned<Typed<Label>>) -> (Range<usize>, String) {
    (name.span(), value(name).0)
}

impl File {
    pub fn check(&self) -> Result<(), Mistake> {
        check_length("ignore.interfaces", &self.ignore.interfaces)?;
        check_length("ignore.addresses", &self.ignore.addresses)?;
        check_length("ignore.tables", &self.ignore.tables)?;
        check_length("ignore.routes", &self.ignore.routes)?;
        check_length("ignore.sysctls", &self.ignore.sysctls)?;
        check_length("ignore.sections", &self.ignore.sections)?;
        check_length("ignore.renumbering", &self.ignore.renumbering)?;
        check_length("watch.paths", &self.watch.paths)?;
        check_length("watch.sysctls", &self.watch.sysctls)?;
        check_length("watch.interfaces", &self.watch.interfaces)?;
        check_length("watch.routes", &self.watch.routes)?;
        check_length("require.cni_plugins", &self.require.cni_plugins)?;
        check_length("require.cni_paths", self.require.cni_paths.as_deref().unwrap_or_default())?;
        check_length("[[network]]", &self.network)?;
        check_length("[[floating]]", &self.floating)?;
        check_length("[[action]]", &self.action)?;
        check_length("[[accept]]", &self.accept)?;
        for rule in &self.accept {
            check_length("accept.subjects", rule.get_ref().subjects())?;
            rule.get_ref().check(rule.span())?;
        }
        let floating = self.floating.iter().map(Spanned::get_ref);
        check_unique(
            "network name",
            self.network.iter().map(|network| named(&network.get_ref().name)),
        )?;
        check_unique("floating name", floating.clone().map(|floating| named(&floating.name)))?;
        check_unique(
            "floating address",
            floating
                .map(|floating| (floating.address.span(), value(&floating.address).to_string())),
        )?;
        check_unique(
            "action name",
            self.action.iter().filter_map(|action| action.get_ref().name.as_ref().map(named)),
        )?;
        check_unique("CNI plugin", self.require.cni_plugins.iter().map(named))?;
        let Timing { quiet, max } = self.timing();
        if let Some(typed) = self.debounce.max.as_ref().filter(|_| max < quiet) {
            return mistake(
                typed.span(),
                format!("debounce.max ({max:?}) is shorter than debounce.quiet ({quiet:?})"),
            );
        }
        if let Some(empty) = self
            .network
            .iter()
            .map(Spanned::get_ref)
            .find(|network| network.interface.is_none() && network.cidr.is_none())
        {
            return mistake(
                empty.name.span(),
                "this network needs an `interface`, a `cidr` or both".into(),
            );
        }
        self.action.iter().try_for_each(|action| self.check_action(action.get_ref()))
    }

    fn check_action(&self, action: &ActionSection) -> Result<(), Mistake> {
        check_length("action.devices", &action.devices)?;
        if let Some(timeout) = action.timeout.as_ref().filter(|timeout| value(timeout).is_zero()) {
            return mistake(timeout.span(), "an action's timeout must be longer than zero".into());
        }
        let declared: Vec<String> =
            self.network.iter().map(|network| value(&network.get_ref().name).0).collect();
        action.networks.iter().map(named).find(|(_, name)| !declared.contains(name)).map_or(
            Ok(()),
            |(span, name)| {
                let hint = did_you_mean(&name, declared.iter().map(String::as_str))
                    .map(|hint| format!("; {hint}"));
                mistake(
                    span,
                    format!("no [[network]] is named `{name}`{}", hint.unwrap_or_default()),
                )
            },
        )
    }

    /// Setting one of the two moves the other's default out of its way.
    fn timing(&self) -> Timing {
        let (quiet, max) =
            (self.debounce.quiet.as_ref().map(value), self.debounce.max.as_ref().map(value));
        let quiet = quiet.unwrap_or(max.map_or(QUIET, |max| max.min(QUIET)));
        Timing { quiet, max: max.unwrap_or(MAX.max(quiet)) }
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
                .map_or_else(|| vec![CNI_PATH.into()], values),
        }
    }

    /// An action without a name takes its program's, numbered where that is taken.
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
                timeout: section.timeout.as_ref().map_or(ACTION_TIMEOUT, value),
                min_interval: section
                    .min_interval
                    .as_ref()
                    .map_or(ACTION_INTERVAL, |typed| typed.0),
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
            declared: self.declared(),
            ignored_routes: values(&self.ignore.routes),
            ignored_sysctls: self.ignore.sysctls.iter().map(|pattern| value(pattern).0).collect(),
            ignored_sections: values(&self.ignore.sections),
            renumbered_interfaces: values(&self.ignore.renumbering),
            watched_paths: self.watch.paths.iter().map(|target| value(target).0).collect(),
            watched_sysctls: self.watch.sysctls.iter().map(|pattern| value(pattern).0).collect(),
            resolv_conf: self.watch.resolv_conf.clone().map(|typed| typed.0),
        };
        Config {
            timing: self.timing(),
            actions: self.actions(),
            settle: self.baseline.settle.map_or(SETTLE, |typed| typed.0),
            accept_after: self.baseline.accept_after.and_then(|typed| typed.0),
            scope,
            nomad: self.nomad,
            kubernetes: self.kubernetes,
            fleet_group: self.fleet.group.map(|typed| typed.0.0),
            accept_rules: self.accept.iter().map(|rule| rule.get_ref().to_rule()).collect(),
            exposed_actors: self.expose.actors.map(|typed| typed.0).unwrap_or_default(),
        }
    }
}
