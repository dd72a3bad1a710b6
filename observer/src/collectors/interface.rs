//! What a collector has to say, and how that becomes a section.

use anyhow::{Result, ensure};

use crate::kernel::file_watch::FileWatch;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::network::section::{Section, Value};

/// In one place. A collector may stop reading once it is past this.
pub(crate) const MOST_FACTS: usize = 10_000;

/// The read that a collector is part of. The network has no sections yet.
pub(crate) struct Node<'a> {
    pub(crate) network: &'a Network,
    pub(crate) coverage: &'a Coverage,
    pub(crate) scope: &'a Scope,
    /// A write to a file that is added here starts a read.
    pub(crate) watch: &'a FileWatch,
}

/// Reads one section. It runs on the reader thread, with no capabilities, at every read.
pub(crate) trait Collector: Send + Sync {
    /// The section's name, which is also its `object` and the start of its finding kinds.
    fn section(&self) -> &'static str;

    fn is_wanted(&self, _: &Scope) -> bool {
        true
    }

    /// In one place.
    fn most_facts(&self) -> usize {
        MOST_FACTS
    }

    /// Where to look under this config. The baseline adopts a place the first time that it is read.
    fn places(&self, scope: &Scope) -> Vec<String>;

    /// The facts in one place, by name. An error says that they are not known, never that they
    /// are gone.
    fn read(&mut self, place: &str, node: &Node) -> Result<Vec<(Name, Value)>>;
}

/// A place that cannot be read keeps its facts from `last`, and the other places go on.
pub(crate) fn collect(collector: &mut dyn Collector, node: &Node, last: &Section) -> Section {
    let (mut section, most) = (Section::default(), collector.most_facts());
    for place in collector.places(node.scope) {
        let read = collector.read(&place, node).and_then(|facts| {
            ensure!(facts.len() <= most, "it is past the limit of {most} facts");
            Ok(facts)
        });
        let facts = read.map(Some).unwrap_or_else(|error| {
            section.error.get_or_insert(format!("cannot read {place}: {error:#}"));
            last.facts_at(&place)
        });
        if let Some(facts) = facts {
            section.add_place(&place, facts);
        }
    }
    section
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each place has so many facts, or fails.
    struct Places(Vec<(&'static str, Option<usize>)>);

    impl Collector for Places {
        fn section(&self) -> &'static str {
            "test"
        }

        fn places(&self, _: &Scope) -> Vec<String> {
            self.0.iter().map(|(place, _)| place.to_string()).collect()
        }

        fn read(&mut self, place: &str, _: &Node) -> Result<Vec<(Name, Value)>> {
            let (_, count) = self.0.iter().find(|(known, _)| *known == place).unwrap();
            let names = (0..count.ok_or(anyhow::anyhow!("denied"))?).map(|n| format!("{place}{n}"));
            Ok(names.map(|name| (name.as_str().into(), Value::default())).collect())
        }
    }

    fn read(places: &[(&'static str, Option<usize>)], last: &Section) -> Section {
        let (network, coverage, scope, watch) = &Default::default();
        collect(&mut Places(places.to_vec()), &Node { network, coverage, scope, watch }, last)
    }

    #[test]
    fn a_failed_place_keeps_its_facts_and_holds_no_other_back() {
        let first = read(&[("a", Some(1)), ("b", Some(1))], &Section::default());
        for (count, cause) in
            [(None, "denied"), (Some(MOST_FACTS + 1), "it is past the limit of 10000 facts")]
        {
            let second = read(&[("a", count), ("b", Some(2)), ("never", None)], &first);
            assert_eq!(
                second.facts.keys().map(Name::as_str).collect::<Vec<_>>(),
                ["a0", "b0", "b1"]
            );
            assert_eq!(second.places, ["a", "b"]);
            assert_eq!(second.error, Some(format!("cannot read a: {cause}")));
            assert_eq!(read(&[("a", Some(1)), ("b", Some(1))], &second), first);
        }
    }
}
