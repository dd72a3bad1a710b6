//! All that the daemon and `doctor` know of a scheduler.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::{mpsc, oneshot, watch};

use crate::config::Config;
use crate::model::attribution::pods::PodNames;
use crate::model::facts::coverage::Coverage;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::model::history::Entry;
use crate::model::network::Network;
use crate::model::requirements::declarations::Declared;
use crate::serve::counters::Counters;
use crate::view::View;

pub type Work<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Makes a scheduler from its section of the config, if that is there.
pub type Constructor = fn(&Config) -> Option<Box<dyn Scheduler>>;

/// One scheduler, with the settings that it was made from.
pub trait Scheduler: Send + Sync {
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

pub struct Diagnosed {
    pub finding: Finding,
    /// Shell commands that end it, for `doctor` to print.
    pub fix: Option<String>,
}

/// A task's connections to the daemon.
pub struct TaskContext {
    pub views: watch::Receiver<Arc<View>>,
    pub reports: mpsc::Sender<Report>,
    pub counters: Counters,
    pub state_dir: PathBuf,
    /// The task may still clean up afterwards, briefly: the daemon waits for it.
    pub stop: oneshot::Receiver<()>,
}

#[derive(Debug)]

pub enum Report {
    /// All of the scheduler's findings, or why they could not be worked out.
    Checked(Result<Vec<Finding>, String>),
    /// The findings as far as they are known, and why the check fails all the same.
    CheckedInPart(Vec<Finding>, String),
    /// For the history.
    Repair(Box<Entry>),
    Pods(PodNames),
}

pub(super) fn say_the_same(old: &[Finding], new: &[Finding]) -> bool {
    let alike = |a: &Finding, b: &Finding| {
        (&a.subject, a.severity, &a.message) == (&b.subject, b.severity, &b.message)
    };
    old.len() == new.len() && old.iter().zip(new).all(|(a, b)| alike(a, b))
}
