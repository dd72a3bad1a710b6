//! Finds the packets that a plan can route otherwise than the present network does.
//!
//! A look-up goes through every policy rule, so predicting every path of a large node would cost more
//! than all the rest of a plan.

use std::collections::HashSet;

use ipnet::IpNet;

use crate::model::network::prefixes::prefixes_around;
use crate::model::network::route::{Route, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{Link, LinkId, Network};
use crate::model::pair::Pair;
use crate::model::paths::packet::Packet;

/// What a look-up reads, and two networks do not have in common.
pub(super) struct RoutingDifferences<'a> {
    /// The destinations of the routes that differ, or that lead through a link that differs.
    prefixes: HashSet<IpNet>,
    rules: Vec<&'a Rule>,
    /// Whether the rules differ in a way that can matter to any packet, such as in their order.
    is_global: bool,
}

impl<'a> RoutingDifferences<'a> {
    pub(super) fn between(Pair { old, new }: Pair<&'a Network>) -> Self {
        let both_ways = [(old, new), (new, old)];
        let links: HashSet<LinkId> =
            both_ways.into_iter().flat_map(|(one, other)| links_only_in(one, other)).collect();
        let (mut prefixes, mut rules) = (HashSet::new(), Vec::new());
        let mut is_global = shared_rules(old, new) != shared_rules(new, old);
        for (one, other) in both_ways {
            let is_target = |rule: &Rule| {
                one.rules.iter().any(|goto| goto.action == RuleAction::Goto(rule.priority))
            };
            let is_same = |(route, twin): (&Route, &Route)| {
                let hops = one.borrow_hops(route);
                (route == twin && hops == other.borrow_hops(twin))
                    && !hops.iter().any(|hop| links.contains(&hop.link))
            };
            let differs = |slot: &&Slot| {
                let (routes, twins) = (one.routes_in(slot), other.routes_in(slot));
                routes.len() != twins.len() || !routes.iter().zip(twins).all(is_same)
            };
            prefixes.extend(one.routes.keys().filter(differs).map(|slot| slot.destination));
            for rule in one.rules.iter().filter(|rule| !other.rules.contains(*rule)) {
                // A `goto` works only while its target exists, and a family with no rule uses `main`.
                is_global |=
                    is_target(rule) || other.rules.iter().all(|known| known.ipv6 != rule.ipv6);
                rules.push(rule);
            }
        }
        Self { prefixes, rules, is_global }
    }

    /// If this is false, a `Lookup` of the packet finds the same route and links in both networks.
    pub(super) fn concern(&self, packet: Packet) -> bool {
        self.is_global
            || prefixes_around(packet.to).any(|prefix| self.prefixes.contains(&prefix))
            || self
                .rules
                .iter()
                .any(|rule| rule.ipv6 == packet.to.is_ipv6() && packet.matches(rule))
    }
}

/// The links of `one` that `other` lacks or has in another state, and their masters, since a bridge
/// leads nowhere without a port.
fn links_only_in<'a>(one: &'a Network, other: &'a Network) -> impl Iterator<Item = LinkId> {
    let state = |link: &'a Link| (&link.name, &link.kind, link.up, link.carrier, link.master);
    let differs = move |link: &&'a Link| other.links.get(&link.id).map(state) != Some(state(link));
    one.links.values().filter(differs).flat_map(|link| [link.id].into_iter().chain(link.master))
}

/// The rules that both networks have, as a look-up in `one` meets them. A rule's rank and whether it
/// is for VRFs are no part of its identity.
fn shared_rules<'a>(one: &'a Network, other: &Network) -> Vec<(&'a Rule, bool)> {
    let mut rules: Vec<&Rule> =
        one.rules.iter().filter(|rule| other.rules.contains(*rule)).collect();
    rules.sort_by_key(|rule| (rule.ipv6, rule.priority, rule.rank()));
    let is_for_vrfs = |rule: &Rule| rule.attributes.0.first().is_some_and(|first| first.l3mdev);
    rules.into_iter().map(|rule| (rule, is_for_vrfs(rule))).collect()
}

#[cfg(test)]
mod tests {
    use super::super::lookup::Lookup;
    use super::*;
    use crate::model::fixture::{self, WAN, link, route};
    use crate::model::network::attributes::{RuleAttributes, Unkeyed};
    use crate::model::network::route::MAIN_TABLE;

    const PREFIXES: [&str; 5] =
        ["0.0.0.0/0", "10.0.0.0/8", "10.1.0.0/16", "10.2.0.0/16", "172.16.0.0/16"];

    /// Makes one change to a link, a route or a rule.
    fn change(network: &mut Network, random: &mut fastrand::Rng) {
        let (id, prefix) = (random.choice([WAN, 3, 4]).unwrap(), random.choice(PREFIXES).unwrap());
        let mut route = route(prefix, "192.0.2.1", id);
        route.slot.table = random.choice([MAIN_TABLE, 7]).unwrap();
        let rule = Rule {
            ipv6: false,
            priority: random.u32(1..4),
            inverted: false,
            from: None,
            to: prefix.parse().ok(),
            input: None,
            output: None,
            options: Default::default(),
            action: match random.u8(..5) {
                0 => RuleAction::Goto(3),
                _ => RuleAction::Lookup(route.slot.table),
            },
            attributes: Unkeyed(
                [RuleAttributes { rank: random.u32(..), ..Default::default() }].into(),
            ),
        };
        match (random.u8(..9), network.links.get_mut(&id).unwrap()) {
            (0, link) => link.up ^= true,
            (1, link) => link.carrier ^= true,
            (2, link) => link.master = link.master.xor(Some(4)),
            (3, _) => drop(network.routes.remove(&route.slot)),
            (4 | 5, _) => network.add_route(route),
            (6, _) => network.rules.retain(|known| known.priority != rule.priority),
            _ => {
                network.rules.remove(&rule);
                network.rules.insert(rule);
            }
        }
    }

    #[test]
    fn a_packet_that_no_difference_concerns_is_routed_alike() {
        let (mut random, mut spared) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let mut old = fixture::node(&[link(3, "lan0", "dummy"), link(4, "br0", "bridge")], &[]);
            (0..random.u8(..30)).for_each(|_| change(&mut old, &mut random));
            let mut new = old.clone();
            change(&mut new, &mut random);
            let differences = RoutingDifferences::between(Pair::new(&old, &new));
            for to in ["10.1.0.1", "10.2.0.1", "10.3.0.1", "172.16.0.1", "8.8.8.8"] {
                let packet = Packet::to(to.parse().unwrap());
                if !differences.concern(packet) {
                    let [old, new] =
                        [&old, &new].map(|network| Lookup { network, packet, link: None });
                    assert!(old.route() == new.route() && old.reach() == new.reach(), "{to}");
                    spared += 1;
                }
            }
        }
        assert!(spared > 10_000, "only {spared} look-ups were spared");
    }
}
