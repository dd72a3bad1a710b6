//! The evidence of who moved a path between two reads.

use super::routing_steps::RoutingSteps;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::network::Network;
use crate::model::pair::Pair;
use crate::model::paths::moves::Move;

pub struct PathEvidence<'a> {
    pub steps: RoutingSteps,
    /// The later read, with the changes that came too late for its dumps applied to it.
    pub expected: &'a Network,
    /// The causes of the changes that came too late for the dumps.
    pub late_causes: Causes,
}

impl PathEvidence<'_> {
    /// Returns who moved a path. Paths are looked up after the dumps, so they can show a change
    /// that the rest of the read lacks. The late changes are therefore tried too.
    pub fn cause_of<'a>(
        &'a self,
        moved: &Move,
        Pair { old, new }: Pair<&Network>,
        causes: &'a Causes,
    ) -> Option<&'a Cause> {
        let late_cause =
            || self.steps.cause_of(moved, Pair::new(old, self.expected), &self.late_causes);
        self.steps.cause_of(moved, Pair::new(old, new), causes).or_else(late_cause)
    }
}
