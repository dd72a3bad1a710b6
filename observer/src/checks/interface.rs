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
    /// The kind of its findings. An alert selects them by the `kind` of `netdrift_kernel_findings`.
    pub kind: &'static str,
    /// The last line of `status` when one of its findings is the worst.
    pub next_step: &'static str,
    /// Makes the check. The daemon calls this before it drops its capabilities, so a check can open
    /// what it may not open later. It must start no thread, which would keep them.
    pub open: fn() -> Box<dyn Check>,
}

impl CheckType {
    pub fn finding_kind(&self) -> FindingKind {
        self.kind.into()
    }
}

/// Looks for one kind of fault. It runs on the reader's thread, with no capabilities, at every read.
pub trait Check: Send {
    /// Gives the daemon something that starts a read when the answer may have changed. It is called
    /// once, before the capabilities are dropped.
    fn waker(&mut self) -> Option<Box<dyn Waker>> {
        None
    }

    /// Returns all that is wrong now. After an error the last findings stand, and the source
    /// `kernel` shows as failed.
    fn run(&mut self, network: &Network, coverage: &Coverage, scope: &Scope) -> Result<Vec<Fault>>;
}

/// One thing that a check found. The daemon adds its start and its actor to make a finding.
pub struct Fault {
    /// What it is about. With the same key at the next read, it is the same finding.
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
