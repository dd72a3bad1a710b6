//! Follows who sets a link's controls and its permanent neighbours.

use std::net::IpAddr;

use super::ChangeTracker;
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::attribution::relevance::Relevance;
use crate::model::attribution::timeline::{Step, Timeline};
use crate::model::event::{Event, Item, Message, Verb};
use crate::model::facts::key::Key;
use crate::model::facts::value::{Facts, Value};
use crate::model::network::control::Control;
use crate::model::network::link::{Mac, mac_text};
use crate::model::network::name::Name;
use crate::model::network::neighbour::Neighbour;
use crate::model::network::section::{NEIGHBOURS, SETTINGS};
use crate::model::network::{Link, LinkId};
use crate::model::pair::Pair;

impl ChangeTracker {
    /// Returns the link if it is covered, and the config keeps this section.
    fn covered_link(&self, id: LinkId, section: &str) -> Option<&Link> {
        let link = self.expected.network().links.get(&id)?;
        (self.coverage.has_device(&link.name) && !self.scope.ignores_section(section))
            .then_some(link)
    }

    pub(super) fn observe_neighbour(
        &mut self,
        event: &Event,
        link: LinkId,
        address: IpAddr,
        mac: Option<Mac>,
    ) -> Relevance {
        let Some(link) = self.covered_link(link, NEIGHBOURS).filter(|link| !link.kind.is_overlay())
        else {
            return Relevance::None;
        };
        let key = Key::in_section(&NEIGHBOURS.into(), &Neighbour::fact(&link.name, address));
        let new = mac.map(|mac| Value::text(Name::from_escaped(mac_text(&mac))));
        let (id, values) = (link.id, Pair::new(self.latest_value(&key), new));
        let relevance = self.observe_value(event, key, values);
        self.touched.below_routes.add((relevance == Relevance::Change).then_some(id));
        relevance
    }

    pub(super) fn observe_controls(
        &mut self,
        event: &Event,
        link: LinkId,
        controls: &[Control],
    ) -> Relevance {
        let Some(link) = self.covered_link(link, SETTINGS) else {
            return Relevance::None;
        };
        // The offloads of a workloads' bridge are no fact, and follow the ports that come and go.
        let is_fact = controls != [Control::Offloads]
            || !self.coverage.is_workloads_bridge(link, &self.settled);
        if !is_fact || controls.is_empty() {
            return Relevance::None;
        }
        let keys: Vec<Key> = controls
            .iter()
            .map(|control| Key::in_section(&SETTINGS.into(), &control.of(&link.name)))
            .collect();
        self.touched.below_routes.add([link.id]);
        let is_followed = self.keeps_up() && !self.is_stale();
        for key in keys.into_iter().filter(|_| is_followed) {
            // Of two programs that have touched a control, either may have made the difference.
            let is_shared = self
                .writers
                .get(&key)
                .is_some_and(|(earlier, _)| !earlier.actor.is_same_program(&event.task));
            let actor = if is_shared { Actor::unknown() } else { event.task.clone() };
            let earlier =
                self.writers.insert(key, (Cause { time: event.time, actor }, self.reads_begun));
            self.side_effects += usize::from(earlier.is_none());
        }
        Relevance::Change
    }

    /// Follows the controls that a link's own message shows. Call this before the message is applied.
    pub(super) fn observe_controls_in(&mut self, event: &Event, message: &Message) -> Relevance {
        let Item::Link(link) = &message.item else {
            return Relevance::None;
        };
        let Some(known) = self.covered_link(link.id, SETTINGS).filter(|_| !message.truncated)
        else {
            return Relevance::None;
        };
        if message.verb == Verb::Delete {
            // A link that is made anew has lost them all.
            return self.observe_controls(event, link.id, Control::ALL);
        }
        // A program that is attached by a `bpf_link` or while its link is down sends no message, and shows in anyone's next.
        let is_only_xdp = known.up && *known == Link { xdp: known.xdp, ..link.clone() };
        let is_uplink = || !self.coverage.is_workloads_bridge(link, &self.settled);
        let changed = [
            (Control::MacInUse, known.mac() != link.mac() && is_uplink()),
            (Control::Arp, known.up && known.is_arp_off != link.is_arp_off),
            (Control::Xdp, known.xdp != link.xdp && is_only_xdp),
        ];
        let is_unannounced = known.xdp != link.xdp || known.is_arp_off != link.is_arp_off;
        let changed: Vec<Control> =
            changed.into_iter().filter(|(_, is)| *is).map(|(control, _)| control).collect();
        self.observe_controls(event, link.id, &changed)
            .max(Relevance::from_flags(is_unannounced, false))
    }

    /// Gives each control that a read has found changed one step, with whoever touched it. A touch during that read
    /// may not show yet, and so counts for the next read too.
    pub(super) fn take_writers(&mut self, Pair { old, new }: Pair<&Facts>) -> Vec<(Key, Timeline)> {
        let timeline = |(key, (cause, _)): (&Key, &(Cause, u64))| {
            let Key::Section(fact) = key else {
                return None;
            };
            let default = || Some(Value::text(fact.description().when_absent(&fact.name)?.text));
            let (start, value) = (old.get(key).cloned().or_else(default)?, new.get(key)?);
            let step = Step { value: Some(value.clone()), cause: cause.clone(), reads_begun: 0 };
            (start != *value)
                .then(|| (key.clone(), Timeline { start: Some(start), steps: vec![step] }))
        };
        let timelines = self.writers.iter().filter_map(timeline).collect();
        self.writers.retain(|_, (_, reads_begun)| *reads_begun == self.reads_begun);
        timelines
    }
}
