//! A read, with all that follows from it alone. The reader's thread works that out while the quiet
//! time is still running, so that it adds nothing to the delay.

use std::sync::Arc;

use anyhow::Result;

use crate::kernel::dump::{Answer, Reading, Walks};
use crate::model::checks::declared::Resolved;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::Snapshot;
use crate::model::few::Few;
use crate::model::network::Network;
use crate::model::network::route::Slot;
use crate::view::View;

pub(crate) struct FinishedRead {
    pub(super) result: Result<WholeRead>,
    pub(super) walks: Walks,
    pub(super) counts: ReadCounts,
}

pub(super) struct WholeRead {
    pub(super) network: Network,
    pub(super) read_slots: Few<Slot>,
    /// Under the scope that it was read with.
    pub(super) description: Description,
}

#[derive(Clone, Copy)]
pub(crate) struct ReadCounts {
    pub(crate) walks: u64,
    pub(crate) retries: u64,
    pub(crate) undecodable: u64,
    pub(crate) failed: bool,
}

impl FinishedRead {
    pub(crate) fn of(Answer { reading, walks, walked, read_slots }: Answer, scope: &Scope) -> Self {
        let (retries, undecodable) =
            reading.as_ref().map_or((0, 0), |reading| (reading.retries, reading.undecodable));
        let result = reading.and_then(Reading::into_whole).map(|network| WholeRead {
            description: Description::of(&network, scope),
            network,
            read_slots,
        });
        let counts = ReadCounts { walks: walked, retries, undecodable, failed: result.is_err() };
        Self { result, walks, counts }
    }
}

#[derive(Clone)]
pub(super) struct Description {
    coverage: Arc<Coverage>,
    snapshot: Arc<Snapshot>,
    resolved: Arc<Resolved>,
}

impl Description {
    pub(super) fn of(network: &Network, scope: &Scope) -> Self {
        let coverage = Coverage::of(network, scope);
        Self {
            snapshot: Arc::new(Snapshot::of(network, &coverage, scope)),
            resolved: Arc::new(scope.declared.resolve(network, &coverage)),
            coverage: Arc::new(coverage),
        }
    }

    pub(super) fn put_in(self, view: &mut View) {
        (view.coverage, view.snapshot, view.resolved) =
            (self.coverage, self.snapshot, self.resolved);
    }
}
