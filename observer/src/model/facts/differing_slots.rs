//! Where the routes of two networks give different facts. A route's key costs far more to make than
//! two routes to compare.

use std::collections::BTreeSet;

use crate::model::network::route::{Hop, Route, Slot};
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::subset::Subset;

/// The others are known to give the same facts, unless `among` is any.
pub fn differing_slots(networks: Pair<&Network>, among: &Subset<Slot>) -> BTreeSet<Slot> {
    let mut same_link: Option<Pair<LinkId>> = None;
    let slots = Network::slots_among(networks, among);
    let differing = slots.filter(|(_, routes)| !give_same_facts(*routes, networks, &mut same_link));
    differing.map(|(slot, _)| *slot).collect()
}

/// The same for a read that took all routes but those in `read_slots` from the one before.
pub fn changed_slots(
    Pair { old, new }: Pair<&Network>,
    read_slots: &Subset<Slot>,
) -> BTreeSet<Slot> {
    let is_same = |(a, b): (&Link, &Link)| a.id == b.id && a.name == b.name;
    // On a container host, comparing all routes costs less than comparing the links.
    let is_enough = new.routes.len() > new.links.len()
        && old.nexthops == new.nexthops
        && old.links.len() == new.links.len()
        && old.links.values().zip(new.links.values()).all(is_same);
    differing_slots(Pair::new(old, new), if is_enough { read_slots } else { &Subset::ANY })
}

/// `same_link` is the last pair of ids that was found to have one name.
fn give_same_facts(
    Pair { old, new }: Pair<&[Route]>,
    Pair { old: before, new: now }: Pair<&Network>,
    same_link: &mut Option<Pair<LinkId>>,
) -> bool {
    let mut is_same_hop = |(a, b): (&Hop, &Hop)| {
        let links = Some(Pair::new(a.link, b.link));
        if *same_link != links {
            *same_link = links.filter(|_| before.name_of(a.link) == now.name_of(b.link));
        }
        same_link.is_some() && a.gateway == b.gateway && a.weight == b.weight
    };
    let is_same = |(a, b): (&Route, &Route)| {
        let (hops, others) = (before.borrow_hops(a), now.borrow_hops(b));
        (a.kind, a.source, a.protocol, hops.len()) == (b.kind, b.source, b.protocol, others.len())
            && (a.options.len() + b.options.len() == 0 || a.options == b.options)
            && hops.iter().zip(others.iter()).all(&mut is_same_hop)
    };
    old.len() == new.len() && old.iter().zip(new).all(is_same)
}
