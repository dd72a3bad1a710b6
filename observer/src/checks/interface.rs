//! What a health check has to provide.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use crate::kernel::events::Events;
use crate::kernel::waker::Waker;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, Observed};
use crate::model::network::Network;

/// Describes one check.
pub struct CheckType {
    /// The source of the check's findings. That is `kernel`, unless they are of a kind that `path` has.
    pub source: Source,
    /// The kind of the check's findings. An alert selects those of `kernel` by the `kind` label of
    /// `netdrift_kernel_findings`.
    pub kind: &'static str,
    /// The advice that ends `netdrift status` when the worst finding is from this check.
    pub next_step: &'static str,
    /// Makes the check. The daemon calls this before it drops its capabilities, so a check can open
    /// what it may not open later. It must not start a thread, because that thread would keep the
    /// capabilities.
    pub open: fn() -> Box<dyn Check>,
}

impl CheckType {
    pub fn finding_kind(&self) -> FindingKind {
        self.kind.into()
    }
}

/// Looks for one kind of fault. A check runs at every read, on the reader's thread and with no
/// capabilities.
pub trait Check: Send {
    /// Returns a waker that starts a read when the check's result may have changed. This is called
    /// once, before the capabilities are dropped.
    fn waker(&mut self, _: &Events) -> Option<Box<dyn Waker>> {
        None
    }

    /// A sentence, with no full stop, about what this process has no right or means to check. That is no error.
    fn unwatched(&self) -> Option<String> {
        None
    }

    /// Returns every fault that the node has. After an error the check's last findings stay open,
    /// and the source `kernel` shows as failed.
    fn run(&mut self, node: &Node) -> Result<Vec<Fault>>;
}

/// What a check knows of the read in progress.
pub struct Node<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub scope: &'a Scope,
    /// The open findings of all checks, and those about harm. After a restart, only they tell what was found before.
    pub open: &'a [Finding],
}

impl Node<'_> {
    pub fn open_finding(&self, key: &FindingKey) -> Option<&Finding> {
        self.open
            .iter()
            .find(|finding| finding.is_from_a_check() && finding.key.as_ref() == Some(key))
    }
}

/// What a check shares with its waker, which runs on the main thread.
#[derive(Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// One problem that a check found. The daemon adds a start time and an actor to make a finding.
pub struct Fault {
    /// What the fault is about. A fault with the same key at the next read is the same finding.
    pub key: FindingKey,
    pub severity: Severity,
    pub subject: String,
    /// Says what is wrong and what to do.
    pub message: String,
    /// What was expected and what was found, in a few words each, for alerts to quote.
    pub values: Option<Observed>,
    pub affects: Vec<String>,
    /// The facts whose change can cause the fault. If one has drifted just before it, the finding names that change.
    pub suspects: Vec<Key>,
}

impl Fault {
    pub fn new(key: FindingKey, severity: Severity, subject: String, message: String) -> Self {
        Self {
            key,
            severity,
            subject,
            message,
            values: None,
            affects: Vec::new(),
            suspects: Vec::new(),
        }
    }

    pub fn with_values(self, expected: &str, found: &str) -> Self {
        Self {
            values: Some(Observed::Fault { expected: expected.into(), found: found.into() }),
            ..self
        }
    }
}

/// What one check returned for one read.
pub struct CheckResult {
    pub check: &'static CheckType,
    pub faults: Result<Vec<Fault>>,
}
