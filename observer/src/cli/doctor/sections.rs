//! Checks of what each section can see.

use super::diagnosis::{Diagnosis, Grade, NodeReading};
use crate::model::facts::snapshot::{SectionSummary, Snapshot};
use crate::model::network::name::Name;
use crate::model::network::section::{BRIDGE, CNI, DNS, NAME_SERVERS, ROUTES, SYSCTL};

/// The daemon reads them with no capabilities, so it may fail where root does not.
pub(super) fn all(reading: &NodeReading) -> Vec<Diagnosis> {
    let snapshot = Snapshot::of(reading.network, reading.coverage, reading.scope);
    let sections = snapshot.sections.iter().filter_map(|(name, section)| diagnose(name, section));
    sections.chain(unmatched_sysctls(reading)).collect()
}

fn diagnose(name: &Name, section: &SectionSummary) -> Option<Diagnosis> {
    let title = format!("section {name}");
    let servers = section.facts.get(&NAME_SERVERS.into());
    Some(match (name.as_str(), &section.error, servers) {
        (ROUTES, Some(why), _) => Grade::Fail
            .of(title, why)
            .fix("add their prefixes to ignore.routes, or their table to ignore.tables"),
        (_, Some(why), _) => Grade::Fail
            .of(title, why)
            .fix("let netdrift's user read it, or take it out of the config"),
        // These have checks of their own.
        (BRIDGE | CNI, ..) => return None,
        (DNS, _, Some(servers)) => Grade::Ok.of(title, format!("name servers: {servers}")),
        _ => Grade::Ok.of(title, format!("facts: {}", section.facts.len())),
    })
}

fn unmatched_sysctls<'a>(reading: &'a NodeReading) -> impl Iterator<Item = Diagnosis> + use<'a> {
    let section = reading.network.sections.get(&SYSCTL.into());
    reading.scope.watched_sysctls.iter().filter_map(move |pattern| {
        let matches_nothing = section?.facts_at(pattern.as_str())?.is_empty();
        let diagnosis = Grade::Warn.of(format!("sysctl {}", pattern.as_str()), "matches no key");
        matches_nothing.then(|| diagnosis.fix("correct watch.sysctls, or load the key's module"))
    })
}
