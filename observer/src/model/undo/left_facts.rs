//! Comments on the facts that would still differ, so that the script never claims more than it
//! does.

use std::collections::HashSet;

use super::commands::add_link;
use super::plan::{FindingIndex, Plan, Step};
use crate::model::baseline::{Baseline, drift};
use crate::model::facts::diff::Change;
use crate::model::facts::key::{Key, Property};
use crate::model::pair::Pair;

pub(super) fn leave_facts(plan: &mut Plan, baseline: &Baseline) {
    let has_comment: HashSet<FindingIndex> = plan
        .steps
        .iter()
        .filter(|(_, step)| matches!(step, Step::Leave(_)))
        .map(|step| step.0)
        .collect();
    plan.work.routes.retain(|_, routes| !routes.is_empty());
    for change in drift::changes(
        Pair::new(&baseline.network, &plan.work),
        plan.drift.scope,
        &baseline.deferred,
    ) {
        let finding = change.keys().find_map(|key| plan.finding_of(key));
        match (finding, plan.finding_on_link(&change.key)) {
            (Some(finding), _) if has_comment.contains(&finding) => {}
            (Some(finding), _) => plan.leave(finding, why_no_command(&change, baseline)),
            (None, Some(finding)) => {
                let why = why_no_command(&change, baseline);
                plan.leave(finding, format!("{} will differ then; {why}", change.subject()))
            }
            (None, None) => {}
        }
    }
}

fn why_no_command(change: &Change, baseline: &Baseline) -> String {
    let (old, _) = change.old_and_new();
    match &change.key {
        Key::Property(_, Property::Carrier) => {
            "carrier is up to the cable and its other end".into()
        }
        Key::Property(_, Property::Mac) => "the hardware was replaced".into(),
        Key::Setting(_, setting) if setting.is_negotiated() => {
            format!("it is negotiated with the other end, and was {old}")
        }
        Key::Link(_) if change.values.old.is_none() => "it cannot be deleted".into(),
        Key::Setting(name, _) | Key::Link(name) => {
            let link = baseline.network.link_named(name);
            let why = link.and_then(|link| add_link(link, &baseline.network).err());
            let why = why.map(|why| format!(", but {why}")).unwrap_or_default();
            format!("the link would have to be made anew{why}; it was {old}")
        }
        Key::Section(fact) if let Some(why) = fact.description().why_no_undo(change) => why,
        _ => "it hangs on something else that is left".into(),
    }
}
