//! A read, with everything that can be derived from it alone. The reader's thread derives that
//! during the quiet time, so the work does not delay the report of a change.

use std::sync::Arc;

use anyhow::Result;

use crate::checks::interface::CheckResult;
use crate::kernel::dump::{FullDumps, ReadOutcome, Reading};
use crate::model::facts::basis::Basis;
use crate::model::facts::scope::Scope;
use crate::model::facts::summary::Summary;
use crate::model::harm::survey::Survey;
use crate::model::network::Network;
use crate::model::paths::survey::Surveyed;
use crate::model::requirements::resolved::Resolved;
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
    pub(super) surveyed: Arc<Surveyed>,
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
        (ReadOutcome { reading, full_dumps, large_dumps }, surveyed): (ReadOutcome, Surveyed),
        last: &Summary,
        examine: impl FnOnce(&mut Network, &Surveyed) -> Result<(Vec<CheckResult>, Survey)>,
    ) -> Self {
        let (retries, undecodable) =
            reading.as_ref().map_or((0, 0), |reading| (reading.retries, reading.undecodable));
        let result = reading.and_then(Reading::into_complete).and_then(|mut network| {
            let derived =
                Derived::new(Basis { network: network.clone(), ..surveyed.basis.clone() }, last);
            let (health, survey) = examine(&mut network, &surveyed)?;
            Ok(WholeRead { health, survey, derived, network, surveyed: surveyed.into() })
        });
        let counts = ReadCounts { large_dumps, retries, undecodable, failed: result.is_err() };
        Self { result, full_dumps, counts }
    }
}

/// The parts of a view that depend only on the network and the scope.
#[derive(Clone)]
pub(super) struct Derived {
    summary: Arc<Summary>,
    resolved: Arc<Resolved>,
}

impl Derived {
    fn new(basis: Basis, last: &Summary) -> Self {
        let resolved = Arc::new(basis.scope.resolve(&basis.network, &basis.coverage));
        Self { summary: Arc::new(last.follow(basis)), resolved }
    }

    /// Derives it all for the view's network under another scope.
    pub(super) fn under(scope: &Scope, view: &View) -> Self {
        Self::new(Basis::new(&view.network, scope), &view.summary)
    }

    pub(super) fn put_in(self, view: &mut View) {
        (view.coverage, view.snapshot) =
            (self.summary.basis.coverage.clone(), self.summary.snapshot.clone());
        (view.summary, view.resolved) = (self.summary, self.resolved);
    }
}
