//! The `firewall` section: the chains and sets of nftables, iptables and ipset.
//!
//! `model::firewall` decides what the facts are and how they are treated. Here the `watcher` thread
//! reads the `back_ends`, and the `collector` hands on what has settled. `access` lends the rules to walks.

pub mod access;
mod back_ends;
mod collector;
mod watcher;

use std::borrow::Cow;

use super::collector::Collector;
use super::description::Description;
use crate::model::baseline::adoption::details::Drift;
use crate::model::facts::diff::{Action, Change};
use crate::model::facts::snapshot::SectionFacts;
use crate::model::findings::kind::Severity;
use crate::model::firewall::subject::{BackEnd, Subject};
use crate::model::firewall::text::line;
use crate::model::firewall::{adoption, facts, undo};
use crate::model::network::Network;
use crate::model::network::listing::Listing;
use crate::model::network::name::Name;
use crate::model::network::section::{FIREWALL, SectionValue};
use crate::model::pair::Pair;
use crate::model::undo::shell::Step;

pub struct Firewall;

impl Description for Firewall {
    fn name(&self) -> &'static str {
        FIREWALL
    }

    fn open(&self) -> Box<dyn Collector> {
        collector::open()
    }

    fn when_absent(&self, fact: &Name) -> Option<SectionValue> {
        facts::when_absent(&Subject::parse(fact)?)
    }

    /// A new rule is judged by what it stops. A new chain that drops by default is a change of policy.
    fn is_only_addition(&self, fact: &Name, values: Pair<Option<&SectionValue>>) -> bool {
        let absent = self.when_absent(fact);
        let Pair { old, new } = values.map(|value| value.or(absent.as_ref())?.listing.as_ref());
        match (old, new) {
            (Some(old), Some(new)) => {
                let mut lines = new.lines.iter();
                old.definition == new.definition
                    && old.lines.iter().all(|line| lines.any(|same| same == line))
            }
            (None, Some(new)) => !line::drops(&new.definition),
            (_, None) => false,
        }
    }

    fn severity(&self, _: &Name, change: &Change) -> Severity {
        match change.texts().new {
            Some(summary) if facts::is_of_filtering_chain(summary) => Severity::Warning,
            _ => Severity::by_action(change.action),
        }
    }

    fn adopt(&self, accepted: &mut Cow<Network>, present: &Network, _: &Drift) {
        adoption::adopt(accepted, present);
    }

    fn follows_config(&self, fact: &Name, networks: Pair<&Network>) -> bool {
        adoption::follows_config(fact, networks)
    }

    fn text(&self, fact: &Name, value: &str) -> String {
        format!("{fact}: {value}")
    }

    fn has_long_names(&self) -> bool {
        true
    }

    fn describe_drift(&self, fact: &Name, change: &Change) -> String {
        let noun = Subject::parse(fact).map_or("item", |subject| subject.noun());
        match (change.action, change.texts()) {
            (Action::Changed, Pair { old: Some(old), new: Some(new) }) => {
                format!("The firewall's {noun} {fact} changed from `{old}` to `{new}`")
            }
            _ => change.sentence_about(&format!("The firewall's {noun} {fact}")),
        }
    }

    fn explain(&self, fact: &Name, networks: Pair<&Network>) -> Option<String> {
        let (back_end, title) = (Subject::parse(fact)?.back_end(), Name::from(FIREWALL));
        let sections =
            Pair::new(networks.old.sections.get(&title)?, networks.new.sections.get(&title)?);
        adoption::is_second_back_end(back_end, sections).then(|| BOTH_BACK_ENDS.into())
    }

    fn summary(&self, facts: &SectionFacts) -> Option<String> {
        let count = |back_end: &BackEnd| {
            let subjects = facts.keys().filter_map(|fact| Subject::parse(fact));
            format!(
                "{} in {back_end}",
                subjects.filter(|subject| subject.back_end() == *back_end).count()
            )
        };
        Some(format!(
            "chains, sets and tables compared: {}",
            BackEnd::ALL.iter().map(count).collect::<Vec<String>>().join(", ")
        ))
    }

    fn warning(&self, network: &Network) -> Option<(&'static str, &'static str)> {
        let fix = "make every program use the same one: `update-alternatives --config iptables`";
        adoption::uses_both_back_ends(network.sections.get(&FIREWALL.into())?)
            .then_some((BOTH_BACK_ENDS, fix))
    }

    fn remedy(&self) -> &'static str {
        "list the largest chains and sets in ignore.chains"
    }

    fn common_part(&self, fact: &Name, listing: &Listing) -> Option<SectionValue> {
        facts::administrators_part(&Subject::parse(fact)?, listing)
    }

    fn has_private_listings(&self) -> bool {
        true
    }

    fn undo_all(
        &self,
        changes: &[(&Name, &Change)],
        networks: Pair<&Network>,
    ) -> Vec<(usize, Step)> {
        undo::steps(&changes.iter().map(|(fact, _)| *fact).collect::<Vec<&Name>>(), networks)
    }
}

const BOTH_BACK_ENDS: &str = "There are rules in both nftables and iptables-legacy. A packet has to \
                              pass both, and each program shows only one";
