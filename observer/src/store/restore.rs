//! Loads what the last run on this machine left in the state folder, and notes what is wrong with
//! it.

use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use super::file::Loaded;
use super::findings::SavedFindings;
use super::history::History;
use super::{baseline, findings};
use crate::kernel::machine::may_be_same_machine;
use crate::model::baseline::lifecycle::StoredBaseline;
use crate::model::facts::key::Object;
use crate::model::network::name::Name;

pub struct Restored {
    pub baseline: StoredBaseline,
    pub findings: SavedFindings,
    pub(super) findings_unreadable: bool,
    /// What was wrong with the files, to be written to the log and the history.
    pub(super) notes: Vec<(Object, String)>,
}

pub(super) fn restore(
    folder: &Path,
    (machine, boot): (Option<&String>, &Name),
    history: &History,
) -> Restored {
    let mut notes: Vec<(Object, String)> = Vec::new();
    if history.lost_its_end() {
        let text = "entries were lost, since they could not be written before netdrift stopped";
        notes.push((Object::Gap, text.into()));
    }
    let (baseline, findings) = (baseline::load(folder), findings::load(folder));
    let has_run =
        !matches!((&baseline, &findings), (Loaded::Absent, Loaded::Absent)) || history.exists();
    let findings_unreadable = matches!(findings, Loaded::Unreadable(_));
    let mut forget = |why: &str| {
        let text = format!(
            "netdrift was not running, and open findings lose their start and actor: {why}"
        );
        notes.extend(has_run.then_some((Object::Gap, text)));
        SavedFindings::default()
    };
    let (findings, is_clone) = match findings {
        Loaded::Found(saved) if may_be_same_machine(saved.machine.as_ref(), machine) => {
            (saved, false)
        }
        Loaded::Found(_) => (forget("they are another machine's"), true),
        Loaded::Absent => (forget("findings.json is missing"), false),
        Loaded::Unreadable(why) => (forget(&why), false),
    };

    let baseline = match baseline {
        Loaded::Absent if is_clone || !has_run => StoredBaseline::Absent,
        // Learning a new baseline would accept all open drift.
        Loaded::Absent => StoredBaseline::Unreadable(format!(
            "{} is missing, though netdrift has run here before",
            baseline::path(folder).display()
        )),
        Loaded::Unreadable(why) => StoredBaseline::Unreadable(why),
        Loaded::Found((_, stored)) if !may_be_same_machine(stored.as_ref(), machine) => {
            let text = "the stored baseline is from another machine, so a new one is learnt";
            notes.push((Object::Baseline, text.into()));
            StoredBaseline::Absent
        }
        Loaded::Found((baseline, _)) => {
            if let Some(last) = findings.baseline_taken.filter(|last| *last != baseline.taken) {
                let text = format!(
                    "the stored baseline was taken at {:.0}, and is not the last one on record, of {last:.0}",
                    baseline.taken
                );
                notes.push((Object::Baseline, text));
            }
            StoredBaseline::Usable(Arc::new(baseline))
        }
    };
    if let StoredBaseline::Unreadable(why) = &baseline {
        log::error!("{why}");
    }
    let mut findings = SavedFindings { machine: machine.cloned(), ..findings };
    let (last_watchlist, last_boot) =
        (take(&mut findings.last_watchlist), take(&mut findings.boot));
    if let Some((seen, StoredBaseline::Usable(baseline))) =
        findings.last_seen.as_mut().zip(Some(&baseline))
    {
        Arc::make_mut(&mut seen.network).share_with(&baseline.network);
    }
    findings.has_rebooted = last_boot != *boot && !last_boot.is_empty() && !boot.is_empty();
    if last_boot == *boot && !boot.is_empty() {
        findings.watchlist.extend(last_watchlist);
    }
    Restored { baseline, findings, findings_unreadable, notes }
}
