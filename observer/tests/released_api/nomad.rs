//! What `netdrift::nomad` held in the release.

use std::sync::Arc;

use netdrift::config::NomadConfig;
use netdrift::model::coverage::Coverage;
use netdrift::model::declared::Declared;
use netdrift::model::finding::Finding;
use netdrift::model::network::Network;
use netdrift::nomad;
use netdrift::view::{NomadReport, View};
use prometheus::IntCounterVec;
use tokio::sync::{mpsc, oneshot, watch};

module!(netdrift::nomad);
functions! { nomad::preflight: fn(&NomadConfig) -> anyhow::Result<()>; }
async_calls! {
    nomad::run(config: NomadConfig, views: watch::Receiver<Arc<View>>,
        reports: mpsc::Sender<NomadReport>, repairs: IntCounterVec, stop: oneshot::Receiver<()>);
    nomad::check_once(config: &NomadConfig, network: &Network, coverage: &Coverage,
        declared: &Declared) -> anyhow::Result<Vec<Finding>>;
}
