//! A read, with all that follows from it alone. The reader's thread works that out while the quiet
//! time is still running, so that it adds nothing to the delay.

use std::sync::Arc;

use anyhow::Result;

use crate::checks::interface::CheckResult;
use crate::kernel::dump::{Answer, FullDumps, Reading};
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::network::Network;
use crate::model::network::route::Slot;
use crate::model::requirements::resolved::Resolved;
use crate::model::subset::Subset;
use crate::view::View;

pub struct FinishedRead {
    pub(super) result: Result<WholeRead>,
    pub(super) full_dumps: FullDumps,
    pub(super) counts: ReadCounts,
}

pub(super) struct WholeRead {
    pub(super) network: Network,
    pub(super) read_slots: Subset<Slot>,
    /// Under the scope that it was read with.
    pub(super) derived: Derived,
    pub(super) health: Vec<CheckResult>,
}

#[derive(Clone, Copy)]
pub struct ReadCounts {
    pub large_dumps: u64,
    pub retries: u64,
    pub undecodable: u64,
    pub failed: bool,
}

impl FinishedRead {
    /// `run_checks` is called only if the read is whole.
    pub fn new(
        Answer { reading, full_dumps, large_dumps, read_slots }: Answer,
        scope: &Scope,
        run_checks: impl FnOnce(&Network, &Coverage) -> Vec<CheckResult>,
    ) -> Self {
        let (retries, undecodable) =
            reading.as_ref().map_or((0, 0), |reading| (reading.retries, reading.undecodable));
        let result = reading.and_then(Reading::into_whole).map(|network| {
            let derived = Derived::new(&network, scope);
            WholeRead {
                health: run_checks(&network, &derived.coverage),
                derived,
                network,
                read_slots,
            }
        });
        let counts = ReadCounts { large_dumps, retries, undecodable, failed: result.is_err() };
        Self { result, full_dumps, counts }
    }
}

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
            resolved: Arc::new(scope.declared.resolve(network, &coverage)),
            coverage: Arc::new(coverage),
        }
    }

    pub(super) fn put_in(self, view: &mut View) {
        (view.coverage, view.snapshot, view.resolved) =
            (self.coverage, self.snapshot, self.resolved);
    }
}
