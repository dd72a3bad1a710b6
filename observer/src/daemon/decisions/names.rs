//! Gives actors the names of their logins and pods. The kernel knows only their uids, and a name can
//! take any time to find, so another thread looks for it and the answers are cached here.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::effect::Effect;
use crate::model::attribution::actor::{Actor, ActorId};
use crate::model::network::name::Name;

/// How long the first change of a login or a pod waits for the name, before it is reported with
/// the uid.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A name older than this is looked up again at its next use.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// The size of the cache, which is emptied when it is full.
const MAX_NAMES: usize = 1024;

#[derive(Default)]
pub(super) struct ActorNames {
    /// Each id's name, if one was found, and when it was last asked for.
    known: HashMap<ActorId, (Option<Name>, Instant)>,
    to_ask: Vec<ActorId>,
    /// The ids whose name is being waited for, each with the end of its wait.
    unanswered: HashMap<ActorId, Instant>,
}

impl ActorNames {
    /// Notes that a login or a pod acted, and queues a look-up unless its name is fresh.
    pub(super) fn note(&mut self, id: ActorId, now: Instant) {
        if self.known.len() >= MAX_NAMES && !self.known.contains_key(&id) {
            *self = Self::default();
        }
        match self.known.get_mut(&id) {
            Some((_, asked)) if now < *asked + FRESH_FOR => return,
            Some((_, asked)) => *asked = now,
            None => drop(self.known.insert(id.clone(), (None, now))),
        }
        if !self.to_ask.contains(&id) {
            self.to_ask.push(id);
        }
    }

    /// Returns the effects that start the queued look-ups.
    pub(super) fn ask(&mut self, now: Instant) -> Vec<Effect> {
        let is_nameless =
            |id: &&ActorId| self.known.get(id).is_some_and(|(name, _)| name.is_none());
        self.unanswered.retain(|_, until| *until > now);
        // New ids share the deadline of a wait that is running. Otherwise a stream of new logins
        // could delay a read for ever.
        let until = self.unanswered.values().min().copied().unwrap_or(now + MAX_WAIT);
        let waited_for = self.to_ask.iter().filter(is_nameless);
        self.unanswered.extend(waited_for.map(|id| (id.clone(), until)));
        self.to_ask.drain(..).map(Effect::LookUpName).collect()
    }

    /// The time until which a read should wait for names.
    pub(super) fn answers_due(&self) -> Option<Instant> {
        self.unanswered.values().max().copied()
    }

    pub(super) fn answer(&mut self, id: ActorId, name: Option<Name>) {
        self.unanswered.remove(&id);
        if let Some((known, _)) = self.known.get_mut(&id) {
            *known = name;
        }
    }

    /// Gives the actors the names that they lack, and returns whether there was any. An existing
    /// name is kept, since a login's uid may have been another user's when the change was made.
    pub(super) fn fill_in<'a>(&self, actors: impl Iterator<Item = &'a mut Actor>) -> bool {
        let mut named: HashMap<Actor, Actor> = HashMap::new();
        for actor in actors.filter(|actor| self.can_name(actor)) {
            *actor = named
                .entry(actor.clone())
                .or_insert_with(|| self.with_names(actor.clone()))
                .clone();
        }
        !named.is_empty()
    }

    pub(super) fn can_name(&self, actor: &Actor) -> bool {
        actor.unnamed_ids().any(|id| matches!(self.known.get(&id), Some((Some(_), _))))
    }

    fn with_names(&self, mut actor: Actor) -> Actor {
        for id in actor.unnamed_ids() {
            match (self.known.get(&id), id) {
                (Some((Some(name), _)), ActorId::Login(_)) => actor.login = Some(name.clone()),
                (Some((Some(name), _)), ActorId::Pod(_)) => actor.pod = Some(name.clone()),
                _ => {}
            }
        }
        actor
    }
}
