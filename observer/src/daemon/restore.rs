//! What the last run on this machine left in the state folder.

use std::path::Path;

use crate::kernel::machine::may_be_same_machine;
use crate::model::checks::lifecycle::StoredBaseline;
use crate::store::findings::SavedFindings;
use crate::store::{self, Loaded};

pub(super) fn baseline(folder: &Path, machine: Option<&String>) -> StoredBaseline {
    match store::baseline::load(folder) {
        Loaded::Absent => StoredBaseline::Absent,
        Loaded::Found((_, stored)) if !may_be_same_machine(stored.as_ref(), machine) => {
            log::warn!("the stored baseline is from another machine, so a new one is learnt");
            StoredBaseline::OfAnotherMachine
        }
        Loaded::Found((baseline, _)) => StoredBaseline::Usable(Box::new(baseline)),
        Loaded::Unreadable(why) => {
            log::error!("{why}");
            StoredBaseline::Unreadable(why)
        }
    }
}

/// Also returns whether the file is there and could not be read.
pub(super) fn findings(folder: &Path, machine: Option<&String>) -> (SavedFindings, bool) {
    let (saved, unreadable) = match store::findings::load(folder) {
        Loaded::Found(saved) if may_be_same_machine(saved.machine.as_ref(), machine) => {
            (saved, false)
        }
        Loaded::Found(_) | Loaded::Absent => (SavedFindings::default(), false),
        Loaded::Unreadable(why) => {
            log::warn!("open findings lose their start and actor: {why}");
            (SavedFindings::default(), true)
        }
    };
    (SavedFindings { machine: machine.cloned(), ..saved }, unreadable)
}
