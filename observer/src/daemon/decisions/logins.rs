//! Gives actors the names of their logins and pods. A directory service may take any time to name a
//! login uid, so another thread asks it and the answers are cached here.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::effect::Effect;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::pods::PodNames;
use crate::model::network::name::Name;

/// How long a login's first change waits for the name, before it is reported with the uid.
const MAX_WAIT: Duration = Duration::from_secs(1);
/// A name older than this is looked up again at its next use.
const FRESH_FOR: Duration = Duration::from_secs(60);
/// The size of the cache, which is emptied when it is full.
const MAX_LOGINS: usize = 1024;

#[derive(Default)]
pub(super) struct Logins {
    /// Each uid's name, if one was found, and when it was last asked for.
    known: HashMap<u32, (Option<Name>, Instant)>,
    to_ask: Vec<u32>,
    /// The uids whose name is being waited for, each with the end of its wait.
    unanswered: HashMap<u32, Instant>,
}

impl Logins {
    /// Notes that a login acted, and queues a look-up unless its name is fresh.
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

    /// Returns the effects that start the queued look-ups.
    pub(super) fn ask(&mut self, now: Instant) -> Vec<Effect> {
        let is_nameless = |uid: &&u32| self.known.get(uid).is_some_and(|(name, _)| name.is_none());
        self.unanswered.retain(|_, until| *until > now);
        // New uids share the deadline of a wait that is running. Otherwise a stream of new logins
        // could delay a read for ever.
        let until = self.unanswered.values().min().copied().unwrap_or(now + MAX_WAIT);
        self.unanswered.extend(self.to_ask.iter().filter(is_nameless).map(|uid| (*uid, until)));
        self.to_ask.drain(..).map(Effect::LookUpLogin).collect()
    }

    /// The time until which a read should wait for names.
    pub(super) fn answers_due(&self) -> Option<Instant> {
        self.unanswered.values().max().copied()
    }

    pub(super) fn answer(&mut self, uid: u32, name: Option<Name>) {
        self.unanswered.remove(&uid);
        if let Some((known, _)) = self.known.get_mut(&uid) {
            *known = name;
        }
    }

    /// Replaces the actor's numeric login with its name. An existing name is kept, since the uid
    /// may have been another user's when the change was made.
    pub(super) fn name(&self, actor: &mut Actor) {
        if let Some(uid) = actor.login_uid
            && let Some((Some(name), _)) = self.known.get(&uid)
            && actor.login.as_ref().is_some_and(|login| login.parse() == Ok(uid))
        {
            actor.login = Some(name.clone());
        }
    }
}

/// The names that are learnt after an event, and added to its actor later.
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
