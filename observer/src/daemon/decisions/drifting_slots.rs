//! Where the routes differ from the baseline's, followed from read to read.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use crate::model::checks::baseline::Baseline;
use crate::model::facts::differing_slots::differing_slots;
use crate::model::few::Few;
use crate::model::network::Network;
use crate::model::network::route::Slot;

#[derive(Default)]
pub(super) struct DriftingSlots {
    baseline: Weak<Baseline>,
    /// Those that differed from it when last compared, and those that have changed since.
    candidates: Few<Slot>,
}

impl DriftingSlots {
    /// For every read that settles.
    pub(super) fn note_changes(&mut self, slots: &BTreeSet<Slot>) {
        self.candidates.add(slots.iter().copied());
    }

    pub(super) fn find(&mut self, baseline: &Arc<Baseline>, present: &Network) -> BTreeSet<Slot> {
        let candidates = std::mem::take(&mut self.candidates);
        let is_known = self.baseline.as_ptr() == Arc::as_ptr(baseline);
        let among = if is_known { candidates } else { Few::ANY };
        let slots = differing_slots([&baseline.network, present], &among);
        self.baseline = Arc::downgrade(baseline);
        self.note_changes(&slots);
        slots
    }
}
