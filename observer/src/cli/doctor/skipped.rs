//! What the config leaves unchecked, so that a clean report is not taken for more than it is.

use super::diagnosis::{Diagnosis, Grade};
use crate::config::Config;
use crate::model::checks::finding::Source;
use crate::schedulers;

pub(super) fn by_config(config: &Config) -> Vec<Diagnosis> {
    let (scope, declared) = (&config.scope, &config.scope.declared);
    let sections = scope.ignored_sections.iter();
    let mut skipped: Vec<Diagnosis> = sections
        .map(|name| Grade::Skip.of(format!("section {name}"), "it is in ignore.sections"))
        .collect();
    if declared.networks.is_empty() && declared.floating.is_empty() {
        skipped.push(Grade::Skip.of("networks", "the config has no [[network]] or [[floating]]"));
    }
    let configured: Vec<Source> = schedulers::configured(config).map(|own| own.source()).collect();
    let others = Source::ALL
        .iter()
        .filter(|own| !Source::OF_READS.contains(own) && !configured.contains(own));
    skipped.extend(
        others.map(|source| Grade::Skip.of(source, format!("the config has no [{source}]"))),
    );
    skipped
}
