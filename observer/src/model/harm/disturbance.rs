//! Tells which targets the changes since the last read can reach, so that only those are walked again.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use ipnet::IpNet;

use super::watchlist::{Footprint, Probe, Watch};
use crate::model::facts::coverage::Coverage;
use crate::model::firewall::subject::Subject;
use crate::model::network::name::Name;
use crate::model::network::prefixes::Prefixes;
use crate::model::network::section::FIREWALL;
use crate::model::pair::Pair;
use crate::model::paths::survey::Surveyed;
use crate::model::shared::SharedMap;
use crate::model::walk::Walker;
use crate::model::walk::host::Questions;
use crate::model::walk::rules::{Part, Rules};
use crate::sections::describe;

/// What has changed since the last read, in a form that a footprint can be tested against.
pub struct Disturbance {
    prefixes: Prefixes,
    links: HashSet<Name>,
    /// Whether each chain or set is as it was in the last read.
    is_same: RefCell<HashMap<Subject, bool>>,
}

impl Disturbance {
    /// Returns `None` if any walk may now go differently. That includes a poll, and a path that has moved.
    pub fn between(reads: Pair<&Surveyed>) -> Option<Self> {
        let rerouting = reads.new.rerouting.as_ref()?;
        let mut paths = SharedMap::differences(reads.map(|read| &read.paths.answers));
        if paths.any(|(_, paths)| {
            paths.old.zip(paths.new).is_some_and(|(old, new)| old.route != new.route)
        }) {
            return None;
        }
        let mut links = Coverage::shift(reads.map(|read| &*read.basis.coverage)).links;
        links.extend(rerouting.links.iter().cloned());
        let sections = reads.map(|read| &read.basis.network.sections);
        for (title, section) in sections.new.iter().filter(|(title, _)| title.as_str() != FIREWALL)
        {
            for (name, _) in
                SharedMap::differences(Pair::new(&sections.old.get(title)?.facts, &section.facts))
            {
                links.insert(describe(title).link_of(name)?);
            }
        }
        let routes = rerouting.routes.iter().map(|(destination, _)| *destination);
        // Either end of a connection is the destination of some of its packets.
        let narrower = |(to, from): &(IpNet, Option<IpNet>)| {
            from.filter(|from| from.prefix_len() > to.prefix_len()).unwrap_or(*to)
        };
        let local = rerouting.addresses.iter().map(|(_, local)| *local);
        let prefixes = routes.chain(rerouting.rules.iter().map(narrower)).chain(local).collect();
        Some(Self { prefixes, links, is_same: RefCell::default() })
    }

    /// Whether walking the new watch would give what walking the old one did, which left this footprint.
    /// `earlier` is the firewall of that time.
    pub(super) fn spares(
        &self,
        watches: Pair<&Watch>,
        footprint: &Footprint,
        earlier: &dyn Rules,
        walker: &Walker,
    ) -> bool {
        let Questions { addresses, links, listeners } = &footprint.questions;
        let probes = watches
            .map(|watch| watch.probes.iter().map(|probe| Probe { seen: None, ..probe.clone() }));
        let is_same = |subject: &Subject| {
            let compare = || match (earlier.part(subject), walker.rules.part(subject)) {
                (Some(Part::Chain(old)), Some(Part::Chain(new))) if Arc::ptr_eq(&old, &new) => true,
                (old, new) => old == new,
            };
            *self.is_same.borrow_mut().entry(subject.clone()).or_insert_with(compare)
        };
        !addresses.iter().any(|address| self.prefixes.overlaps((*address).into()))
            && !links.iter().any(|link| self.links.contains(link))
            && probes.old.eq(probes.new)
            && listeners.iter().all(|((transport, port), known)| {
                walker.host.listeners_on(*transport, *port) == *known
            })
            && footprint.met.iter().all(is_same)
    }
}
