//! What the daemon last saw, to tell after a restart whether the network changed meanwhile.

use std::collections::HashSet;
use std::sync::Arc;

use super::coverage::Coverage;
use super::diff::distinct_changes;
use super::key::Key;
use super::scope::Scope;
use crate::model::network::Network;

#[derive(Clone, Debug, PartialEq)]
pub struct LastSeen {
    pub(crate) network: Arc<Network>,
    /// The rules that it was seen under.
    pub(crate) scope: Scope,
}

impl LastSeen {
    /// A difference counts only if both the old and the new rules cover it, so that an edit of the
    /// config is no change.
    pub(crate) fn differs_from(&self, present: &Network, scope: &Scope) -> bool {
        let networks = [&*self.network, present];
        let [before, now] = [&self.scope, scope].map(|scope| {
            let [old, new] = Coverage::of_both(networks, scope).comparable_facts(networks, scope);
            let keys = distinct_changes(&old, &new).into_iter().map(|change| change.key);
            keys.filter(|key| !key.is_history_only()).collect::<HashSet<Key>>()
        });
        !before.is_disjoint(&now)
    }
}
