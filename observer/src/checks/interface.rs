//! What a health check has to provide.

use anyhow::Result;

use crate::kernel::waker::Waker;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::findings::FindingKey;
use crate::model::findings::kind::{FindingKind, Severity};
use crate::model::network::Network;

/// Describes one check.
pub struct CheckType {
    /// The kind of the check's findings. An alert selects them by the `kind` label of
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
    fn waker(&mut self) -> Option<Box<dyn Waker>> {
        None
    }

    /// Returns every fault that the node has. After an error the check's last findings stay open,
    /// and the source `kernel` shows as failed.
    fn run(&mut self, network: &Network, coverage: &Coverage, scope: &Scope) -> Result<Vec<Fault>>;
}

/// One problem that a check found. The daemon adds a start time and an actor to make a finding.
pub struct Fault {
    /// What the fault is about. A fault with the same key at the next read is the same finding.
    pub key: FindingKey,
    pub severity: Severity,
    pub subject: String,
    /// Says what is wrong and what to do.
    pub message: String,
}

/// What one check returned for one read.
pub struct CheckResult {
    pub kind: FindingKind,
    pub faults: Result<Vec<Fault>>,
}
