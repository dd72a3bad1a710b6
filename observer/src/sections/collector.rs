//! How a section's facts are read from the node.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::kernel::budget::Budget;
use crate::kernel::clock::thread_time;
use crate::kernel::events::Events;
use crate::kernel::file_watch::FileWatch;
use crate::kernel::waker::Waker;
use crate::model::attribution::actor::Cause;
use crate::model::facts::coverage::Coverage;
use crate::model::facts::scope::Scope;
use crate::model::network::name::Name;
use crate::model::network::section::{Blip, Section, SectionValue};
use crate::model::network::{LinkId, Network};
use crate::model::pair::Pair;

/// The default limit on the facts in one location, such as a file or a folder.
pub const MAX_FACTS: usize = 10_000;

/// What a collector knows of the read in progress. `network` has no sections yet.
pub struct Node<'a> {
    pub network: &'a Network,
    pub coverage: &'a Coverage,
    pub scope: &'a Scope,
    /// A write to a file that is added to this watch starts a read. Add the file at every read.
    pub watch: &'a FileWatch,
    /// Whether the read is for an accept or a stop. It then has to show every change so far, also
    /// those that a collector would hold back until they have settled.
    pub is_final: bool,
    /// Whether no event since the last read speaks of queues, filters, offloads or permanent neighbours.
    pub is_quiet_below_routes: bool,
}

/// Reads one section. It runs on the reader's thread, with no capabilities, at every read.
pub trait Collector: Send {
    /// Returns a waker that starts a read when the section may have changed. This is called once,
    /// before the capabilities are dropped. For a file, `Node::watch` is enough.
    fn waker(&mut self, _: &Events) -> Option<Box<dyn Waker>> {
        None
    }

    /// Something that the collector has opened and that other threads need too, as walks need the firewall.
    fn lend(&self) -> Option<Arc<dyn Any + Send + Sync>> {
        None
    }

    /// Is called at the start of every read, also while the config switches the section off.
    fn prepare(&mut self, _: &Node) {}

    /// A sentence, with no full stop, about what this process has no right to read. That is no error.
    /// If there is no location left either, the section is left out.
    fn unwatched(&self) -> Option<String> {
        None
    }

    /// The locations to read under this config. The baseline adopts a location the first time that
    /// it is read.
    fn locations(&self, _: &Scope) -> Vec<String> {
        Vec::new()
    }

    /// The largest number of facts that one location may hold. `read` may stop once it has more.
    fn max_facts(&self) -> usize {
        MAX_FACTS
    }

    /// Whether a location is known to be as `read` last found it. If so, it is not read again.
    fn is_unchanged(&mut self, _location: &str, _: &Node) -> bool {
        false
    }

    /// Reads the facts in one location, by name. An error means that the facts are unknown, never
    /// that they are gone.
    fn read(&mut self, _location: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
        Ok(Vec::new())
    }

    /// Who gave a fact the value that `read` has just found, and when. This is called for each fact
    /// that was added, removed or changed. A wrong name is worse than none, so answer only what is
    /// certain.
    fn cause(&mut self, _fact: &Name) -> Option<Cause> {
        None
    }

    /// The latest changes that were undone before they settled. The same ones are returned until
    /// there are others.
    fn blips(&self) -> Arc<[Blip]> {
        Arc::default()
    }

    /// Adds to the network's links or routes, for a section whose facts are kept in them.
    fn complete(&mut self, _: &mut Network, _: &Coverage) -> Result<()> {
        Ok(())
    }
}

/// Decides when to read a table that the kernel lists only whole. A small one is read every time. A large one is read when
/// an event speaks of it or the covered links have changed, and otherwise for a small share of the time.
pub struct WholeTable {
    budget: Budget,
    /// The covered links, as of the last read of the table.
    links: Vec<(LinkId, Name, bool)>,
}

impl Default for WholeTable {
    fn default() -> Self {
        Self { budget: Budget::new(Duration::ZERO), links: Vec::new() }
    }
}

impl WholeTable {
    const CHEAP_READ: Duration = Duration::from_millis(1);
    const PARTS: u32 = 5000;

    fn links<'a>(node: &Node<'a>) -> impl Iterator<Item = (LinkId, Name, bool)> + use<'a> {
        node.coverage.links(node.network).map(|link| (link.id, link.name.clone(), link.up))
    }

    pub fn is_unchanged(&self, node: &Node) -> bool {
        node.is_quiet_below_routes
            && !self.budget.is_free()
            && Self::links(node).eq(self.links.iter().cloned())
    }

    pub fn read<T>(&mut self, node: &Node, read: impl FnOnce() -> T) -> T {
        let (started, found) = (thread_time(), read());
        *self = Self { links: Self::links(node).collect(), ..Self::default() };
        self.budget.pay(started + Self::CHEAP_READ, Self::PARTS);
        found
    }
}

/// Reads every location of a section. A location that cannot be read keeps its facts from `last`,
/// and the other locations are still read.
pub fn collect(collector: &mut dyn Collector, node: &Node, last: &Section) -> Section {
    let (mut section, max) = (Section::default(), collector.max_facts());
    for location in collector.locations(node.scope) {
        // After an error, `last` may be older than what the collector last read, so `is_unchanged`
        // says nothing about it.
        let can_skip = last.error.is_none()
            && last.locations.contains(&location)
            && collector.is_unchanged(&location, node);
        let read = (!can_skip).then(|| {
            let facts = collector.read(&location, node)?;
            ensure!(facts.len() <= max, "it is past the limit of {max} facts");
            Ok(facts)
        });
        let read = read.transpose().unwrap_or_else(|error| {
            section.error.get_or_insert(format!("cannot read {location}: {error:#}"));
            None
        });
        if let Some(facts) = read.or_else(|| last.facts_at(&location)) {
            section.add_location(&location, facts);
        }
    }
    section.causes = causes(collector, Pair::new(last, &section));
    section.blips = collector.blips();
    section
}

/// Works out who last changed each fact. A read is dropped if a change runs into it, so a cause has
/// to outlive the read that found it. A cause is kept until its fact changes again.
fn causes(collector: &mut dyn Collector, sections: Pair<&Section>) -> BTreeMap<Name, Cause> {
    let Pair { old, new } = sections;
    let mut causes = old.causes.clone();
    // The causes of removed facts are kept too, until there are too many.
    if causes.len() > new.facts.len() + collector.max_facts() {
        causes.retain(|name, _| new.facts.contains_key(name));
    }
    let gone = old.facts.keys().filter(|name| !new.facts.contains_key(*name));
    let changed = new.facts.iter().filter(|(name, fact)| {
        old.facts.get(*name).is_none_or(|last| last.value.text != fact.value.text)
    });
    for name in changed.map(|(name, _)| name).chain(gone) {
        match collector.cause(name) {
            Some(cause) => causes.insert(name.clone(), cause),
            None => causes.remove(name),
        };
    }
    causes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::fixture::{at, process};

    /// A collector whose locations each have the given number of facts, or fail with `None`.
    struct Locations(Vec<(&'static str, Option<usize>)>);

    impl Collector for Locations {
        fn locations(&self, _: &Scope) -> Vec<String> {
            self.0.iter().map(|(location, _)| location.to_string()).collect()
        }

        fn read(&mut self, location: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
            let (_, count) = self.0.iter().find(|(known, _)| *known == location).unwrap();
            let names =
                (0..count.ok_or(anyhow::anyhow!("denied"))?).map(|n| format!("{location}{n}"));
            Ok(names.map(|name| (name.as_str().into(), SectionValue::default())).collect())
        }
    }

    fn read(locations: &[(&'static str, Option<usize>)], last: &Section) -> Section {
        let (network, coverage, scope, watch) = &Default::default();
        collect(
            &mut Locations(locations.to_vec()),
            &Node {
                network,
                coverage,
                scope,
                watch,
                is_final: false,
                is_quiet_below_routes: false,
            },
            last,
        )
    }

    #[test]
    fn a_failed_location_keeps_its_facts_and_holds_no_other_back() {
        let first = read(&[("a", Some(1)), ("b", Some(1))], &Section::default());
        for (count, cause) in
            [(None, "denied"), (Some(MAX_FACTS + 1), "it is past the limit of 10000 facts")]
        {
            let second = read(&[("a", count), ("b", Some(2)), ("never", None)], &first);
            assert_eq!(
                second.facts.keys().map(Name::as_str).collect::<Vec<_>>(),
                ["a0", "b0", "b1"]
            );
            assert_eq!(second.locations, ["a", "b"]);
            assert_eq!(second.error, Some(format!("cannot read a: {cause}")));
            assert_eq!(read(&[("a", Some(1)), ("b", Some(1))], &second), first);
        }
    }

    /// A collector of one fact that knows its writer. With no `value`, it claims to be unchanged.
    struct Signed {
        value: Option<&'static str>,
        writer: Option<&'static str>,
    }

    impl Collector for Signed {
        fn locations(&self, _: &Scope) -> Vec<String> {
            vec!["here".into()]
        }

        fn is_unchanged(&mut self, _: &str, _: &Node) -> bool {
            self.value.is_none()
        }

        fn read(&mut self, _: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
            Ok(vec![("fact".into(), SectionValue::new(self.value.unwrap_or("read anyway")))])
        }

        fn cause(&mut self, _: &Name) -> Option<Cause> {
            Some(Cause { time: at(0), actor: process(self.writer?) })
        }
    }

    #[test]
    fn a_skipped_read_keeps_the_facts_and_a_cause_stands_until_the_next_change() {
        let (network, coverage, scope, watch) = &Default::default();
        let (node, mut last) = (
            Node { network, coverage, scope, watch, is_final: false, is_quiet_below_routes: false },
            Section::default(),
        );
        let signed = |value, writer| Signed { value, writer };
        for (mut collector, value, actor) in [
            (signed(None, None), "read anyway", None),
            (signed(Some("1"), Some("first")), "1", Some("first")),
            (signed(None, Some("bystander")), "1", Some("first")),
            (signed(Some("1"), Some("bystander")), "1", Some("first")),
            (signed(Some("2"), None), "2", None),
        ] {
            last = collect(&mut collector, &node, &last);
            assert_eq!(last.facts[&"fact".into()].value.text.as_str(), value);
            assert_eq!(last.causes.values().next().map(|cause| cause.actor.label()), actor);
        }
    }
}
