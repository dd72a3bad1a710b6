//! All that can say who moved a path between two reads.

use super::cause::{Cause, Causes};
use super::expected::Expected;
use super::routing_steps::RoutingSteps;
use crate::model::network::Network;
use crate::model::paths::moves::Move;

pub(crate) struct PathEvidence<'a> {
    pub(crate) steps: RoutingSteps,
    /// The later read, with the changes that came too late for its dumps.
    pub(super) expected: &'a Expected,
    /// Of those changes.
    pub(super) late_causes: Causes,
}

impl PathEvidence<'_> {
    /// Paths are looked up after the dumps, so they can show a change that the rest of a read lacks.
    pub(crate) fn cause_of<'a>(
        &'a self,
        moved: &Move,
        [old, new]: [&Network; 2],
        causes: &'a Causes,
    ) -> Option<&'a Cause> {
        let of_late =
            || self.steps.cause_of(moved, [old, self.expected.whole()], &self.late_causes);
        self.steps.cause_of(moved, [old, new], causes).or_else(of_late)
    }
}
