//! Compares Nomad's record of this node with the kernel, and repairs it where permitted.
//!
//! `settings`, `tls`, `connection`, `api`, `watcher`, `check` and `task` do the I/O. The rest is
//! pure, with time passed in.

mod address_history;
mod advice;
mod api;
mod check;
mod compare;
mod connection;
mod hazard;
mod meta;
mod offers;
mod remedy;
mod repair;
mod settings;
mod state;
mod task;
mod tls;
mod topic;
mod watcher;

#[cfg(test)]
mod tests;

use anyhow::Result;

pub use self::check::check_once;
use self::settings::Settings;
pub use self::task::run;
use super::interface::{Scheduler, TaskContext, Work};
use crate::config::{Config, NomadConfig};
use crate::model::checks::finding::{Finding, Source};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::Declared;
use crate::model::network::Network;

/// Checks the settings, with Nomad's environment variables, without opening a file or a socket.
pub fn preflight(config: &NomadConfig) -> Result<()> {
    Settings::from_environment(config).map(drop)
}

struct Nomad(NomadConfig);

pub(super) fn from_config(config: &Config) -> Option<Box<dyn Scheduler>> {
    Some(Box::new(Nomad(config.nomad.clone()?)))
}

impl Scheduler for Nomad {
    fn source(&self) -> Source {
        Source::Nomad
    }

    fn has_settings_of(&self, config: &Config) -> bool {
        config.nomad.as_ref() == Some(&self.0)
    }

    fn check_settings(&self) -> Result<()> {
        preflight(&self.0)
    }

    fn check_once<'a>(
        &'a self,
        network: &'a Network,
        coverage: &'a Coverage,
        declared: &'a Declared,
    ) -> Work<'a, Result<Vec<Finding>>> {
        Box::pin(check_once(&self.0, network, coverage, declared))
    }

    fn advice_on_failure(&self) -> &'static str {
        "check the [nomad] section, and `nomad node status -self`"
    }

    fn run(&self, context: TaskContext) -> Work<'static, ()> {
        let TaskContext { views, reports, counters, stop } = context;
        Box::pin(run(self.0.clone(), views, reports, counters.nomad_repairs, stop))
    }
}
