//! Compares Kubernetes's record of this node with the kernel, and publishes findings on the Node.
//!
//! `settings`, `access` and `kubeconfig` say how to reach the API server. `api` makes the requests,
//! `objects` parses the answers, and `watch` follows the Node. Three modules do no I/O: `comparison`
//! makes the findings, `wording` writes the text of the condition and the Events, and `publishing`
//! decides when to send them. `task` ties all of these together in the daemon.

mod access;
mod api;
mod comparison;
mod kubeconfig;
mod objects;
mod publishing;
mod settings;
mod task;
mod watch;
mod wording;

#[cfg(test)]
mod tests;

use anyhow::Result;
use jiff::Timestamp;

use self::api::Api;
use self::comparison::Comparison;
use self::settings::Settings;
use super::interface::{Diagnosed, Scheduler, TaskContext, Work};
use crate::config::{Config, KubernetesConfig};
use crate::model::attribution::cause::Causes;
use crate::model::facts::coverage::Coverage;
use crate::model::findings::kind::Source;
use crate::model::network::Network;
use crate::model::requirements::declarations::Declared;

struct Kubernetes(KubernetesConfig);

pub(super) fn from_config(config: &Config) -> Option<Box<dyn Scheduler>> {
    Some(Box::new(Kubernetes(config.kubernetes.clone()?)))
}

impl Scheduler for Kubernetes {
    fn source(&self) -> Source {
        Source::Kubernetes
    }

    fn matches_config(&self, config: &Config) -> bool {
        config.kubernetes.as_ref() == Some(&self.0)
    }

    /// There is nothing to check here. The defaults come from the node and the pod, and a config
    /// must also pass `check-config` on another machine.
    fn check_settings(&self) -> Result<()> {
        Ok(())
    }

    fn warnings(&self, _: &Declared) -> Vec<String> {
        Vec::new()
    }

    fn check_once<'a>(
        &'a self,
        network: &'a Network,
        _: &'a Coverage,
        declared: &'a Declared,
    ) -> Work<'a, Result<Vec<Diagnosed>>> {
        Box::pin(async move {
            let settings = Settings::new(&self.0)?;
            let nodes = Api::open(&settings).await?.list(&settings.node_name).await?;
            let node = nodes.items.first().ok_or_else(|| settings.no_such_node())?;
            let comparison =
                Comparison { network, declared, causes: &Causes::default(), now: Timestamp::now() };
            Ok(comparison.diagnose(node))
        })
    }

    fn advice_on_failure(&self) -> &'static str {
        "check the [kubernetes] section, and `kubectl get nodes`"
    }

    fn run(&self, context: TaskContext) -> Work<'static, ()> {
        Box::pin(task::run(self.0.clone(), context))
    }
}
