//! Which pod a process runs in. Its cgroup gives the uid, and the API server the name.

use std::collections::HashMap;

use super::actor::Actor;
use crate::model::network::name::Name;

/// `namespace/name` by uid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodNames(pub HashMap<Name, Name>);

impl PodNames {
    pub fn name(&self, actor: &mut Actor) {
        if let Some(name) = actor.pod_uid.as_ref().and_then(|uid| self.0.get(uid)) {
            actor.pod = Some(name.clone());
        }
    }
}
