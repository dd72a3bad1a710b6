//! The network as the daemon last saw it, which shows after a restart what changed in between.

use std::collections::HashSet;
use std::sync::Arc;

use super::coverage::Coverage;
use super::delta::Delta;
use super::diff::{Change, diff, distinct_changes, join_replacements};
use super::key::Key;
use super::scope::Scope;
use crate::model::network::Network;
use crate::model::network::section::with_readings;
use crate::model::pair::Pair;

#[derive(Clone, Debug, PartialEq)]
pub struct LastSeen {
    pub network: Arc<Network>,
    /// The scope that was in force when the network was read.
    pub scope: Scope,
}

impl LastSeen {
    /// Returns the changes from the last seen network to `present`. A difference counts only if
    /// both the old and the new scope cover it, so that an edit of the config is no change.
    pub fn changes_to(&self, present: &Network, scope: &Scope) -> Vec<Change> {
        let completed = with_readings(&self.network.sections, &present.sections)
            .map(|sections| Network { sections, ..Network::clone(&self.network) });
        let networks = Pair::new(completed.as_ref().unwrap_or(&self.network), present);
        let delta = Delta::between(networks);
        let [under_old_scope, mut changes] = [&self.scope, scope].map(|scope| {
            let Pair { old, new } =
                Coverage::for_both(networks, scope).facts_in(&delta, networks, scope);
            distinct_changes(diff(&old, &new), Pair::new(&old, &new), |_| false)
        });
        let under_old_scope: HashSet<Key> =
            under_old_scope.into_iter().map(|change| change.key).collect();
        changes.retain(|change| {
            under_old_scope.contains(&change.key) && !change.key.is_history_only()
        });
        join_replacements(changes)
    }
}
