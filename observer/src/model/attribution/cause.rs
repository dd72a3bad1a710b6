//! Who last touched a fact, and when.

use std::collections::HashMap;

use jiff::Timestamp;

use super::actor::Actor;
use crate::model::facts::key::Key;

#[derive(Clone, Debug, PartialEq)]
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
