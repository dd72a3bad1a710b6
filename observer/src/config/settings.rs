//! The config as the rest of netdrift uses it: checked, and with its defaults filled in.

use std::time::Duration;

use super::actor_detail::ActorDetail;
use super::kubernetes::KubernetesConfig;
use super::nomad::NomadConfig;
use crate::model::checks::acceptance::rules::AcceptRule;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::reads::debounce::Timing;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub timing: Timing,
    /// How long after boot the first baseline follows the network.
    pub settle: Duration,
    pub accept_after: Option<Duration>,
    pub scope: Scope,
    pub actions: Vec<ActionConfig>,
    pub nomad: Option<NomadConfig>,
    pub accept_rules: Vec<AcceptRule>,
    pub exposed_actors: ActorDetail,
    pub kubernetes: Option<KubernetesConfig>,
    /// The nodes that should be alike.
    pub fleet_group: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ActionConfig {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Duration,
    pub min_interval: Duration,
    pub devices: Vec<NamePattern>,
    pub networks: Vec<String>,
}
