//! The names of login uids. A directory service may take any time to answer, so a thread asks it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::effect::Effect;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::pods::PodNames;
use crate::model::network::name::Name;

/// How long a login's first change waits for the name, before it settles with the number.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A name this old is asked for again at its next use.
const FRESH_FOR: Duration = Duration::from_secs(60);
const MAX_LOGINS: usize = 1024;

#[derive(Default)]
pub(super) struct Logins {
    /// With the time of the last question.
    known: HashMap<u32, (Option<Name>, Instant)>,
    to_ask: Vec<u32>,
    /// Those with no answer yet, and until when that is waited for.
    unanswered: HashMap<u32, Instant>,
}

impl Logins {
    pub(super) fn note(&mut self, uid: u32, now: Instant) {
        if self.known.len() >= MAX_LOGINS && !self.known.contains_key(&uid) {
            *self = Self::default();
        }
        match self.known.get_mut(&uid) {
            Some((_, asked)) if now < *asked + FRESH_FOR => return,
            Some((_, asked)) => *asked = now,
            None => drop(self.known.insert(uid, (None, now))),
        }
        if !self.to_ask.contains(&uid) {
            self.to_ask.push(uid);
        }
    }

    pub(super) fn ask(&mut self, now: Instant) -> Vec<Effect> {
        let is_nameless = |uid: &&u32| self.known.get(uid).is_some_and(|(name, _)| name.is_none());
        self.unanswered.retain(|_, until| *until > now);
        // Or a stream of new logins could hold a read back for ever.
        let until = self.unanswered.values().min().copied().unwrap_or(now + MAX_WAIT);
        self.unanswered.extend(self.to_ask.iter().filter(is_nameless).map(|uid| (*uid, until)));
        self.to_ask.drain(..).map(Effect::LookUpLogin).collect()
    }

    pub(super) fn answers_due(&self) -> Option<Instant> {
        self.unanswered.values().max().copied()
    }

    pub(super) fn answer(&mut self, uid: u32, name: Option<Name>) {
        self.unanswered.remove(&uid);
        if let Some((known, _)) = self.known.get_mut(&uid) {
            *known = name;
        }
    }

    /// Only a number is replaced: the uid may have been another user's when the change was made.
    pub(super) fn name(&self, actor: &mut Actor) {
        if let Some(uid) = actor.login_uid
            && let Some((Some(name), _)) = self.known.get(&uid)
            && actor.login.as_ref().is_some_and(|login| login.parse() == Ok(uid))
        {
            actor.login = Some(name.clone());
        }
    }
}

#[derive(Default)]
pub(super) struct ActorNames {
    pub(super) logins: Logins,
    pub(super) pods: PodNames,
}

impl ActorNames {
    pub(super) fn fill_in<'a>(&self, actors: impl Iterator<Item = &'a mut Actor>) {
        for actor in actors {
            self.logins.name(actor);
            self.pods.name(actor);
        }
    }
}
