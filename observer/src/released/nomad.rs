//! What was in `nomad`.

use std::sync::Arc;

use anyhow::Result;
use prometheus::IntCounterVec;
use tokio::sync::{mpsc, oneshot, watch};

use crate::config::NomadConfig;
use crate::model::checks::finding::Finding;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::Declared;
use crate::model::network::Network;
pub use crate::schedulers::nomad::preflight;
use crate::schedulers::nomad::{check, task};
use crate::schedulers::report::Report;
use crate::view::View;

pub async fn check_once(
    config: &NomadConfig,
    network: &Network,
    coverage: &Coverage,
    declared: &Declared,
) -> Result<Vec<Finding>> {
    let diagnosed = check::diagnose(config, network, coverage, declared).await?;
    Ok(diagnosed.into_iter().map(|diagnosed| diagnosed.finding).collect())
}

pub async fn run(
    config: NomadConfig,
    views: watch::Receiver<Arc<View>>,
    reports: mpsc::Sender<Report>,
    repairs: IntCounterVec,
    stop: oneshot::Receiver<()>,
) {
    task::run(config, views, (reports, repairs), None, stop).await;
}
