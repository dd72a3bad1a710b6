//! Compares Nomad's record of this node with the kernel, and repairs it where permitted.
//!
//! `api` fetches a `NomadState` (see `state`) from the agent. `compare` finds what is wrong with
//! that state, `advice` puts each problem into words, and `repair` decides what to do about it.
//! `assessment` combines the last three for `task`, which is the daemon's loop. `check` compares
//! once for `doctor`, and `awaited` stores the host networks for `netdrift wait`.

mod advice;
mod api;
mod assessment;
pub(super) mod awaited;
mod check;
mod compare;
mod repair;
mod state;
mod task;

#[cfg(test)]
mod tests;

use anyhow::Result;

use self::api::settings::Settings;
use self::awaited::AwaitedWriter;
use self::repair::meta;
use super::interface::{Diagnosed, Scheduler, TaskContext, Work};
use crate::config::{Config, NomadConfig};
use crate::model::facts::coverage::Coverage;
use crate::model::findings::kind::Source;
use crate::model::network::Network;
use crate::model::requirements::declarations::Declared;

struct Nomad(NomadConfig);

pub(super) fn from_config(config: &Config) -> Option<Box<dyn Scheduler>> {
    Some(Box::new(Nomad(config.nomad.clone()?)))
}

impl Scheduler for Nomad {
    fn source(&self) -> Source {
        Source::Nomad
    }

    fn matches_config(&self, config: &Config) -> bool {
        config.nomad.as_ref() == Some(&self.0)
    }

    fn check_settings(&self) -> Result<()> {
        Settings::from_environment(&self.0).map(drop)
    }

    fn warnings(&self, declared: &Declared) -> Vec<String> {
        meta::warnings(&self.0, declared)
    }

    fn check_once<'a>(
        &'a self,
        network: &'a Network,
        coverage: &'a Coverage,
        declared: &'a Declared,
    ) -> Work<'a, Result<Vec<Diagnosed>>> {
        Box::pin(check::diagnose(&self.0, network, coverage, declared))
    }

    fn advice_on_failure(&self) -> &'static str {
        "check the [nomad] section, and `nomad node status -self`"
    }

    fn run(&self, context: TaskContext) -> Work<'static, ()> {
        let TaskContext { views, reports, counters, state_dir, stop } = context;
        let (config, labels) = (self.0.clone(), [self.source().as_str()]);
        Box::pin(async move {
            let writer =
                AwaitedWriter::new(&state_dir, counters.store_success.with_label_values(&labels));
            task::run(config, views, reports, counters.nomad_repairs, writer, stop).await;
            let _ = counters.store_success.remove_label_values(&labels);
        })
    }
}
