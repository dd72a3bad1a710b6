//! What the daemon last saw, to tell after a restart what changed meanwhile.

use std::collections::HashSet;
use std::sync::Arc;

use super::coverage::Coverage;
use super::diff::{Change, distinct_changes, join_replacements};
use super::differing_slots::differing_slots;
use super::key::Key;
use super::scope::Scope;
use crate::model::few::Few;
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
    pub(crate) fn changes_to(&self, present: &Network, scope: &Scope) -> Vec<Change> {
        let networks = [&*self.network, present];
        let slots = differing_slots(networks, &Few::ANY);
        let [before, mut now] = [&self.scope, scope].map(|scope| {
            let [old, new] = Coverage::of_both(networks, scope).facts_in(&slots, networks, scope);
            distinct_changes(&old, &new)
        });
        let before: HashSet<Key> = before.into_iter().map(|change| change.key).collect();
        now.retain(|change| before.contains(&change.key) && !change.key.is_history_only());
        join_replacements(now)
    }
}
