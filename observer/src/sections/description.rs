//! All that the rest of netdrift needs to know about a section.

use std::borrow::Cow;

use super::collector::Collector;
use crate::model::baseline::adoption::details::{Candidate, Drift};
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::key::Object;
use crate::model::facts::scope::Scope;
use crate::model::facts::snapshot::{SectionFacts, plain_lines};
use crate::model::findings::kind::Severity;
use crate::model::network::Network;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::SectionValue;
use crate::model::pair::Pair;
use crate::model::paths::path::Purpose;
use crate::model::shape::Part;
use crate::model::undo::shell::Step;

/// Says how a section's facts are read, compared, worded and undone.
///
/// Only `name` and `open` have no default. The model calls every method except `open`, so those
/// methods must do no I/O and read no clock. A `fact` is always one of this section's facts.
pub trait Description: Sync {
    /// The section's name. `greeting` gives the object `greeting` in the history and the metrics,
    /// and the finding kinds `greeting_added`, `greeting_removed` and `greeting_changed`.
    fn name(&self) -> &'static str;

    /// Makes the collector. The daemon calls this before it drops its capabilities, so a collector
    /// can open what it may not open later. It must not start a thread, because that thread would
    /// keep the capabilities.
    fn open(&self) -> Box<dyn Collector>;

    // The next methods say which facts count.

    /// Whether `ignore.sections` can switch the section off.
    fn is_optional(&self) -> bool {
        true
    }

    /// Whether the config leaves this one fact out.
    fn is_ignored(&self, _fact: &Name, _: &Scope) -> bool {
        false
    }

    /// The link that a fact belongs to. The fact is covered only if that link is.
    fn link_of(&self, _fact: &Name) -> Option<Name> {
        None
    }

    /// Whether a fact that belongs to a link comes and goes with it, so that only a new value is a change.
    fn comes_with_link(&self, _fact: &Name) -> bool {
        true
    }

    /// Whether the fact changes in normal operation, so that it is only recorded in the history.
    fn is_history_only(&self, _fact: &Name) -> bool {
        false
    }

    /// Whether the snapshot and its digest have the fact. They leave out what can differ after a reboot.
    fn is_in_snapshot(&self, fact: &Name) -> bool {
        !self.is_history_only(fact)
    }

    /// The facts that this fact can inherit its value from, the most general first. A change that
    /// only follows a change of one of them is not reported separately.
    fn leaders(&self, _fact: &Name) -> Vec<Name> {
        Vec::new()
    }

    /// The object that the facts are reported under, if that is not the section's name.
    fn object(&self) -> Option<Object> {
        None
    }

    /// The value that stands for the fact while it is absent, if it is only left out for having that
    /// value. A snapshot always leaves it out.
    fn when_absent(&self, _fact: &Name) -> Option<SectionValue> {
        None
    }

    /// Whether a difference between two reads only follows from an edit of the config.
    fn follows_config(&self, _fact: &Name, _: Pair<&Network>) -> bool {
        false
    }

    /// Whether the facts' listings, and so their undo, are only for those who may read the history.
    fn has_private_listings(&self) -> bool {
        false
    }

    // The next methods say how the facts are compared with the baseline.

    /// Whether a difference from the baseline is a finding. The pair holds the baseline and the present.
    fn is_drift(&self, _fact: &Name, _: &Change, _: Pair<&Network>) -> bool {
        true
    }

    fn severity(&self, _fact: &Name, change: &Change) -> Severity {
        Severity::by_action(change.action)
    }

    /// Whether the new value only adds lines to the old one's listing, which makes its finding `info`.
    fn is_only_addition(&self, _fact: &Name, _: Pair<Option<&SectionValue>>) -> bool {
        false
    }

    /// The action that the finding's kind ends in.
    fn action(&self, change: &Change) -> Action {
        change.action
    }

    /// Whether a baseline that lacks the whole section must wait before adopting it. It must wait
    /// if open drift may have changed the facts, since undoing that drift would then be a new
    /// finding.
    fn waits_for(&self, _: &Drift, _present: &Network) -> bool {
        false
    }

    /// Whether the baseline adopts a fact's present value without an `accept`.
    fn joins_baseline(&self, fact: &Candidate, _: &Drift) -> bool {
        fact.is_newly_read
    }

    /// Changes the baseline in any further way that needs no `accept`.
    fn adopt(&self, _accepted: &mut Cow<Network>, _present: &Network, _: &Drift) {}

    /// The purpose of the paths whose destinations come from this section. Drift in the section can
    /// explain a change of those paths.
    fn destination_purpose(&self) -> Option<Purpose> {
        None
    }

    /// Whether this value makes the kernel drop IPv6 addresses or advertised routes.
    fn blocks_ipv6(&self, _fact: &Name, _value: &str) -> bool {
        false
    }

    // The next methods put the facts into words.

    /// The subject of a finding about the fact. The patterns of `accept` are matched against it.
    fn subject(&self, fact: &Name) -> String {
        fact.to_string()
    }

    /// The text of a fact and its value in the history.
    fn text(&self, fact: &Name, value: &str) -> String {
        if value.is_empty() { fact.to_string() } else { format!("{fact} {value}") }
    }

    /// Whether `netdrift log` writes a changed fact's name only once, instead of with both values.
    fn has_long_names(&self) -> bool {
        false
    }

    /// The first sentence of a finding's message, with no full stop.
    fn describe_drift(&self, fact: &Name, change: &Change) -> String {
        change.sentence_about(&format!("In section {}, {fact}", change.key.object()))
    }

    /// What else a reader should know about a finding, in sentences with no last full stop. The pair
    /// holds the baseline and the present.
    fn explain(&self, fact: &Name, networks: Pair<&Network>) -> Option<String> {
        let flaws = &networks.new.list_reading(self.name(), fact)?.flaws;
        (!flaws.is_empty()).then(|| flaws.join("; "))
    }

    /// The section's lines in `netdrift snapshot`.
    fn listing(&self, facts: &SectionFacts) -> Vec<String> {
        plain_lines(facts)
    }

    /// What `doctor` says when the section was read. `None` leaves its row out.
    fn summary(&self, facts: &SectionFacts) -> Option<String> {
        Some(format!("facts: {}", facts.len()))
    }

    /// A problem that `doctor` warns of even if the baseline has it too, and its fix.
    fn warning(&self, _: &Network) -> Option<(&'static str, &'static str)> {
        None
    }

    /// What `doctor` advises when the section cannot be read.
    fn remedy(&self) -> &'static str {
        "let netdrift's user read it, or take it out of the config"
    }

    // The next methods say how the section is compared across a fleet.

    /// The part of the node's shape that holds the section. With `None`, `shape` is not called.
    fn shape_part(&self) -> Option<Part> {
        Some(self.name().into())
    }

    /// What the nodes of a group should have in common of a fact with a listing, if anything.
    fn common_part(&self, _fact: &Name, _: &Listing) -> Option<SectionValue> {
        None
    }

    /// The lines that the nodes of a group should have in common. In `facts`, the word `self`
    /// already stands for each of the node's own addresses.
    fn shape(&self, facts: &SectionFacts) -> Vec<String> {
        plain_lines(facts)
    }

    // The last methods say how drift is undone.

    /// The shell command that brings the baseline's value back. Quote with `undo::shell::word`.
    fn undo(&self, _fact: &Name, _: &Change) -> Option<String> {
        None
    }

    /// The steps for all drifted facts, each with the index of its change. This is for a section whose
    /// commands depend on each other. The pair holds the baseline and the present.
    fn undo_all(&self, changes: &[(&Name, &Change)], _: Pair<&Network>) -> Vec<(usize, Step)> {
        let commands = changes.iter().map(|(fact, change)| self.undo(fact, change));
        commands
            .enumerate()
            .filter_map(|(index, command)| Some((index, Step::Run(command?))))
            .collect()
    }

    /// The reason that the undo script gives for leaving a fact as it is.
    fn why_no_undo(&self, _: &Change) -> Option<String> {
        None
    }
}

/// Stands for a section that this release does not have. It is not in `ALL`, so it is never read.
pub(super) struct Unknown;

impl Description for Unknown {
    fn name(&self) -> &'static str {
        "unknown"
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::new(Self)
    }
}

impl Collector for Unknown {}
