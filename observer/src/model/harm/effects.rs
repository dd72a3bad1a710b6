//! Says what each difference from the baseline affects: what it has cut off, moved or opened.

use std::collections::HashSet;
use std::sync::Arc;

use super::blame::is_fact_of;
use super::findings::{MAX_AFFECTED, groups};
use super::watchlist::{Target, Watch, Watchlist};
use crate::model::baseline::dependency::SharedSubnets;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Key;
use crate::model::findings::Finding;
use crate::model::network::Network;
use crate::model::pair::Pair;
use crate::model::paths::affected::AffectedPaths;

/// The services that are reached only because of this change, so that its undo would cut them off.
pub fn services_needing<'a>(change: &Change, list: &'a Watchlist) -> Vec<&'a str> {
    let needs_it = |(target, watch): &(&Target, &Watch)| match (target, &change.key, change.action)
    {
        (Target::Service { address, .. }, Key::Address(_, cidr, _), Action::Added) => {
            address.ip() == cidr.addr()
        }
        (Target::Service { .. }, Key::Link(link), Action::Added) => {
            watch.device.as_ref() == Some(link)
        }
        _ => watch.opened_by.iter().any(|culprit| is_fact_of(&change.key, culprit)),
    };
    let mut names: Vec<&str> =
        list.watches.iter().filter(needs_it).map(|(_, watch)| watch.name.as_str()).collect();
    names.dedup();
    names
}

/// Fills in `affects` for the findings of the source `baseline`. `of_paths` are those of the source `path`.
pub fn note_effects(
    drift: &mut [Finding],
    of_paths: &[Finding],
    list: &Watchlist,
    networks: Pair<&Network>,
) {
    let groups = groups(list);
    let harmed: Vec<(&_, Vec<String>)> = groups
        .iter()
        .filter(|group| group.harm.is_open)
        .map(|group| (group, group.affected()))
        .collect();
    let moved: Vec<&Finding> =
        of_paths.iter().filter(|finding| finding.path().is_some()).take(MAX_AFFECTED).collect();
    let shared = (!moved.is_empty()).then(|| SharedSubnets::new(networks));
    let mut last: Arc<[String]> = Arc::default();
    for finding in drift {
        let Some(change) = finding.change() else {
            continue;
        };
        let mut affects: Vec<String> = Vec::new();
        for (group, names) in &harmed {
            let deeds = group
                .members
                .iter()
                .filter_map(|(_, watch)| watch.harm.as_ref())
                .flat_map(|harm| &harm.deeds);
            if deeds.into_iter().any(|deed| change.keys().any(|key| *key == deed.key)) {
                // The first name of a group of workloads counts the others.
                let is_workloads = group.members[0].0.workload_link().is_some();
                affects.extend(
                    names.iter().take(if is_workloads { 1 } else { MAX_AFFECTED }).cloned(),
                );
            }
        }
        let faults = of_paths.iter().filter(|fault| fault.blamed.contains(&change.key));
        affects.extend(faults.flat_map(|fault| fault.affects.iter().cloned()));
        affects.extend(services_needing(&change, list).into_iter().map(str::to_owned));
        if let Some(shared) =
            shared.as_ref().filter(|_| moved.iter().any(|moved| moved.actor == finding.actor))
        {
            let reach = AffectedPaths::by_change(change, shared);
            let is_moved_by_it = |moved: &&&Finding| {
                let paths = moved.path().into_iter().flat_map(|key| {
                    networks
                        .into_iter()
                        .filter_map(move |network| Some((key, network.paths.get(&key)?)))
                });
                moved.actor == finding.actor
                    && paths.into_iter().any(|(key, path)| reach.includes(key, path))
            };
            affects.extend(
                moved.iter().filter(is_moved_by_it).flat_map(|moved| moved.affects.iter().cloned()),
            );
        }
        let mut seen: HashSet<String> = HashSet::new();
        affects.retain(|name| seen.insert(name.clone()));
        affects.truncate(MAX_AFFECTED);
        // Thousands of routes that went together affect the same, and share one list.
        if *last != *affects {
            last = affects.into();
        }
        finding.affects = last.clone();
    }
}
