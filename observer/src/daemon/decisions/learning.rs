//! Keeps what has been learnt about the node's programs up to date, and in force.

use std::net::IpAddr;
use std::sync::Arc;

use super::accepts::reply;
use super::effect::Effect;
use super::finished_read::Derived;
use super::input::Now;
use super::state::State;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::explanation::SettledChanges;
use crate::model::facts::diff::Action;
use crate::model::facts::key::Object;
use crate::model::harm::survey::Survey;
use crate::model::history::Entry;
use crate::model::managed::learning::Act;
use crate::model::network::Network;
use crate::model::owners::learnt::Learnt;
use crate::model::pair::Pair;
use crate::serve::control::AcceptRequest;
use crate::serve::protocol::Reply;
use crate::view::View;

impl State {
    /// Learns from the events that the next read will explain. That has to come first, since the read
    /// would judge a failover's paths and services as an outage.
    pub(super) fn learn_from_events(&mut self) {
        let mut learnt = self.learnt();
        self.tracker.acts().for_each(|act| learnt.follow(act, self.tracker.settled()));
        self.put_in_force(learnt);
    }

    /// Learns from a read and its changes. `before` is the network before those, if it is known.
    /// Returns whether what was derived from the read is out of date.
    pub(super) fn learn_from_read(
        &mut self,
        SettledChanges { entries, causes, .. }: &SettledChanges,
        survey: &Survey,
        before: Option<&Network>,
        is_first: bool,
        now: Now,
    ) -> bool {
        let (mut learnt, network) = (self.learnt(), &*self.view.network);
        let acts = entries.iter().filter_map(|Entry { key, action, actor, time, .. }| {
            Some(Act {
                key: key.as_ref()?,
                is_present: *action != Action::Removed,
                actor,
                time: *time,
            })
        });
        acts.clone().for_each(|act| learnt.follow(act, network));
        learnt.follow_read(network, is_first);
        learnt.judge_withdrawals(&survey.given_up, now.time);
        survey.api_server.iter().for_each(|in_use| learnt.follow_api_server(in_use));
        if let Some(old) = before {
            learnt.follow_unseen(acts.clone(), Pair::new(old, network));
            learnt.follow_lost_links(acts, Pair::new(old, network), is_first);
        }
        let is_outdated = self.put_in_force(learnt);
        // This step needs the floating addresses that were just learnt.
        if let Some(old) = before {
            let (mut learnt, View { network, config, .. }) = (self.learnt(), &self.view);
            learnt.follow_routing(Pair::new(old, network), causes, &config.scope);
            self.put_in_force(learnt);
        }
        is_outdated
    }

    /// Forgets a floating address, and answers the request.
    pub(super) fn retire(&mut self, address: IpAddr, request: AcceptRequest, now: Now) {
        let mut learnt = self.learnt();
        let refusal = match self.view.config.scope.declared.is_floating(address) {
            true => Some("is declared in the config; take its [[floating]] out first"),
            false => (!learnt.retire(address)).then_some("is not known to float on this node"),
        };
        if let Some(why) = refusal {
            let error = Reply::Error(format!("{address} {why}"));
            return self.effects.push(Effect::Reply(request.reply, error));
        }
        self.put_in_force(learnt);
        Derived::under(&self.view.config.scope, &self.view).put_in(&mut self.view);
        let cause = Cause { time: now.time, actor: request.actor.clone() };
        let note =
            Entry::note(Object::Baseline, format!("retired floating address {address}"), cause);
        self.effects
            .push(Effect::Record(Entry { reason: request.options.reason.clone(), ..note }.into()));
        self.publish();
        self.effects.push(reply(request, None, &self.view, false));
    }

    fn learnt(&self) -> Learnt {
        Learnt::clone(&self.view.config.scope.learnt)
    }

    /// Returns whether the coverage or the floating addresses may differ now. Finding those again is
    /// costly on a large node, and the rest of the knowledge serves only the baseline's check.
    fn put_in_force(&mut self, learnt: Learnt) -> bool {
        let known = &self.view.config.scope.learnt;
        let moves_scope =
            learnt.floating != known.floating || learnt.node_subnets != known.node_subnets;
        if learnt != **known {
            self.view.config = self.view.config.with_learnt(learnt.into());
        }
        if moves_scope {
            self.tracker.rescope(Arc::new(self.view.config.scope.clone()));
            self.tracker.follow_links_of(&self.baseline.accepted.basis.coverage);
        }
        moves_scope
    }
}
