//! The `settings` section: what is particular to each kind of link, such as a VLAN's id, and the controls below the
//! routes, such as a link's queue.
//!
//! The former are kept in the network's links. The controls are the section's own facts, which the `collector` reads and
//! `undo` sets back.

mod collector;
mod undo;

use std::borrow::Cow;

use super::collector::Collector;
use super::description::Description;
use crate::model::baseline::adoption::details::{Candidate, Drift};
use crate::model::facts::diff::Change;
use crate::model::facts::key::Object;
use crate::model::facts::value::Value;
use crate::model::network::Network;
use crate::model::network::control::{Control, entries};
use crate::model::network::name::Name;
use crate::model::network::section::{SETTINGS, SectionFact, SectionValue};
use crate::model::owners;
use crate::model::owners::table::LinkRole;
use crate::model::pair::Pair;
use crate::model::shape::Part;
use crate::model::undo::shell::Step;

pub struct Settings;

fn control_of(fact: &str) -> Option<Control> {
    Control::split(fact).map(|(_, control)| control)
}

impl Description for Settings {
    fn name(&self) -> &'static str {
        SETTINGS
    }

    fn open(&self) -> Box<dyn Collector> {
        Box::<collector::SettingsCollector>::default()
    }

    fn link_of(&self, fact: &Name) -> Option<Name> {
        fact.rsplit_once(' ').map(|(link, _)| Name::from_escaped(link.into()))
    }

    fn object(&self) -> Option<Object> {
        Some(Object::Setting)
    }

    fn is_in_snapshot(&self, fact: &Name) -> bool {
        control_of(fact) != Some(Control::MacInUse)
    }

    fn when_absent(&self, fact: &Name) -> Option<SectionValue> {
        control_of(fact)?.default_text().map(SectionValue::new)
    }

    /// Without eBPF an XDP program has only its mode, and then counts as any program in that mode. A fair
    /// queue in place of the default one is no drift beside a program that sets one by itself.
    fn is_drift(&self, fact: &Name, change: &Change, networks: Pair<&Network>) -> bool {
        let Pair { old, new } = change.texts().map(Option::unwrap_or_default);
        if control_of(fact) == Some(Control::Qdisc) {
            let is_fair = |qdisc: &str| matches!(qdisc.split(' ').next(), Some("fq" | "mq"));
            let mut links = networks.new.links.values();
            return !(Some(old) == Control::Qdisc.default_text()
                && new.split(", with ").all(is_fair)
                && links.any(|link| owners::has_role(&link.name, LinkRole::Pacing)));
        }
        let is_mode_of = |mode: &str, named: &str| named.split(' ').next() == Some(mode);
        control_of(fact) != Some(Control::Xdp) || !(is_mode_of(old, new) || is_mode_of(new, old))
    }

    /// A control joins when it is first read. So do a known program's eBPF programs, which are its skeleton.
    fn joins_baseline(
        &self,
        Candidate { name, value, accepted, .. }: &Candidate,
        _: &Drift,
    ) -> bool {
        match (control_of(name), *accepted) {
            (Some(Control::MacInUse), _) => false,
            (_, None) => true,
            (Some(Control::Filters | Control::Xdp), Some(accepted)) if accepted != *value => {
                let (old, new) = (entries(accepted), entries(value));
                let is_old = |entry: &str| old.clone().any(|known| known == entry);
                new.filter(|entry| is_old(entry) || !owners::is_loaders_line(entry)).eq(old.clone())
            }
            _ => false,
        }
    }

    /// A MAC is compared only for as long as its link has stayed up, which its detail tells. It is not taken while a port
    /// has drifted, since undoing that can change it.
    fn adopt(&self, accepted: &mut Cow<Network>, present: &Network, drift: &Drift) {
        let title = Name::from(SETTINGS);
        let facts = present.sections.get(&title).into_iter().flat_map(|section| &section.facts);
        for (name, fact) in facts {
            let Some((link, Control::MacInUse)) = Control::split(name) else {
                continue;
            };
            let known = accepted.section_fact(SETTINGS, name);
            if known.is_some_and(|known| known.detail == fact.value.detail)
                || accepted.link_named(link).is_none()
            {
                continue;
            }
            let is_port = |change: &Change| {
                let mut masters = [&change.values.old, &change.values.new].into_iter().flatten();
                masters.any(
                    |value| matches!(value, Value::Master(Some(master)) if master.as_str() == link),
                )
            };
            let adopted: Option<SectionFact> = (!drift.iter().any(is_port)).then(|| fact.clone());
            if known.is_some() || adopted.is_some() {
                let facts = &mut accepted.to_mut().sections.entry(title.clone()).or_default().facts;
                facts.remove(name);
                facts.extend(adopted.map(|fact| (name.clone(), fact)));
            }
        }
    }

    fn text(&self, fact: &Name, value: &str) -> String {
        format!("{} {value}", fact.rsplit(' ').next().unwrap_or_default())
    }

    fn describe_drift(&self, fact: &Name, change: &Change) -> String {
        change.sentence_about(&format!("Link {}", self.link_of(fact).unwrap_or_default()))
    }

    /// The shape lists a link's settings on the line of that link.
    fn shape_part(&self) -> Option<Part> {
        None
    }

    fn undo_all(
        &self,
        changes: &[(&Name, &Change)],
        networks: Pair<&Network>,
    ) -> Vec<(usize, Step)> {
        undo::steps(changes, networks.old)
    }
}
