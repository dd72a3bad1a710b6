//! Who last touched a fact, and when.

use super::actor::Cause;
use crate::model::facts::diff::Change;
use crate::model::facts::key::Key;
use crate::model::shared::SharedMap;

pub type Causes = SharedMap<Key, Cause>;

/// Returns who made a change. A replaced route is a removal and an addition, and the later of the
/// two completed the change.
pub fn cause_of<'a>(change: &Change, causes: &'a Causes) -> Option<&'a Cause> {
    let cause = causes.get(&change.key)?;
    match &change.values.replaced {
        Some(old) => {
            causes.get(old).map(|removal| if removal.time > cause.time { removal } else { cause })
        }
        None => Some(cause),
    }
}
