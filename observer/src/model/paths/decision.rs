//! Retraces the kernel's walk through the policy rules for one path. A look-up returns only the
//! route, but a change has moved a path only if it lies on that walk.

use super::packet::Packet;
use super::path::ResolvedRoute;
use crate::model::network::Network;
use crate::model::network::prefixes::prefixes_around;
use crate::model::network::route::{MAIN_TABLE, RouteKind, Slot};
use crate::model::network::rule::{Rule, RuleAction};
use crate::model::pair::Pair;

/// A rule's priority, and whether the rule is new. The kernel puts a new rule behind those of the
/// same priority.
type Position = (u32, bool);

/// How the rules of one network led to a look-up's answer.
#[derive(Default)]
struct Decision<'a> {
    /// The rule that chose the route or refused the packet. It is `None` if no rule did either.
    rule: Option<(Position, &'a Rule)>,
    /// The slot of the route that refused the packet, such as a blackhole.
    refusal: Option<Slot>,
    /// The `goto` rules that were followed.
    jumps: Vec<(Position, &'a Rule)>,
    /// The tables that were asked, except by a rule that can suppress their answer.
    tables: Vec<u32>,
}

impl<'a> Decision<'a> {
    /// `route` is the kernel's answer in `network`, and `earlier` is the older of the two networks.
    fn retrace(
        packet: Packet,
        route: Option<&ResolvedRoute>,
        network: &'a Network,
        earlier: &Network,
    ) -> Self {
        let rules = network.rules.iter().filter(|rule| packet.matches(rule));
        let mut rules: Vec<(Position, &Rule)> =
            rules.map(|rule| ((rule.priority, !earlier.rules.contains(rule)), rule)).collect();
        rules.sort_by_key(|(position, _)| *position);
        let (mut decision, mut next_priority) = (Self::default(), 0);
        // A kernel that is built without policy routing has no rules, and asks `main`.
        if network.rules.is_empty() {
            decision.tables.push(MAIN_TABLE);
            decision.refusal = refusal_in(MAIN_TABLE, packet, network).filter(|_| route.is_none());
        }
        for (position, rule) in rules {
            let decides = match rule.action {
                _ if rule.priority < next_priority => false,
                RuleAction::Lookup(table) => decision.ask(table, rule, (packet, route), network),
                RuleAction::Goto(target) => {
                    // The kernel skips a `goto` whose target does not exist.
                    let is_target =
                        |other: &Rule| (other.ipv6, other.priority) == (rule.ipv6, target);
                    if network.rules.iter().any(is_target) {
                        next_priority = target;
                        decision.jumps.push((position, rule));
                    }
                    false
                }
                RuleAction::Nop | RuleAction::LookupVrf => false,
                _ => route.is_none(),
            };
            if decides {
                decision.rule = Some((position, rule));
                break;
            }
        }
        decision
    }

    /// Notes that `rule` asks a table, and returns whether that table gave the answer.
    fn ask(
        &mut self,
        table: u32,
        rule: &Rule,
        (packet, route): (Packet, Option<&ResolvedRoute>),
        network: &Network,
    ) -> bool {
        let suppressed: Option<u8> =
            rule.options.get("suppress_prefixlength").and_then(|length| length.parse().ok());
        self.tables.extend(suppressed.is_none().then_some(table));
        match route {
            Some(ResolvedRoute { slot, .. }) => {
                slot.table == table && Some(slot.destination.prefix_len()) > suppressed
            }
            None => {
                self.refusal = refusal_in(table, packet, network);
                self.refusal.is_some()
            }
        }
    }

    /// The position of the deciding rule. With none, the walk went past every rule.
    fn position(&self) -> Position {
        self.rule.map_or((u32::MAX, true), |(position, _)| position)
    }

    fn was_made_by(&self, rule: &Rule) -> bool {
        self.rule.is_some_and(|(_, deciding)| deciding == rule)
    }

    /// Whether this walk followed the `goto` rule past the rule that decides in `other`.
    fn jumps_past(&self, rule: &Rule, other: &Self) -> bool {
        let (priority, _) = other.position();
        matches!(rule.action, RuleAction::Goto(target) if priority < target)
            && self.jumps.iter().any(|(at, jump)| *jump == rule && *at < other.position())
    }

    fn asks_table_of(&self, rule: &Rule) -> bool {
        matches!(rule.action, RuleAction::Lookup(table) if self.tables.contains(&table))
    }
}

/// Returns the slot of the table's best route for the packet, if that route refuses it.
fn refusal_in(table: u32, packet: Packet, network: &Network) -> Option<Slot> {
    let best = prefixes_around(packet.to).find_map(|destination| {
        network
            .routes_at_any_metric(Slot { table, destination, from: None, tos: 0, metric: 0 })
            .next()
    })?;
    (best.kind != RouteKind::Throw && network.borrow_hops(best).is_empty()).then_some(best.slot)
}

/// The walks for one path before and after it moved.
pub struct Decisions<'a> {
    old: Decision<'a>,
    new: Decision<'a>,
    had_route: bool,
}

impl<'a> Decisions<'a> {
    pub fn new(
        packet: Packet,
        routes: Pair<Option<&ResolvedRoute>>,
        networks: Pair<&'a Network>,
    ) -> Self {
        Self {
            old: Decision::retrace(packet, routes.old, networks.old, networks.old),
            new: Decision::retrace(packet, routes.new, networks.new, networks.old),
            had_route: routes.old.is_some(),
        }
    }

    /// Whether the new answer took the path. Otherwise it stands behind the old one, and only
    /// caught the traffic that the old one let go.
    pub fn new_one_took_over(&self) -> bool {
        !self.had_route || self.new.position() < self.old.position()
    }

    /// Whether adding this rule moved the path.
    pub fn turn_on_adding(&self, rule: &Rule) -> bool {
        (self.new.was_made_by(rule) && self.new_one_took_over() && !self.old.asks_table_of(rule))
            || self.new.jumps_past(rule, &self.old)
    }

    /// Whether removing this rule moved the path.
    pub fn turn_on_removing(&self, rule: &Rule) -> bool {
        (self.old.was_made_by(rule) && !self.new.asks_table_of(rule))
            || self.old.jumps_past(rule, &self.new)
    }

    /// Whether the new walk asked this table.
    pub fn now_asks(&self, table: u32) -> bool {
        self.new.tables.contains(&table)
    }

    /// The slots of the routes that refused the packet before and after.
    pub fn refusals(&self) -> Pair<Option<Slot>> {
        Pair::new(self.old.refusal, self.new.refusal)
    }
}
