//! Who last touched a fact, and when.

use std::collections::HashMap;

use super::actor::Cause;
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;

pub type Causes = HashMap<Key, Cause>;

/// A replaced route is a removal and an addition, and the later of the two completed the change.
pub fn cause_of<'a>(change: &Change, causes: &'a Causes) -> Option<&'a Cause> {
    let own = causes.get(&change.key)?;
    match &change.values.replaced {
        Some(old) => {
            causes.get(old).map(|removal| if removal.time > own.time { removal } else { own })
        }
        None => Some(own),
    }
}
