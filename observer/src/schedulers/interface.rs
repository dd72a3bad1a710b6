//! The interface between a scheduler and the rest of netdrift: the `Scheduler` trait, the channels
//! that its task gets, and the reports that the task sends back.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot, watch};

use crate::config::Config;
use crate::model::facts::coverage::Coverage;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::model::history::Entry;
use crate::model::network::Network;
use crate::model::requirements::declarations::Declared;
use crate::serve::counters::Counters;
use crate::view::View;

/// A boxed future, which lets `Scheduler` be a trait object.
pub type Work<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Makes a scheduler from its section of the config. It returns `None` if the section is absent.
pub type Constructor = fn(&Config) -> Option<Box<dyn Scheduler>>;

/// One scheduler, with the settings that it was made from.
pub trait Scheduler: Send + Sync {
    /// The source of this scheduler's findings, which is also the name of its check.
    fn source(&self) -> Source;

    /// Whether `config` has the settings that this scheduler was made from. When a reload changes
    /// them, the scheduler's task is stopped and a new task is started.
    fn matches_config(&self, config: &Config) -> bool;

    /// Checks the settings without opening a file or a socket.
    fn check_settings(&self) -> Result<()>;

    /// Describes the flaws of the config that are not bad enough to refuse it.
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

    /// Makes the task that compares, reports and acts until `context.stop` fires.
    fn run(&self, context: TaskContext) -> Work<'static, ()>;
}

/// A finding of `Scheduler::check_once`.
pub struct Diagnosed {
    pub finding: Finding,
    /// Shell commands that resolve the finding, for `doctor` to print.
    pub fix: Option<String>,
}

/// A task's connections to the daemon.
pub struct TaskContext {
    pub views: watch::Receiver<Arc<View>>,
    pub reports: mpsc::Sender<Report>,
    pub counters: Counters,
    pub state_dir: PathBuf,
    /// Tells the task to end. The daemon then waits briefly, so that the task can clean up.
    pub stop: oneshot::Receiver<()>,
}

/// A message from a scheduler's task to the daemon.
#[derive(Debug)]
pub enum Report {
    Checked(Checked),
    /// A history entry that records the outcome of a repair.
    Repair(Box<Entry>),
}

/// The result of one check. A check can fail although its findings are known, as when a write is
/// refused.
#[derive(Clone, Debug, Default)]
pub struct Checked {
    /// All of the scheduler's findings, or `None` if they could not be worked out.
    pub findings: Option<Vec<Finding>>,
    pub failure: Option<String>,
}

impl From<Result<Vec<Finding>, String>> for Checked {
    fn from(result: Result<Vec<Finding>, String>) -> Self {
        match result {
            Ok(findings) => Self { findings: Some(findings), failure: None },
            Err(why) => Self { findings: None, failure: Some(why) },
        }
    }
}
