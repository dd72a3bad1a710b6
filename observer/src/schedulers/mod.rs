//! Compares what a scheduler (Nomad or Kubernetes) has on record about this node with the kernel.
//!
//! `interface` has the `Scheduler` trait, which the folders `nomad` and `kubernetes` implement, and
//! `supervisor` keeps each scheduler's task running in the daemon. The other files are what the
//! schedulers share: the connection with its TLS and credential files, the back-off, the reporter,
//! deadlines and the damping of flaps.

mod back_off;
mod connection;
mod damper;
mod deadline;
mod files;
pub mod interface;
mod kubernetes;
mod nomad;
mod reporter;
pub mod supervisor;
mod tls;

use std::path::Path;

use anyhow::Result;

use self::interface::{Constructor, Scheduler};
use crate::config::Config;
use crate::model::requirements::declarations::DeclaredNetwork;

/// The constructor of every supported scheduler. To add a scheduler, list it here.
pub const ALL: &[Constructor] = &[nomad::from_config, kubernetes::from_config];

/// The schedulers that have a section in the config.
pub fn configured(config: &Config) -> impl Iterator<Item = Box<dyn Scheduler>> {
    ALL.iter().filter_map(|construct| construct(config))
}

/// The configured schedulers' warnings about the config.
pub fn warnings(config: &Config) -> Vec<String> {
    configured(config).flat_map(|scheduler| scheduler.warnings(&config.scope.declared)).collect()
}

/// The flags of `netdrift wait` that name a scheduler.
#[derive(clap::Args)]
pub struct WaitOptions {
    /// Also wait for the host networks that the Nomad agent last declared
    #[arg(long)]
    nomad: bool,
}

/// The networks that `netdrift wait` waits for on behalf of a scheduler.
pub enum Awaited {
    /// No flag names a scheduler.
    NotAsked,
    /// The scheduler's networks are not known, so only the default network can be waited for. The
    /// text tells the user why.
    Unknown(String),
    /// The networks that the scheduler last declared. Entries with the same name are alternatives.
    Networks(Vec<DeclaredNetwork>),
}

impl WaitOptions {
    pub fn awaited(&self, state_dir: &Path, config: &Config) -> Result<Awaited> {
        if !self.nomad {
            return Ok(Awaited::NotAsked);
        }
        Ok(match nomad::awaited::load(state_dir, config)? {
            Some(networks) => Awaited::Networks(networks),
            None => Awaited::Unknown(format!(
                "Nomad's host networks are not known, so this waits for a default route: the daemon \
                 stores them in {} once it has reached the agent, with [nomad] in its config",
                state_dir.display()
            )),
        })
    }
}
