//! Predicts the kernel's route look-ups in a network that exists only as a plan.

use ipnet::IpNet;

use crate::model::network::prefixes::prefixes_around;
use crate::model::network::route::{Hop, MAIN_TABLE, Route, RouteKind, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::network::{LinkId, Network};
use crate::model::paths::packet::Packet;

/// A table and a destination, which together hold the routes of every metric.
pub(super) type Prefix = (u32, IpNet);

pub(super) fn routes_to(network: &Network, prefix: Prefix) -> impl Iterator<Item = &Route> {
    let (table, destination) = prefix;
    let slots = network.routes.range(Slot { table, destination, from: None, tos: 0, metric: 0 }..);
    let slots = slots.take_while(move |(slot, _)| (slot.table, slot.destination) == prefix);
    slots.flat_map(|(_, routes)| routes)
}

/// How far a packet gets, from worst to best.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Reach {
    NoRoute,
    NoCarrier,
    Leaves,
}

/// A look-up for one packet.
#[derive(Clone, Copy)]
pub(super) struct Lookup<'a> {
    pub(super) network: &'a Network,
    pub(super) packet: Packet,
    /// If this is set, only direct routes through this link count, as when the kernel checks the
    /// gateway of a new route.
    pub(super) link: Option<LinkId>,
}

impl<'a> Lookup<'a> {
    pub(super) fn reach(self) -> Reach {
        let has_carrier = |hop: &Hop| {
            // A bridge has carrier until it gets its first port, but leads nowhere without one.
            let links = &self.network.links;
            let has_port = || links.values().any(|port| port.master == Some(hop.link));
            let link = links.get(&hop.link).filter(|link| link.up && link.carrier);
            link.is_some_and(|link| !link.is_bridge() || has_port())
        };
        match self.route().map(|route| (route.kind, self.network.borrow_hops(route))) {
            Some((RouteKind::Unicast, hops)) if hops.iter().any(has_carrier) => Reach::Leaves,
            Some((RouteKind::Unicast, hops)) if !hops.is_empty() => Reach::NoCarrier,
            Some((RouteKind::Local, _)) => Reach::Leaves,
            _ => Reach::NoRoute,
        }
    }

    /// Follows the rules to the route that decides, which may be one that rejects.
    pub(super) fn route(self) -> Option<&'a Route> {
        let mut rules = self
            .network
            .rules
            .iter()
            .filter(|rule| rule.ipv6 == self.packet.to.is_ipv6())
            .peekable();
        // A kernel without policy routing has no rules.
        if rules.peek().is_none() {
            return self.in_table(MAIN_TABLE);
        }
        let output = self.link.and_then(|id| self.network.name_of(id));
        let mut rules: Vec<&Rule> =
            rules.filter(|rule| self.packet.matches_when_bound(rule, output)).collect();
        rules.sort_by_key(|rule| (rule.priority, rule.rank()));
        let mut lowest = 0;
        for rule in rules {
            match rule.action {
                _ if rule.priority < lowest => {}
                // Outside a VRF only an inverted `l3mdev` rule applies, and it looks `main` up.
                RuleAction::Lookup(_) | RuleAction::LookupVrf => {
                    let table = if let RuleAction::Lookup(table) = rule.action {
                        table
                    } else {
                        MAIN_TABLE
                    };
                    let longest = rule.options.get("suppress_prefixlength");
                    let longest: Option<u8> = longest.and_then(|length| length.parse().ok());
                    let route = self.in_table(table).filter(|route| {
                        route.hops.is_empty() || Some(route.slot.destination.prefix_len()) > longest
                    });
                    if route.is_some() {
                        return route;
                    }
                }
                RuleAction::Goto(target) => {
                    // A `goto` does nothing while no rule has its target as priority.
                    let mut all = self.network.rules.iter();
                    if all.any(|other| (other.ipv6, other.priority) == (rule.ipv6, target)) {
                        lowest = target;
                    }
                }
                RuleAction::Nop => {}
                _ => return None,
            }
        }
        None
    }

    pub(super) fn in_table(self, table: u32) -> Option<&'a Route> {
        let is_usable = |hop: &Hop| {
            self.network.links.get(&hop.link).is_some_and(|link| link.up)
                && self.link.is_none_or(|link| (hop.link, hop.gateway) == (link, None))
        };
        let is_candidate = |route: &&Route| {
            let hops = self.network.borrow_hops(route);
            // IPv4 leaves out every route with the scope `global` when it checks a gateway.
            let is_left_out = (self.link.is_some() && self.packet.to.is_ipv4())
                && route.attributes.as_ref().is_some_and(|attributes| attributes.scope == 0);
            (route.slot.tos == 0 && route.slot.from.is_none() && !is_left_out)
                && (hops.is_empty() || hops.iter().any(is_usable))
        };
        let mut routes = prefixes_around(self.packet.to)
            .flat_map(|prefix| routes_to(self.network, (table, prefix)));
        routes.find(is_candidate).filter(|route| route.kind != RouteKind::Throw)
    }
}
