//! Compares what a scheduler has on record about this node with the kernel.

mod damper;
mod deadline;
mod files;
mod http;
pub mod interface;
mod kubernetes;
pub mod nomad;
pub mod supervisor;
mod tls;

use std::path::Path;

use anyhow::Result;

use self::interface::{Constructor, Scheduler};
use crate::config::Config;
use crate::model::requirements::declarations::DeclaredNetwork;

/// A new scheduler is one line here.
pub const ALL: &[Constructor] = &[nomad::from_config, kubernetes::from_config];

pub fn configured(config: &Config) -> impl Iterator<Item = Box<dyn Scheduler>> {
    ALL.iter().filter_map(|construct| construct(config))
}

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

/// What a scheduler last declared. Networks of one name are alternatives.
pub enum Awaited {
    NotAsked,
    /// With the reason.
    Unknown(String),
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
                "Nomad's host networks are not known: the daemon stores them in {} once it has \
                 reached the agent, with [nomad] in its config",
                state_dir.display()
            )),
        })
    }
}
