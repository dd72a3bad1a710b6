//! The names that the kernel cannot give an actor.

use super::logins::Logins;
use crate::model::attribution::actor::Actor;
use crate::model::attribution::pods::PodNames;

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
