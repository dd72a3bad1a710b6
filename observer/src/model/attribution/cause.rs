//! Who last touched a fact, and when.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::actor::Actor;
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub time: Timestamp,
    pub actor: Actor,
}

impl Cause {
    pub fn unknown(time: Timestamp) -> Self {
        Self { time, actor: Actor::unknown() }
    }
}

pub type Causes = HashMap<Key, Cause>;

/// A replaced route is a removal and an addition, and the later of the two completed the change.
pub(crate) fn cause_of<'a>(change: &Change, causes: &'a Causes) -> Option<&'a Cause> {
    let own = causes.get(&change.key)?;
    match &change.values.replaced {
        Some(old) => {
            causes.get(old).map(|removal| if removal.time > own.time { removal } else { own })
        }
        None => Some(own),
    }
}
