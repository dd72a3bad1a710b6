//! Holds what Nomad believes about this node against the kernel, and mends it where permitted.
//!
//! `settings`, `tls`, `connection`, `api`, `watcher` and `task` do the I/O. The rest is pure,
//! with time passed in.

mod advice;
mod api;
mod belief;
mod compare;
mod connection;
mod damper;
mod hazard;
mod memory;
mod meta;
mod offers;
mod repair;
mod settings;
mod task;
mod tls;
mod watcher;

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use self::compare::Comparison;
use self::connection::Connection;
use self::settings::Settings;
pub use self::task::run;
use crate::config::NomadConfig;
use crate::model::attribution::cause::Cause;
use crate::model::checks::finding::Finding;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::Declared;
use crate::model::network::Network;

/// Checks the settings, with Nomad's environment variables, without opening a file or a socket.
pub fn preflight(config: &NomadConfig) -> Result<()> {
    Settings::from_environment(config).map(drop)
}

/// Compares once, and changes nothing.
pub async fn check_once(
    config: &NomadConfig,
    network: &Network,
    coverage: &Coverage,
    declared: &Declared,
) -> Result<Vec<Finding>> {
    let settings = Settings::from_environment(config)?;
    let mut connection = Connection::open(&settings, network).await?;
    let belief = api::belief(&mut connection, None).await?;
    let comparison = Comparison {
        network,
        coverage,
        declared,
        belief: &belief,
        unread: &BTreeSet::new(),
        bridge_module_shows: bridge_module_shows(),
        publishes_meta: config.publish_meta,
    };
    let cause = Cause::unknown(Timestamp::now());
    let mismatches = comparison.mismatches();
    Ok(mismatches
        .iter()
        .map(|mismatch| advice::finding(mismatch, &comparison, config, cause.clone()))
        .collect())
}

/// Nomad looks here first, so a reload finds a module that was loaded after it started.
fn bridge_module_shows() -> bool {
    Path::new("/sys/module/bridge").exists()
}
