//! The file's sections and keys as they are written, before any default is filled in. A `Spanned`
//! value keeps its position in the file, so that an error can point at it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use serde::Deserialize;
use toml::Spanned;

use super::accept::AcceptSection;
use super::kubernetes::KubernetesConfig;
use super::nomad::NomadConfig;
use super::settings::ActorDetail;
use super::values::{
    AcceptAfter, CommandLine, Label, OptionalSection, Parsed, PathTarget, ServicePattern,
    SubjectPattern, SysctlPattern, Table,
};
use crate::model::facts::pattern::NamePattern;
use crate::model::requirements::declarations::FloatingMode;

pub(super) type List<T> = Vec<Spanned<Parsed<T>>>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub(super) debounce: DebounceSection,
    pub(super) baseline: BaselineSection,
    pub(super) ignore: IgnoreSection,
    pub(super) watch: WatchSection,
    pub(super) require: RequireSection,
    pub(super) network: Vec<Spanned<NetworkSection>>,
    pub(super) floating: Vec<Spanned<FloatingSection>>,
    pub(super) action: Vec<Spanned<ActionSection>>,
    pub(super) accept: Vec<Spanned<AcceptSection>>,
    pub(super) expose: ExposeSection,
    pub(super) fleet: FleetSection,
    pub(super) nomad: Option<NomadConfig>,
    pub(super) kubernetes: Option<KubernetesConfig>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [fleet] section")]
pub(super) struct FleetSection {
    pub(super) group: Option<Parsed<Label>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [expose] section")]
pub(super) struct ExposeSection {
    pub(super) actors: Option<Parsed<ActorDetail>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [debounce] section")]
pub(super) struct DebounceSection {
    pub(super) quiet: Option<Spanned<Parsed<Duration>>>,
    pub(super) max: Option<Spanned<Parsed<Duration>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [baseline] section")]
pub(super) struct BaselineSection {
    pub(super) settle: Option<Parsed<Duration>>,
    pub(super) accept_after: Option<Parsed<AcceptAfter>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "an [ignore] section")]
pub(super) struct IgnoreSection {
    pub(super) interfaces: List<NamePattern>,
    pub(super) addresses: List<IpNet>,
    pub(super) tables: List<Table>,
    pub(super) routes: List<IpNet>,
    pub(super) sysctls: List<SysctlPattern>,
    pub(super) sections: List<OptionalSection>,
    pub(super) chains: List<SubjectPattern>,
    pub(super) services: List<ServicePattern>,
    pub(super) renumbering: List<NamePattern>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [watch] section")]
pub(super) struct WatchSection {
    pub(super) interfaces: List<NamePattern>,
    pub(super) addresses: List<IpNet>,
    pub(super) tables: List<Table>,
    pub(super) routes: List<IpNet>,
    pub(super) paths: List<PathTarget>,
    pub(super) sysctls: List<SysctlPattern>,
    pub(super) resolv_conf: Option<Parsed<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [require] section")]
pub(super) struct RequireSection {
    pub(super) bridge: bool,
    pub(super) cni_plugins: List<Label>,
    pub(super) cni_paths: Option<List<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[network]] section")]
pub(super) struct NetworkSection {
    pub(super) name: Spanned<Parsed<Label>>,
    pub(super) interface: Option<Parsed<NamePattern>>,
    pub(super) cidr: Option<Parsed<IpNet>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[floating]] section")]
pub(super) struct FloatingSection {
    pub(super) name: Spanned<Parsed<Label>>,
    pub(super) address: Spanned<Parsed<IpAddr>>,
    pub(super) mode: Option<Parsed<FloatingMode>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [[action]] section")]
pub(super) struct ActionSection {
    pub(super) name: Option<Spanned<Parsed<Label>>>,
    pub(super) command: CommandLine,
    pub(super) timeout: Option<Spanned<Parsed<Duration>>>,
    pub(super) min_interval: Option<Parsed<Duration>>,
    #[serde(default)]
    pub(super) devices: List<NamePattern>,
    #[serde(default)]
    pub(super) networks: List<Label>,
}

/// Returns a copy of the value without its wrappers.
pub(super) fn value<T: Clone>(spanned: &Spanned<Parsed<T>>) -> T {
    spanned.get_ref().0.clone()
}
