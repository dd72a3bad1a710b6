//! Finds the slots in which the routes of two networks give different facts.
//!
//! Making a route's key costs far more than comparing two routes, so keys are made only for these
//! slots.

use std::collections::BTreeSet;

use crate::model::network::route::{Hop, Route, Slot};
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::subset::Subset;

/// Returns the slots whose facts differ. Only the slots in `among` are compared, so the caller must
/// know that all others are equal.
pub fn differing_slots(networks: Pair<&Network>, among: &Subset<Slot>) -> BTreeSet<Slot> {
    let mut same_link: Option<Pair<LinkId>> = None;
    let slots = Network::slots_among(networks, among);
    let differing = slots.filter(|(_, routes)| !give_same_facts(*routes, networks, &mut same_link));
    differing.map(|(slot, _)| *slot).collect()
}

/// Like `differing_slots`, for two successive reads. The new read asked the kernel only for
/// `read_slots`, and copied all other routes from the old read.
pub fn changed_slots(
    Pair { old, new }: Pair<&Network>,
    read_slots: &Subset<Slot>,
) -> BTreeSet<Slot> {
    let is_same_link = |(a, b): (&Link, &Link)| a.id == b.id && a.name == b.name;
    // On a container host, comparing all routes costs less than comparing the links.
    let only_read_slots = new.routes.len() > new.links.len()
        && old.nexthops == new.nexthops
        && old.links.len() == new.links.len()
        && old.links.values().zip(new.links.values()).all(is_same_link);
    differing_slots(Pair::new(old, new), if only_read_slots { read_slots } else { &Subset::ANY })
}

/// Whether two lists of routes give the same facts. `same_link` caches the last pair of link ids
/// that turned out to have the same name.
fn give_same_facts(
    Pair { old, new }: Pair<&[Route]>,
    Pair { old: old_network, new: new_network }: Pair<&Network>,
    same_link: &mut Option<Pair<LinkId>>,
) -> bool {
    let mut is_same_hop = |(a, b): (&Hop, &Hop)| {
        let links = Some(Pair::new(a.link, b.link));
        if *same_link != links {
            *same_link =
                links.filter(|_| old_network.name_of(a.link) == new_network.name_of(b.link));
        }
        same_link.is_some() && a.gateway == b.gateway && a.weight == b.weight
    };
    let is_same = |(a, b): (&Route, &Route)| {
        let (old_hops, new_hops) = (old_network.borrow_hops(a), new_network.borrow_hops(b));
        (a.kind, a.source, a.protocol, old_hops.len())
            == (b.kind, b.source, b.protocol, new_hops.len())
            && (a.options.len() + b.options.len() == 0 || a.options == b.options)
            && old_hops.iter().zip(new_hops.iter()).all(&mut is_same_hop)
    };
    old.len() == new.len() && old.iter().zip(new).all(is_same)
}
