//! One line of the history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::attribution::actor::Actor;
use super::attribution::cause::Cause;
use super::facts::diff::{Action, Change};
use super::facts::key::Object;
use super::network::name::Name;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub time: Timestamp,
    pub object: Object,
    pub action: Action,
    pub device: Option<Name>,
    pub value: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub old: Option<String>,
    /// Undone or overtaken before the network settled.
    pub transient: bool,
    pub actor: Actor,
}

impl Entry {
    pub fn of_change(change: Change, cause: Cause, transient: bool) -> Self {
        Self {
            time: cause.time,
            object: change.key.object(),
            action: change.action,
            device: change.key.device().cloned(),
            value: change.value,
            old: change.old,
            transient,
            actor: cause.actor,
        }
    }

    /// An entry that is not a change to the network: a gap, an accepted baseline or a repair.
    pub fn note(object: Object, value: String, cause: Cause) -> Self {
        Self {
            time: cause.time,
            object,
            action: Action::Changed,
            device: None,
            value,
            old: None,
            transient: false,
            actor: cause.actor,
        }
    }

    /// Its own device, and every other that a multipath or replaced route names.
    pub fn devices(&self) -> impl Iterator<Item = &str> {
        let routes = [Some(&self.value), self.old.as_ref()]
            .into_iter()
            .flatten()
            .filter(|_| self.object == Object::Route);
        let in_routes = routes
            .flat_map(|text| text.split(" dev ").skip(1).filter_map(|rest| rest.split(' ').next()));
        self.device.as_deref().into_iter().chain(in_routes)
    }
}
