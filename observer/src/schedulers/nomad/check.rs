//! Compares Nomad's state with the network once, for `doctor`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use jiff::Timestamp;

use super::api::connection::AgentConnection;
use super::api::settings::Settings;
use super::compare::bridge::BridgeTest;
use super::compare::comparison::Comparison;
use super::compare::problem::Mismatch;
use super::{advice, api};
use crate::config::NomadConfig;
use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::network::Network;
use crate::model::requirements::declarations::Declared;
use crate::schedulers::interface::Diagnosed;

/// Fetches Nomad's state and returns the findings. It repairs and writes nothing.
pub async fn diagnose(
    config: &NomadConfig,
    network: &Network,
    coverage: &Coverage,
    declared: &Declared,
) -> Result<Vec<Diagnosed>> {
    let settings = Settings::from_environment(config)?;
    let mut connection = AgentConnection::open(&settings, network).await?;
    let nomad = api::state(&mut connection, &settings, None).await?;
    let comparison = Comparison {
        network,
        coverage,
        declared,
        resolved: &declared.resolve(network, coverage),
        config,
        nomad: &nomad,
        unread: &BTreeSet::new(),
        advertised_on: &BTreeMap::new(),
        bridge_module_shows: BridgeTest::default().passes(&nomad, Instant::now()),
    };
    let cause = Cause::unknown(Timestamp::now());
    let diagnosed = |mismatch: &Mismatch| Diagnosed {
        finding: advice::finding(mismatch, &comparison, cause.clone()),
        fix: advice::fix(mismatch, &comparison),
    };
    Ok(comparison.mismatches().iter().map(diagnosed).collect())
}
