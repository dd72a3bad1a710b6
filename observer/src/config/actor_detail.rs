//! `expose.actors`: how much of an actor the metrics and the status page show.

use crate::model::attribution::actor::Actor;
use crate::model::words::words;

words! {
    #[derive(Default)]
    ActorDetail { #[default] Name = "name", Full = "full" }
}

impl ActorDetail {
    pub(crate) fn of(self, actor: &Actor) -> Actor {
        match self {
            Self::Name => actor.reduced(),
            Self::Full => Actor { pid: None, parent_pid: None, uid: None, ..actor.clone() },
        }
    }
}
