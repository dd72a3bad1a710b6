//! The config as the rest of netdrift uses it: checked, and with its defaults filled in.

use std::sync::Arc;
use std::time::Duration;

use super::kubernetes::KubernetesConfig;
use super::nomad::NomadConfig;
use super::values::{FromText, one_of};
use crate::model::attribution::actor::{Actor, ActorDetails};
use crate::model::baseline::acceptance::rules::AcceptRule;
use crate::model::facts::pattern::NamePattern;
use crate::model::facts::scope::Scope;
use crate::model::owners::learnt::Learnt;
use crate::model::reads::debounce::Timing;
use crate::model::words::words;

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub timing: Timing,
    /// For this long after boot, the first baseline follows the network.
    pub settle: Duration,
    /// Drift becomes the baseline once the network has been unchanged for this long. `None` is
    /// never.
    pub accept_after: Option<Duration>,
    pub scope: Scope,
    pub actions: Vec<ActionConfig>,
    pub nomad: Option<NomadConfig>,
    pub accept_rules: Vec<AcceptRule>,
    pub exposed_actors: ActorDetail,
    pub kubernetes: Option<KubernetesConfig>,
    /// The name of the group of nodes whose shape this node should share.
    pub fleet_group: Option<String>,
}

impl Config {
    /// Returns the config with this knowledge of the node's programs in its scope.
    pub fn with_learnt(&self, learnt: Arc<Learnt>) -> Arc<Self> {
        Self { scope: Scope { learnt, ..self.scope.clone() }, ..self.clone() }.into()
    }

    /// Returns each name or pattern of an interface, with the key that it stands under.
    pub fn interface_patterns(&self) -> impl Iterator<Item = (&'static str, &NamePattern)> {
        let scope = &self.scope;
        let networks = scope.declared.networks.iter();
        let lists = [
            ("ignore.interfaces", &scope.ignored_interfaces[..]),
            ("ignore.renumbering", &scope.renumbered_interfaces),
            ("watch.interfaces", &scope.watched_interfaces),
        ];
        (lists.into_iter())
            .chain(networks.map(|network| ("network.interface", network.interface.as_slice())))
            .chain(self.actions.iter().map(|action| ("action.devices", &action.devices[..])))
            .flat_map(|(key, list)| list.iter().map(move |pattern| (key, pattern)))
    }
}

/// An `[[action]]`: a command that runs after a settled change.
#[derive(Clone, Debug, PartialEq)]
pub struct ActionConfig {
    pub name: String,
    pub command: Vec<String>,
    pub timeout: Duration,
    pub min_interval: Duration,
    pub devices: Vec<NamePattern>,
    pub networks: Vec<String>,
}

words! {
    /// The value of `expose.actors`: how much of an actor is shown outside the node.
    #[derive(Default)]
    ActorDetail { #[default] Name = "name", Full = "full" }
}

impl ActorDetail {
    /// Returns the part of the actor that may be shown.
    pub fn apply(self, actor: &Actor) -> Actor {
        match self {
            Self::Name => actor.reduced(),
            Self::Full => Actor::from(ActorDetails {
                pid: None,
                parent_pid: None,
                uid: None,
                ..actor.details()
            }),
        }
    }
}

impl FromText for ActorDetail {
    const EXPECTED: &str = "\"name\" or \"full\"";

    fn from_text(text: &str) -> Result<Self, String> {
        one_of("value", text, Self::ALL, Self::as_str)
    }
}
