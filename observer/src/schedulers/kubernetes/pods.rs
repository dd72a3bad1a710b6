//! Keeps the names of this node's pods, so that the actor of a change can be named by its pod.

use std::collections::{HashSet, VecDeque};

use super::objects::Pod;
use crate::model::attribution::pods::PodNames;
use crate::model::network::name::Name;

const MAX_PODS: usize = 4096;
/// How many deleted pods keep their names. A job's pod can be deleted before the change that it
/// made has settled.
const MAX_GONE: usize = 256;

#[derive(Default)]
pub(super) struct Pods {
    pub(super) names: PodNames,
    /// The uids of the deleted pods that are still in `names`, oldest first.
    gone: VecDeque<Name>,
}

impl Pods {
    /// Takes a full list of the node's pods. Returns whether any name was added.
    pub(super) fn replace(&mut self, pods: &[Pod]) -> bool {
        let present: HashSet<Name> = pods.iter().map(uid_of).collect();
        let missing: Vec<Name> =
            self.names.0.keys().filter(|uid| !present.contains(uid)).cloned().collect();
        missing.into_iter().for_each(|uid| self.note_gone(uid));
        pods.iter().filter(|pod| self.add(pod)).count() > 0
    }

    /// Returns whether the pod's name was added.
    pub(super) fn add(&mut self, pod: &Pod) -> bool {
        let uid = uid_of(pod);
        // A static pod's mirror comes back under the same uid.
        self.gone.retain(|gone| *gone != uid);
        let name = format!("{}/{}", pod.metadata.namespace, pod.metadata.name);
        let is_new = self.names.0.len() < MAX_PODS && !self.names.0.contains_key(&uid);
        if is_new {
            self.names.0.insert(uid, name.as_str().into());
        }
        is_new
    }

    pub(super) fn remove(&mut self, pod: &Pod) {
        self.note_gone(uid_of(pod));
    }

    fn note_gone(&mut self, uid: Name) {
        if !self.gone.contains(&uid) {
            self.gone.push_back(uid);
        }
        if self.gone.len() > MAX_GONE
            && let Some(oldest) = self.gone.pop_front()
        {
            self.names.0.remove(&oldest);
        }
    }
}

fn uid_of(Pod { metadata }: &Pod) -> Name {
    metadata.annotations.static_uid.as_ref().unwrap_or(&metadata.uid).as_str().into()
}
