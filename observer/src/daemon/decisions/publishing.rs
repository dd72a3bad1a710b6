//! Publishes the view, and stores the part of it that must outlast a restart.

use std::sync::Arc;

use log::Level;

use super::effect::Effect;
use super::state::State;
use crate::model::facts::last_seen::LastSeen;
use crate::model::limits::{Limit, LimitExceeded};
use crate::model::network::section::ROUTES;
use crate::model::pair::Pair;
use crate::serve::metrics;
use crate::store::findings::SavedFindings;
use crate::view::View;

impl State {
    pub(super) fn publish(&mut self) {
        let limits = [
            (Limit::Findings, self.view.checks.past_limit()),
            (Limit::Series, metrics::is_capped(&self.view)),
            (Limit::History, self.history_overflows),
            (Limit::StaticRoutes, self.view.network.section_error(ROUTES).is_some()),
            (Limit::Paths, self.view.network.paths.is_past_limit),
        ];
        for (limit, exceeded) in limits {
            if !exceeded {
                self.view.limits_exceeded.remove(&limit);
            } else if self.view.limits_exceeded.insert(limit) {
                self.effects.push(Effect::Log(Level::Warn, LimitExceeded(limit).to_string()));
            }
        }
        self.names.fill_in(self.view.checks.actors_mut(|actor| self.names.can_name(actor)));
        let checks = Pair::new(&*self.published, &self.view).map(|view| view.checks.clone());
        self.published = Arc::new(self.view.clone());
        self.effects.extend([Effect::LogFindings(checks), Effect::Publish(self.published.clone())]);
        if self.view.has_network() {
            self.save();
        }
    }

    fn save(&mut self) {
        let View { snapshot, network, config, .. } = &self.view;
        let saved = SavedFindings {
            machine: self.saved.machine.clone(),
            fingerprint: snapshot.fingerprint.clone(),
            learnt: config.scope.learnt.clone(),
            last_change: self.view.last_change,
            ..self.baseline.to_saved(&self.view, &self.tracker.detached_ports)
        };
        let saved_for = Some((snapshot.digest.clone(), config.clone()));
        let changed = saved != self.saved || saved_for != self.saved_for;
        let last_seen = Some(LastSeen { network: network.clone(), scope: config.scope.clone() });
        let last_watchlist = self.baseline.paths.harms.list.watches.clone().into_iter().collect();
        let with_network = Box::new(SavedFindings { last_seen, last_watchlist, ..saved.clone() });
        self.effects.push(Effect::SaveFindings { saved: with_network, changed });
        (self.saved, self.saved_for) = (saved, saved_for);
    }
}
