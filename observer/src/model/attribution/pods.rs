//! Names the pod that a process runs in. Its cgroup gives the uid, and the API server the name.

use std::collections::HashMap;

use super::actor::Actor;
use crate::model::network::name::Name;

/// The `namespace/name` of each pod, by its uid.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodNames(pub HashMap<Name, Name>);

impl PodNames {
    /// Fills in the actor's pod, if its uid is known.
    pub fn name(&self, actor: &mut Actor) {
        if let Some(name) = actor.pod_uid.as_ref().and_then(|uid| self.0.get(uid)) {
            actor.pod = Some(name.clone());
        }
    }
}
