//! A read, with everything that can be derived from it alone. The reader's thread derives that
//! during the quiet time, so the work does not delay the report of a change.

use std::sync::Arc;

use anyhow::Result;

use crate::checks::interface::CheckResult;
use crate::kernel::dump::{FullDumps, ReadOutcome, Reading};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::harm::survey::Survey;
use crate::model::network::Network;
use crate::model::network::route::Slot;
use crate::model::requirements::resolved::Resolved;
use crate::model::subset::Subset;
use crate::view::View;

/// The reader thread's answer to a `ReadRequest`.
pub struct FinishedRead {
    pub(super) result: Result<WholeRead>,
    pub(super) full_dumps: FullDumps,
    pub(super) counts: ReadCounts,
}

/// A read that succeeded and is complete.
pub(super) struct WholeRead {
    pub(super) network: Network,
    /// The slots whose routes came from the kernel. Other routes were copied from the last read.
    pub(super) read_slots: Subset<Slot>,
    /// What follows from `network` under the scope that it was read with.
    pub(super) derived: Derived,
    pub(super) health: Vec<CheckResult>,
    pub(super) survey: Survey,
}

/// What one read adds to the metrics.
#[derive(Clone, Copy)]
pub struct ReadCounts {
    pub large_dumps: u64,
    pub retries: u64,
    pub undecodable: u64,
    pub failed: bool,
}

impl FinishedRead {
    /// Derives the rest from the kernel's answer. `examine` is called only for a complete read.
    pub fn new(
        ReadOutcome { reading, full_dumps, large_dumps, read_slots }: ReadOutcome,
        scope: &Scope,
        examine: impl FnOnce(&mut Network, &Coverage) -> Result<(Vec<CheckResult>, Survey)>,
    ) -> Self {
        let (retries, undecodable) =
            reading.as_ref().map_or((0, 0), |reading| (reading.retries, reading.undecodable));
        let result = reading.and_then(Reading::into_complete).and_then(|mut network| {
            let derived = Derived::new(&network, scope);
            let (health, survey) = examine(&mut network, &derived.coverage)?;
            Ok(WholeRead { health, survey, derived, network, read_slots })
        });
        let counts = ReadCounts { large_dumps, retries, undecodable, failed: result.is_err() };
        Self { result, full_dumps, counts }
    }
}

/// The parts of a view that depend only on the network and the scope.
#[derive(Clone)]
pub(super) struct Derived {
    coverage: Arc<Coverage>,
    snapshot: Arc<Snapshot>,
    resolved: Arc<Resolved>,
}

impl Derived {
    pub(super) fn new(network: &Network, scope: &Scope) -> Self {
        let coverage = Coverage::new(network, scope);
        Self {
            snapshot: Arc::new(Snapshot::new(network, &coverage, scope)),
            resolved: Arc::new(scope.resolve(network, &coverage)),
            coverage: Arc::new(coverage),
        }
    }

    pub(super) fn put_in(self, view: &mut View) {
        (view.coverage, view.snapshot, view.resolved) =
            (self.coverage, self.snapshot, self.resolved);
    }
}
