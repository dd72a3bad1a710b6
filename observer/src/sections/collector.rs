//! How a section's facts are read from the node.

use std::any::Any;
use std::collections::{HashMap, HashSet};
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
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::SharedMap;

/// The default limit on the facts in one location, such as a file or a folder.
pub const MAX_FACTS: usize = 10_000;

/// What a collector knows of the read in progress. `network` has no sections yet.
#[derive(Clone, Copy)]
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
    /// Whether the read also looks for what changes with no event. On a large node that is once a minute.
    pub is_poll: bool,
    /// The links that may differ from the last read's in any way, or `None` for all.
    pub changed_links: Option<&'a HashSet<Name>>,
}

impl<'a> Node<'a> {
    /// The covered links that `read` has to find facts for.
    pub fn links(&self) -> impl Iterator<Item = &'a Link> + use<'a> {
        let Self { network, coverage, changed_links, .. } = *self;
        let is_changed =
            move |link: &&Link| changed_links.is_none_or(|names| names.contains(&link.name));
        network.links.values().filter(is_changed).filter(|link| coverage.has_device(&link.name))
    }
}

/// How much of a location has to be read again.
#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Nothing,
    /// The facts of `Node::links`, and those that belong to no link.
    ChangedLinks,
    Everything,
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

    /// How much of a location may differ from what `read` last found. The rest is not read again.
    fn extent(&mut self, _location: &str, _: &Node) -> Extent {
        Extent::Everything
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

    pub fn extent(&self, node: &Node) -> Extent {
        if node.is_poll && self.budget.is_free() {
            Extent::Everything
        } else if node.is_quiet_below_routes && Self::links(node).eq(self.links.iter().cloned()) {
            Extent::Nothing
        } else {
            Extent::ChangedLinks
        }
    }

    pub fn read<T>(&mut self, node: &Node, read: impl FnOnce() -> T) -> T {
        let (started, found) = (thread_time(), read());
        self.links = Self::links(node).collect();
        if node.changed_links.is_none() {
            self.budget = Budget::new(Duration::ZERO);
            self.budget.pay(started + Self::CHEAP_READ, Self::PARTS);
        }
        found
    }
}

/// Gives the link that a fact belongs to, as the section's description has it.
type LinkOf<'a> = &'a dyn Fn(&Name) -> Option<Name>;

/// A section as its collector last found it.
#[derive(Default)]
pub struct Collected {
    pub section: Section,
    /// For each location that this run has read, the names of its facts by the link that they belong to.
    names: HashMap<String, HashMap<Option<Name>, Vec<Name>>>,
}

impl Collected {
    /// Starts from the section of an earlier run, which stands in for a location that cannot be read.
    pub fn restore(section: Section) -> Self {
        Self { section, names: HashMap::new() }
    }

    /// Reads every location of the section. A location that cannot be read keeps its facts, and the other
    /// locations are still read.
    pub fn collect(&mut self, link_of: LinkOf, collector: &mut dyn Collector, node: &Node) {
        let (last, wanted) = (self.section.clone(), collector.locations(node.scope));
        for location in last.locations.iter().filter(|location| !wanted.contains(location)) {
            last.names_in(location).for_each(|name| self.section.remove_from(location, name));
            self.names.remove(location);
        }
        (self.section.error, self.section.locations) = (None, Vec::new());
        for location in &wanted {
            // After an error, the section may be older than what the collector last read, so `extent` says
            // nothing about it.
            let is_known = last.error.is_none() && self.names.contains_key(location);
            let changed_links = match if is_known {
                collector.extent(location, node)
            } else {
                Extent::Everything
            } {
                Extent::Nothing => None,
                Extent::ChangedLinks => Some(node.changed_links),
                Extent::Everything => Some(None),
            };
            let read = |changed_links| {
                self.read(location, (link_of, &mut *collector), &Node { changed_links, ..*node })
            };
            if let Some(Err(error)) = changed_links.map(read) {
                self.section.error.get_or_insert(format!("cannot read {location}: {error:#}"));
            }
            if last.has_location(location) {
                self.section.add_location(location, []);
            }
        }
        self.note_causes(collector, &last);
        self.section.blips = collector.blips();
    }

    fn read(
        &mut self,
        location: &str,
        (link_of, collector): (LinkOf, &mut dyn Collector),
        node: &Node,
    ) -> Result<()> {
        let (facts, max) = (collector.read(location, node)?, collector.max_facts());
        let is_read = |link: &Option<Name>| {
            node.changed_links.zip(link.as_ref()).is_none_or(|(names, link)| names.contains(link))
        };
        let known = self.names.get(location).into_iter().flatten();
        let (read, kept): (Vec<_>, Vec<_>) = known.partition(|(link, _)| is_read(link));
        let count = facts.len() + kept.iter().map(|(_, names)| names.len()).sum::<usize>();
        ensure!(count <= max, "it is past the limit of {max} facts");
        let found: HashSet<&Name> = facts.iter().map(|(name, _)| name).collect();
        let earlier: Vec<&Name> = match node.changed_links {
            Some(_) => read.into_iter().flat_map(|(_, names)| names).collect(),
            None => self.section.names_in(location).collect(),
        };
        let gone: Vec<Name> =
            earlier.into_iter().filter(|name| !found.contains(name)).cloned().collect();
        gone.iter().for_each(|name| self.section.remove_from(location, name));
        let order: Vec<Name> = facts.iter().map(|(name, _)| name.clone()).collect();
        self.section.add_location(location, facts);
        let names = self.names.entry(location.to_owned()).or_default();
        names.retain(|link, _| !is_read(link));
        // The section's own copy of a name is kept, so that the name is in memory only once.
        for (name, _) in order.iter().filter_map(|name| self.section.facts.get_key_value(name)) {
            names.entry(link_of(name)).or_default().push(name.clone());
        }
        Ok(())
    }

    /// Works out who last changed each fact. A read is dropped if a change runs into it, so a cause has
    /// to outlive the read that found it. A cause is kept until its fact changes again.
    fn note_causes(&mut self, collector: &mut dyn Collector, last: &Section) {
        let Section { facts, causes, .. } = &mut self.section;
        // The causes of removed facts are kept too, until there are too many.
        if causes.len() > facts.len() + collector.max_facts() {
            causes.retain(|name, _| facts.contains_key(name));
        }
        for (name, facts) in SharedMap::differences(Pair::new(&last.facts, facts)) {
            let texts = facts.map(|fact| fact.map(|fact| &fact.value.text));
            if texts.old != texts.new {
                causes.set(name.clone(), collector.cause(name));
            }
        }
    }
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

    fn collect(
        last: &mut Collected,
        collector: &mut dyn Collector,
        changed_links: Option<&HashSet<Name>>,
    ) -> Section {
        let (network, coverage, scope, watch) = &Default::default();
        let (is_final, is_quiet_below_routes, is_poll) = Default::default();
        let node = Node {
            network,
            coverage,
            scope,
            watch,
            is_final,
            is_quiet_below_routes,
            is_poll,
            changed_links,
        };
        last.collect(&|fact| Some(fact.split_once(' ')?.0.into()), collector, &node);
        last.section.clone()
    }

    fn read(locations: &[(&'static str, Option<usize>)], last: &Section) -> Section {
        collect(&mut Collected::restore(last.clone()), &mut Locations(locations.to_vec()), None)
    }

    /// A collector that finds these facts, whose first word is their link.
    struct OfLinks(&'static [&'static str]);

    impl Collector for OfLinks {
        fn locations(&self, _: &Scope) -> Vec<String> {
            vec!["here".into()]
        }

        fn extent(&mut self, _: &str, _: &Node) -> Extent {
            Extent::ChangedLinks
        }

        fn read(&mut self, _: &str, _: &Node) -> Result<Vec<(Name, SectionValue)>> {
            Ok(self.0.iter().map(|name| ((*name).into(), SectionValue::default())).collect())
        }
    }

    #[test]
    fn a_read_of_some_links_replaces_their_facts_and_those_of_no_link() {
        let mut last = Collected::default();
        for (found, changed, expected) in [
            (&["a 1", "a 2", "b 1", "c 1", "node"][..], &[][..], "a 1,a 2,b 1,c 1,node"),
            (&["a 3", "other"], &["a", "c"], "a 3,b 1,other"),
            (&[], &["b"], "a 3"),
        ] {
            let changed: HashSet<Name> = changed.iter().copied().map(Name::from).collect();
            let section = collect(&mut last, &mut OfLinks(found), Some(&changed));
            assert_eq!(Vec::from_iter(section.facts.keys().map(Name::as_str)).join(","), expected);
        }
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

        fn extent(&mut self, _: &str, _: &Node) -> Extent {
            self.value.map_or(Extent::Nothing, |_| Extent::Everything)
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
        let mut collected = Collected::default();
        let signed = |value, writer| Signed { value, writer };
        for (mut collector, value, actor) in [
            (signed(None, None), "read anyway", None),
            (signed(Some("1"), Some("first")), "1", Some("first")),
            (signed(None, Some("bystander")), "1", Some("first")),
            (signed(Some("1"), Some("bystander")), "1", Some("first")),
            (signed(Some("2"), None), "2", None),
        ] {
            let last = collect(&mut collected, &mut collector, None);
            assert_eq!(last.facts[&"fact".into()].value.text.as_str(), value);
            assert_eq!(last.causes.values().next().map(|cause| cause.actor.label()), actor);
        }
    }
}
