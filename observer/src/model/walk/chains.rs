//! Runs a packet through one base chain, and the chains that it jumps to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use super::extensions::{Effect, Translation};
use super::host::RouteQuery;
use super::operands::{CT_MARK, Matcher};
use super::outcome::{Layer, Place, Reason, StepResult};
use super::packet::{Packet, Tracking, Trip, Trips};
use super::rules::{BaseChain, IndexedChain, Part};
use super::value::{Field, Truth, Value};
use super::walker::Walker;
use crate::model::firewall::rule::{
    ElementValue, LINK_HEADER, META_MARK, NETWORK_HEADER, Nat, NatKind, Operand, Rule, Statement,
    Verdict,
};
use crate::model::firewall::subject::{Item, TableName};
use crate::model::firewall::text::words::address;
use crate::model::network::name::Name;
use crate::model::network::{Address, AddressScope};

/// The most rules that one walk runs, over all its branches and packets.
const MAX_WORK: usize = 1_000_000;
/// nftables allows 16 levels of jumps. iptables-legacy has no limit, and Calico comes near that.
const MAX_DEPTH: usize = 64;
/// The kinds of named object that can stop a rule: a quota, a limit and a connection limit.
const LIMITING_OBJECTS: [u32; 3] = [2, 4, 5];
const SYNPROXY_OBJECT: u32 = 10;

/// The ways in which branches come out of a rule or a chain.
#[derive(Default)]
struct Exits {
    /// They go on to the next rule.
    next: Trips,
    returned: Trips,
    /// They have their verdict for this base chain.
    decided: Trips,
}

/// What a statement does, if it does more than match.
enum Action<'a> {
    Effect(Effect),
    Verdict(Verdict),
    Inline {
        is_goto: bool,
        rules: &'a [Rule],
    },
    /// The rule ends here, as when a map has no such key.
    NoMatch,
}

impl Walker<'_> {
    /// Returns the branches after the chain. Those that it drops have ended.
    pub(super) fn run_base_chain(&self, base: &BaseChain, trip: Trip) -> Trips {
        let Some(chain) = self.chain(&base.table, &base.name) else {
            return unreadable(trip, &base.table, &base.name).into();
        };
        let Exits { returned, mut decided, .. } = self.run_chain(&chain, trip, 0);
        let policy = Reason::Rule(Place { chain: chain.clone(), index: None });
        decided.add_all(returned.then(|mut trip| {
            if base.hook.drops {
                return trip.blocked(policy.clone());
            } else if !chain.chain.rules.is_empty() && base.hook.kind.as_str() != "nat" {
                trip.note(StepResult::Ok, policy.clone());
            }
            trip
        }));
        decided
    }

    fn chain(&self, table: &TableName, name: &Name) -> Option<Arc<IndexedChain>> {
        match self.fetch(table.subject(Item::Chain(name.clone())))? {
            Part::Chain(chain) => Some(chain),
            _ => None,
        }
    }

    fn run_chain(&self, chain: &Arc<IndexedChain>, trip: Trip, depth: usize) -> Exits {
        let (from, to) = (trip.packet.ends.source.address, trip.packet.ends.destination.address);
        self.run_rules(chain.rules_for([from, to]), chain, trip, depth)
    }

    fn run_rules<'a>(
        &self,
        rules: impl Iterator<Item = (usize, &'a Rule)>,
        chain: &Arc<IndexedChain>,
        trip: Trip,
        depth: usize,
    ) -> Exits {
        let mut exits = Exits { next: trip.into(), ..Exits::default() };
        for (index, rule) in rules {
            let place = Place { chain: chain.clone(), index: Some(index) };
            for trip in std::mem::take(&mut exits.next).0 {
                self.work.set(self.work.get() + 1 + exits.next.0.len());
                if self.work.get() > MAX_WORK || depth > MAX_DEPTH {
                    let why = "the rules have too many branches to follow".into();
                    exits.decided.add(trip.lost_sight(Reason::Opaque(Layer::Firewall, why)));
                } else {
                    self.run_statements(&rule.statements, &place, trip, depth, &mut exits);
                }
            }
            if exits.next.0.is_empty() {
                break;
            }
        }
        let at_end = std::mem::take(&mut exits.next);
        exits.returned.add_all(at_end);
        exits
    }

    fn run_statements(
        &self,
        statements: &[Statement],
        place: &Place,
        mut trip: Trip,
        depth: usize,
        exits: &mut Exits,
    ) {
        let mut truth = Truth::Yes;
        for (at, statement) in statements.iter().enumerate() {
            let matcher = Matcher { walker: self, trip: &trip, table: &place.chain.table };
            let mut actions = match matcher.judge(statement) {
                Ok(Truth::No) => break,
                Ok(matched) => {
                    truth = truth & matched;
                    continue;
                }
                Err(actions) => actions,
            };
            actions.extend((truth == Truth::Maybe).then_some(Action::NoMatch));
            if actions.len() > 1 {
                trip.note(StepResult::Unknown, Reason::Rule(place.clone()));
            }
            // The branch that goes on untouched comes first, so that its steps are those shown.
            let others: Vec<Trip> = actions.iter().skip(1).map(|_| trip.clone()).collect();
            for (action, trip) in actions.into_iter().rev().zip(others.into_iter().chain([trip])) {
                if let Some(trip) = self.act(action, place, trip, depth, exits) {
                    self.run_statements(&statements[at + 1..], place, trip, depth, exits);
                }
            }
            return;
        }
        exits.next.add(trip);
    }

    /// Returns the branch if it goes on to the rule's next statement.
    fn act(
        &self,
        action: Action,
        place: &Place,
        mut trip: Trip,
        depth: usize,
        exits: &mut Exits,
    ) -> Option<Trip> {
        let rule = || Reason::Rule(place.clone());
        let mut called = |inner: Exits, is_goto: bool| {
            if is_goto { &mut exits.returned } else { &mut exits.next }.add_all(inner.returned);
            exits.decided.add_all(inner.decided);
            None
        };
        let decided = match action {
            Action::Verdict(ref verdict @ (Verdict::Jump(ref name) | Verdict::Goto(ref name))) => {
                match self.chain(&place.chain.table, name) {
                    Some(chain) => {
                        return called(
                            self.run_chain(&chain, trip, depth + 1),
                            matches!(verdict, Verdict::Goto(_)),
                        );
                    }
                    None => unreadable(trip, &place.chain.table, name),
                }
            }
            Action::Inline { is_goto, rules } => {
                let rules = rules.iter().map(|rule| (place.index.unwrap_or(0), rule));
                return called(self.run_rules(rules, &place.chain, trip, depth + 1), is_goto);
            }
            Action::NoMatch | Action::Verdict(Verdict::Continue) => {
                exits.next.add(trip);
                return None;
            }
            Action::Verdict(Verdict::Return) => {
                exits.returned.add(trip);
                return None;
            }
            Action::Verdict(Verdict::Accept) => {
                trip.note(StepResult::Ok, rule());
                trip
            }
            Action::Verdict(Verdict::Drop) | Action::Effect(Effect::Drop) => trip.blocked(rule()),
            Action::Verdict(Verdict::Queue) | Action::Effect(Effect::Opaque) => {
                trip.lost_sight(rule())
            }
            Action::Effect(Effect::Translate(translation)) => {
                self.translate(trip, &translation, place)
            }
            Action::Effect(effect) => {
                let Trip { packet, flow, .. } = &mut trip;
                match effect {
                    Effect::SetMark(mark) => packet.mark = mark,
                    Effect::SetConnectionMark(mark) if packet.tracking == Tracking::Tracked => {
                        flow.mark = mark
                    }
                    Effect::Untrack if packet.tracking == Tracking::Unseen => {
                        packet.tracking = Tracking::Untracked
                    }
                    Effect::Mangle => packet.is_mangled = true,
                    _ => {}
                }
                return Some(trip);
            }
        };
        exits.decided.add(decided);
        None
    }

    /// Decides the connection's NAT. The hook applies it once its chains have run.
    fn translate(
        &self,
        mut trip: Trip,
        Translation { kind, addresses, ports }: &Translation,
        place: &Place,
    ) -> Trip {
        let is_source = matches!(kind, NatKind::Source | NatKind::Masquerade);
        let old = if is_source { trip.packet.ends.source } else { trip.packet.ends.destination };
        let address = match (kind, addresses) {
            (NatKind::Masquerade, _) => self.masquerade_address(&trip.packet),
            (NatKind::Redirect, _) => self.redirect_address(&trip.packet),
            (_, Some((first, last))) if first == last || is_source => Some(*first),
            (_, Some(_)) => None,
            (_, None) => Some(old.address),
        };
        let port = match *ports {
            Some((first, last)) if old.port.is_between(first, last) != Truth::Yes => {
                Field::between(first, last, 2)
            }
            _ => old.port,
        };
        let Some(address) = address.filter(|_| is_source || port.low == port.high) else {
            return trip.lost_sight(Reason::Rule(place.clone()));
        };
        let translated = &mut trip.flow.translated;
        let end = if is_source { &mut translated.source } else { &mut translated.destination };
        (end.address, end.port) = (address, port);
        trip.flow.is_bound[usize::from(is_source)] = true;
        let port = (port.low == port.high).then_some(port.low as u16);
        trip.note(
            StepResult::Ok,
            Reason::Translated { place: place.clone(), is_source, address, port },
        );
        trip
    }

    /// The address of the outgoing link. IPv4 prefers one in the next hop's subnet.
    fn masquerade_address(&self, packet: &Packet) -> Option<IpAddr> {
        let (link, to) = (packet.output.as_ref()?.link.id, packet.ends.destination.address);
        let picked = || {
            self.host.route(RouteQuery { output: Some(link), ..RouteQuery::to(to) }).ok()?.source
        };
        let (addresses, next_hop) = (self.host.addresses(Some(link)), packet.gateway.unwrap_or(to));
        let usable = || {
            addresses
                .iter()
                .filter(|address| address.ip().is_ipv4() && address.scope == AddressScope::Global)
        };
        let nearest =
            usable().find(|address| address.id.cidr.contains(&next_hop)).or(usable().next());
        nearest.filter(|_| to.is_ipv4()).map(Address::ip).or_else(picked)
    }

    /// The first address of the incoming link, or loopback for the node's own packet.
    fn redirect_address(&self, packet: &Packet) -> Option<IpAddr> {
        let Some(input) = &packet.input else {
            return Some(if packet.is_ipv6() {
                Ipv6Addr::LOCALHOST.into()
            } else {
                Ipv4Addr::LOCALHOST.into()
            });
        };
        let addresses = self.host.addresses(Some(input.link.id));
        addresses.iter().map(Address::ip).find(|ip| ip.is_ipv6() == packet.is_ipv6())
    }
}

fn unreadable(trip: Trip, table: &TableName, chain: &Name) -> Trip {
    trip.lost_sight(Reason::Opaque(Layer::Firewall, format!("{table} {chain} cannot be read")))
}

impl Matcher<'_> {
    /// Returns whether a match matches, or else each action that the statement can take.
    fn judge(self, statement: &Statement) -> Result<Truth, Vec<Action<'_>>> {
        let effect = |effect: Effect| Err(vec![Action::Effect(effect)]);
        match statement {
            Statement::Compare { left, relation, right } => {
                Ok(self.compare(left, *relation, right))
            }
            Statement::Range { left, is_negated, first, last } => {
                Ok(self.is_in_range(left, first, last, *is_negated))
            }
            Statement::Lookup { key, is_negated, set } => Ok(self.is_in_set(key, set, *is_negated)),
            Statement::Extension(extension) if !extension.is_target => Ok(self.matches(extension)),
            Statement::Extension(target) => match self.effect_of_target(target) {
                Effect::Nothing => Ok(Truth::Yes),
                other => effect(other),
            },
            Statement::Limit(_) | Statement::Quota { .. } | Statement::ConnectionCount { .. } => {
                Ok(Truth::Maybe)
            }
            Statement::UseObject { kind, .. } if LIMITING_OBJECTS.contains(kind) => {
                Ok(Truth::Maybe)
            }
            Statement::UseObject { kind: SYNPROXY_OBJECT, .. }
            | Statement::Queue { .. }
            | Statement::Unknown(_) => effect(Effect::Opaque),
            Statement::UpdateSet { set, element, .. } => {
                self.walker.note_addition(&set.name);
                let only_counts = element
                    .statements
                    .iter()
                    .chain(&set.statements)
                    .all(|inner| *inner == Statement::Counter);
                Ok(if only_counts { Truth::Yes } else { Truth::Maybe })
            }
            Statement::Counter
            | Statement::Last
            | Statement::Log(_)
            | Statement::Offload { .. }
            | Statement::UseObject { .. } => Ok(Truth::Yes),
            Statement::Verdict(verdict) => Err(vec![Action::Verdict(verdict.clone())]),
            Statement::VerdictMap { key, set } => {
                let action = |found: Option<ElementValue>| match found {
                    Some(ElementValue::Verdict(verdict)) => Action::Verdict(verdict),
                    Some(_) => Action::Effect(Effect::Opaque),
                    None => Action::NoMatch,
                };
                self.mapped(key, set).map_or(effect(Effect::Opaque), |all| {
                    Err(all.into_iter().map(action).collect())
                })
            }
            Statement::Inline { is_goto, rules } => {
                Err(vec![Action::Inline { is_goto: *is_goto, rules }])
            }
            Statement::Reject { .. } => effect(Effect::Drop),
            Statement::NoTrack => effect(Effect::Untrack),
            Statement::Assign { target, value } => {
                Err(self.values(value).iter().map(|value| self.assignment(target, value)).collect())
            }
            Statement::Nat(nat) => Err(self.translations(nat)),
        }
    }

    fn assignment(self, target: &Operand, value: &Value) -> Action<'static> {
        let number =
            value.bytes().and_then(|bytes| Some(u32::from_ne_bytes(*bytes.first_chunk()?)));
        let addresses_start = if self.trip.packet.is_ipv6() { 8 } else { 12 };
        Action::Effect(match (target, number) {
            _ if *value == Value::Absent => return Action::NoMatch,
            (Operand::Meta(META_MARK), Some(mark)) => Effect::SetMark(mark),
            (Operand::Conntrack { key: CT_MARK, .. }, Some(mark)) => {
                Effect::SetConnectionMark(mark)
            }
            (Operand::Meta(META_MARK) | Operand::Conntrack { key: CT_MARK, .. }, None) => {
                Effect::Opaque
            }
            (Operand::Payload { header: NETWORK_HEADER, offset, .. }, _)
                if *offset < addresses_start =>
            {
                Effect::Mangle
            }
            // A write to an address or a port is NAT that connection tracking knows nothing of.
            (
                Operand::Payload { header: LINK_HEADER | NETWORK_HEADER, .. }
                | Operand::Payload { offset: 0..4, .. },
                _,
            ) => Effect::Opaque,
            _ => Effect::Nothing,
        })
    }

    fn translations(self, nat: &Nat) -> Vec<Action<'static>> {
        /// With this flag, only the prefix of the address changes.
        const NETMAP: u32 = 64;
        let is_ipv6 = self.trip.packet.is_ipv6();
        if nat.family.is_some_and(|family| family == if is_ipv6 { 2 } else { 10 }) {
            return vec![Action::NoMatch];
        } else if nat.kind == NatKind::TransparentProxy || nat.flags & NETMAP != 0 {
            return vec![Action::Effect(Effect::Opaque)];
        }
        // Each alternative is the first of a range, with its last where the rule has one.
        let alternatives = |operands: &[Operand]| -> Vec<Option<(Value, Value)>> {
            let last = operands.get(1).and_then(|last| self.values(last).pop());
            let range = |first: Value| Some((first.clone(), last.clone().unwrap_or(first)));
            operands
                .first()
                .map_or(vec![None], |first| self.values(first).into_iter().map(range).collect())
        };
        let length = if is_ipv6 { 16 } else { 4 };
        let port = |bytes: &[u8]| Some(u16::from_be_bytes(*bytes.first_chunk()?));
        let translation = |addresses: &Option<(Value, Value)>, ports: &Option<(Value, Value)>| {
            let mut translation = Translation { kind: nat.kind, addresses: None, ports: None };
            if let Some((first, last)) = addresses {
                let (first, last) = (first.bytes()?, last.bytes()?);
                translation.addresses =
                    Some((address(first.get(..length)?)?, address(last.get(..length)?)?));
                // A map can give the port with the address.
                translation.ports = port(&first[length..]).zip(port(&last[length..]));
            }
            if let Some((first, last)) = ports {
                translation.ports = Some((port(&first.bytes()?)?, port(&last.bytes()?)?));
            }
            Some(Effect::Translate(translation))
        };
        let (mut actions, all_ports) = (Vec::new(), alternatives(&nat.ports));
        for addresses in alternatives(&nat.addresses) {
            for ports in &all_ports {
                actions.push(
                    match addresses.iter().chain(ports).any(|(first, _)| *first == Value::Absent) {
                        true => Action::NoMatch,
                        false => {
                            Action::Effect(translation(&addresses, ports).unwrap_or(Effect::Opaque))
                        }
                    },
                );
            }
        }
        actions
    }
}
