//! One comparison with Nomad, with no task and no repair.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::compare::Comparison;
use super::connection::AgentConnection;
use super::settings::Settings;
use super::{advice, api};
use crate::config::NomadConfig;
use crate::model::attribution::cause::Cause;
use crate::model::checks::finding::Finding;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::Declared;
use crate::model::network::Network;

/// Compares once, and changes nothing.
pub async fn check_once(
    config: &NomadConfig,
    network: &Network,
    coverage: &Coverage,
    declared: &Declared,
) -> Result<Vec<Finding>> {
    let settings = Settings::from_environment(config)?;
    let mut connection = AgentConnection::open(&settings, network).await?;
    let nomad = api::state(&mut connection, None).await?;
    let comparison = Comparison {
        network,
        coverage,
        declared,
        nomad: &nomad,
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
pub(super) fn bridge_module_shows() -> bool {
    Path::new("/sys/module/bridge").exists()
}
