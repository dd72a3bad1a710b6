//! Where routing can have changed between two reads. Paths and walks that stay clear of that are not repeated.
//!
//! This goes by what differs between the two reads, and not by events. A routing daemon's routes are in
//! neither, so a poll repeats everything.

use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::net::{IpAddr, Ipv4Addr};

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use crate::model::facts::delta::Delta;
use crate::model::network::name::Name;
use crate::model::network::prefixes::needs_link;
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{Address, Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::shared::{SharedMap, SharedSet};

#[derive(Clone, Debug, Default)]
pub struct Rerouting {
    /// The destination and the table of each route that has changed, or whose link has.
    pub routes: BTreeSet<(IpNet, u32)>,
    /// The packets that a changed rule can select: their destination, and their source if the rule names one.
    pub rules: BTreeSet<(IpNet, Option<IpNet>)>,
    /// The addresses that have changed, each with the prefix that it makes the node's own.
    pub addresses: Vec<(Address, IpNet)>,
    /// The links that have come or gone, or have changed in what decides where packets go.
    pub links: HashSet<Name>,
}

impl Rerouting {
    pub(super) fn between(networks: Pair<&Network>, delta: &Delta) -> Self {
        let (mut rerouting, mut ids) = (Self::default(), BTreeSet::<LinkId>::new());
        let state = |link: &Link| {
            (
                link.name.clone(),
                link.kind.clone(),
                link.up,
                link.carrier,
                link.master,
                link.sysctls.values,
            )
        };
        for (id, links) in SharedMap::differences(networks.map(|network| &network.links)) {
            if links.old.map(state) != links.new.map(state) {
                rerouting.links.extend(links.into_iter().flatten().map(|link| link.name.clone()));
                ids.extend(links.old.and(links.new).and(Some(*id)));
            }
        }
        let slots = delta.slots.iter().copied().chain(networks.new.slots_through(&ids));
        rerouting.routes = slots.map(|slot| (slot.destination, slot.table)).collect();
        for (_, addresses) in Network::changed_addresses(networks) {
            for (address, network) in addresses.into_iter().zip(networks) {
                let address = address.filter(|address| !needs_link(address.ip()));
                rerouting
                    .addresses
                    .extend(address.map(|address| (*address, network.made_local_by(address))));
            }
        }
        rerouting.rules = selected_by_changed_rules(networks).collect();
        rerouting
    }
}

fn selected_by_changed_rules(
    networks: Pair<&Network>,
) -> impl Iterator<Item = (IpNet, Option<IpNet>)> {
    let changed =
        SharedSet::unshared(networks.map(|network| &network.rules)).filter_map(
            |rules| match rules {
                Pair { old: Some(old), new: Some(new) } if old.has_attributes_of(new) => None,
                Pair { old, new } => old.or(new),
            },
        );
    // A `goto` acts only while some rule has its target as priority.
    let targets = LazyCell::new(move || -> HashSet<u32> {
        let target = |rule: &Rule| {
            if let RuleAction::Goto(target) = rule.action { Some(target) } else { None }
        };
        networks.new.rules.iter().filter_map(target).collect()
    });
    changed.map(move |rule| {
        let family =
            if rule.ipv6 { IpNet::V6(Ipv6Net::default()) } else { IpNet::V4(Ipv4Net::default()) };
        // A packet that leaves its source to the kernel is looked up from this address.
        let from = rule.from.filter(|from| !from.contains(&IpAddr::V4(Ipv4Addr::UNSPECIFIED)));
        match rule.inverted || targets.contains(&rule.priority) {
            true => (family, None),
            false => (rule.to.unwrap_or(family), from),
        }
    })
}
