//! All that the daemon and `doctor` know of a scheduler.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot, watch};

use super::report::Report;
use crate::config::Config;
use crate::model::checks::finding::{Finding, Source};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::declarations::Declared;
use crate::model::network::Network;
use crate::serve::counters::Counters;
use crate::view::View;

pub(crate) type Work<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Makes a scheduler from its section of the config, if that is there.
pub(crate) type Constructor = fn(&Config) -> Option<Box<dyn Scheduler>>;

/// One scheduler, with the settings that it was made from.
pub(crate) trait Scheduler: Send + Sync {
    /// Names its check and its findings.
    fn source(&self) -> Source;

    /// When a reload makes this false, its task is stopped and a new one started.
    fn has_settings_of(&self, config: &Config) -> bool;

    /// Checks the settings without opening a file or a socket.
    fn check_settings(&self) -> Result<()>;

    /// What is amiss in the config, and is no reason to refuse it.
    fn warnings(&self, declared: &Declared) -> Vec<String>;

    /// Compares the scheduler's view of the node with the network once, and changes nothing.
    fn check_once<'a>(
        &'a self,
        network: &'a Network,
        coverage: &'a Coverage,
        declared: &'a Declared,
    ) -> Work<'a, Result<Vec<Diagnosed>>>;

    /// What `doctor` advises when `check_once` fails.
    fn advice_on_failure(&self) -> &'static str;

    /// Compares, reports and acts until it is told to stop.
    fn run(&self, context: TaskContext) -> Work<'static, ()>;
}

pub(crate) struct Diagnosed {
    pub(crate) finding: Finding,
    /// Shell commands that end it, for `doctor` to print.
    pub(crate) fix: Option<String>,
}

/// A task's connections to the daemon.
pub(crate) struct TaskContext {
    pub(crate) views: watch::Receiver<Arc<View>>,
    pub(crate) reports: mpsc::Sender<Report>,
    pub(crate) counters: Counters,
    pub(crate) state_dir: PathBuf,
    /// The task may still clean up afterwards, briefly: the daemon waits for it.
    pub(crate) stop: oneshot::Receiver<()>,
}
