//! Walks every probe of the watchlist, and finds the targets that no longer pass.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;

use super::gathering::{Gatherer, Watches};
use super::watchlist::{Deed, Footprint, Probe, Role, Target, Watch, Watchlist};
use crate::model::attribution::actor::Cause;
use crate::model::firewall::ownership::{self, DockerBridges, Treatment, lists_virtual_addresses};
use crate::model::firewall::ruleset::Interest;
use crate::model::firewall::subject::Subject;
use crate::model::network::list_reading::list_text;
use crate::model::network::name::Name;
use crate::model::network::route::Slot;
use crate::model::network::section::{DNS, NAME_SERVERS};
use crate::model::owners::table::ChainRole;
use crate::model::pair::Pair;
use crate::model::walk::connection::{Connection, Origin};
use crate::model::walk::outcome::{
    Layer, Reason, Step, StepResult, Turn, Verdict, Walk, last_route,
};
use crate::model::walk::rules::{Part, Snapshot};

/// The renewed watchlist, with what one read has found of each target.
#[derive(Default)]
pub struct Survey {
    pub list: Watchlist,
    /// A target is missing here if it could not be judged. `None` says that it is not harmed.
    pub results: BTreeMap<Target, Option<Block>>,
    /// The changes to plumbing that the read knew of.
    pub plumbing: Vec<Deed>,
    /// The addresses at which Kubernetes' API server has clients, if the node runs one.
    pub api_server: Option<BTreeSet<IpAddr>>,
    /// The floating addresses whose program has just removed them, and has since exited.
    pub given_up: Vec<IpAddr>,
}

impl Survey {
    /// Whether a service that passed at the last read is blocked, and is not known to have clients.
    pub fn newly_blocks_an_unused_service(&self) -> bool {
        self.list.watches.iter().any(|(target, watch)| {
            matches!(target, Target::Service { .. })
                && matches!(self.results.get(target), Some(Some(block)) if !block.is_new)
                && watch.harm.is_none()
                && !watch.is_in_use()
        })
    }
}

/// Why a connection is blocked.
#[derive(Clone, Debug)]
pub struct Block {
    pub step: Step,
    /// The address that the blocked packet is for, or that it comes from if it is for this node.
    pub remote: IpAddr,
    /// The route that the connection last took.
    pub route: Option<Slot>,
    /// The chains and sets whose change since the earlier firewall has blocked it.
    pub culprits: Vec<Subject>,
    /// The chains and sets on its way, if there is no earlier firewall to try, as after a restart.
    pub suspects: Option<Vec<Subject>>,
    /// Who has written to the culprits, for one that is not compared.
    pub writer: Option<Cause>,
    /// Whether the connection is new to the list. It then counts only if a change is found behind it.
    pub is_new: bool,
}

impl Block {
    /// Returns `None` unless the walk is blocked.
    pub fn new(connection: &Connection, walk: &Walk, culprits: Vec<Subject>) -> Option<Self> {
        let step = walk.obstacle()?.clone();
        let is_inbound =
            connection.needs.ends_here || matches!(step.turn, Turn::Reply | Turn::Answer);
        let from_outside = connection
            .from
            .filter(|_| is_inbound && !matches!(connection.origin, Origin::Node { .. }));
        Some(Self {
            step,
            remote: from_outside.unwrap_or(connection.to.ip()),
            route: last_route(&walk.steps).flatten(),
            culprits,
            suspects: None,
            writer: None,
            is_new: false,
        })
    }
}

enum Outcome {
    Passes,
    /// It is blocked, and that is no harm.
    Excused,
    Unknown,
    Blocked(Walk),
}

impl Gatherer<'_> {
    /// `has_drift` says whether the firewall may differ from the accepted one.
    pub fn survey(&self, old: &Watchlist, plumbing: Vec<Deed>, has_drift: bool) -> Survey {
        let mut watches = Watches::new();
        self.add_ways_out(&old.watches, &mut watches);
        self.add_services(&old.watches, &mut watches);
        self.add_workloads(&old.watches, &mut watches, &plumbing);
        self.add_published_ports(old, &mut watches);
        let mut results: BTreeMap<Target, Option<Block>> = BTreeMap::new();
        let mut footprints: BTreeMap<Target, Arc<Footprint>> = BTreeMap::new();
        let none = Snapshot::default();
        let earlier = old.rules.as_deref().unwrap_or(&none);
        let disturbance =
            self.disturbance.as_ref().filter(|_| earlier.frame == *self.walker.rules.frame());
        for (target, watch) in &mut watches {
            let spared = old.footprints.get(target).zip(old.watches.get(target)).filter(
                |(footprint, known)| {
                    disturbance.is_some_and(|changes| {
                        changes.spares(Pair::new(known, watch), footprint, earlier, self.walker)
                    })
                },
            );
            let result = if let Some((footprint, _)) = spared {
                footprints.insert(target.clone(), footprint.clone());
                Some(None)
            } else {
                let (mut met, _) = (Vec::new(), self.walker.host.take_questions());
                let result = self.judge(target, watch, (old.rules.as_deref(), &mut met));
                let footprint = Footprint { questions: self.walker.host.take_questions(), met };
                // A target that was judged without a walk has left no trace of what that depended on.
                if matches!(result, Some(None))
                    && watch.harm.is_none()
                    && !footprint.questions.addresses.is_empty()
                {
                    footprints.insert(target.clone(), footprint.into());
                }
                result
            };
            let openers = match (target, old.accepted_rules.as_ref().filter(|_| has_drift)) {
                (Target::Service { .. }, Some(accepted)) if watch.harm.is_none() => {
                    self.openers(watch, accepted)
                }
                _ => Vec::new(),
            };
            // The read that finds it blocked again needs to know how it passed before.
            if !matches!(result, Some(Some(_))) {
                watch.passes_by_drift =
                    !openers.is_empty() && openers.iter().all(|culprits| !culprits.is_empty());
            }
            let first = openers.into_iter().find(|culprits| !culprits.is_empty());
            watch.opened_by = first.iter().flatten().map(Subject::to_name).collect();
            results.extend(result.map(|result| (target.clone(), result)));
        }
        Survey {
            list: Watchlist {
                watches,
                rules: None,
                accepted_rules: old.accepted_rules.clone(),
                footprints,
            },
            results,
            plumbing,
            api_server: self.census.api_server(),
            given_up: Vec::new(),
        }
    }

    /// `met` gets the chains and sets that the walks meet.
    fn judge(
        &self,
        target: &Target,
        watch: &mut Watch,
        (earlier, met): (Option<&Snapshot>, &mut Vec<Subject>),
    ) -> Option<Option<Block>> {
        match target {
            Target::Overlay(link) => return self.judge_overlay(link),
            Target::Resolver => {
                let listed = self.network.section_value(DNS, &NAME_SERVERS.into());
                if listed.is_some_and(|servers| *servers != list_text(&[])) {
                    watch.probes.iter_mut().for_each(|probe| probe.has_passed = Some(true));
                    return Some(None);
                }
            }
            // A path that has lost its route has a finding for that.
            Target::Destination { path, .. }
                if self.network.paths.get(path).is_some_and(|path| !path.is_reachable()) =>
            {
                return Some(None);
            }
            _ => {}
        }
        let is_in_use = watch.is_in_use();
        let (mut passing, mut is_unsure, mut is_spared): (Vec<Role>, bool, bool) =
            Default::default();
        let mut blocked: Vec<(usize, Walk, bool)> = Vec::new();
        for (index, probe) in watch.probes.iter_mut().enumerate() {
            let counted = probe.has_passed != Some(false);
            match self.try_probe(target, probe, (earlier, met), is_in_use) {
                Outcome::Passes => passing.extend(counted.then_some(probe.role)),
                Outcome::Unknown => is_unsure |= probe.has_passed == Some(true),
                Outcome::Excused => {
                    is_spared |=
                        probe.has_passed == Some(true) && (target.is_way_out() || !probe.is_real())
                }
                Outcome::Blocked(walk) if counted => {
                    blocked.push((index, walk, probe.has_passed.is_none()))
                }
                Outcome::Blocked(_) => {}
            }
        }
        // If a service's real clients are shut out with everyone else beyond the gateway, it is no comfort
        // that a neighbour could still reach it.
        let has_lost = |is_meant: fn(&Probe) -> bool| {
            blocked.iter().any(|(index, ..)| is_meant(&watch.probes[*index]))
        };
        if passing == [Role::OnLink]
            && has_lost(Probe::is_real)
            && has_lost(|probe| probe.role == Role::BeyondGateway)
        {
            passing.clear();
        }
        let passes = !passing.is_empty();
        // A workload needs each of its probes. Anything else is reached as long as one passes.
        let is_reached = passes && !matches!(target, Target::Workload { .. });
        if is_reached || blocked.is_empty() {
            blocked.iter().for_each(|(index, ..)| watch.probes[*index].has_passed = Some(false));
            let is_over = (passes || is_spared) && !is_unsure;
            return (is_reached || is_over || watch.harm.is_none()).then_some(None);
        } else if (is_unsure || is_spared) && !matches!(target, Target::Workload { .. }) {
            return None;
        }
        let (index, walk, is_new) = blocked
            .into_iter()
            .min_by_key(|(index, _, is_new)| (*is_new, !watch.probes[*index].is_real()))?;
        let connection = &watch.probes[index].connection;
        let suspects = earlier.is_none().then(|| walk.met.clone());
        let is_explained = watch.harm.as_ref().is_some_and(|harm| harm.is_open);
        let culprits = earlier
            .filter(|_| !is_explained)
            .map(|earlier| self.walker.culprits(earlier, connection, &walk));
        Some(Block::new(connection, &walk, culprits.unwrap_or_default()).map(|block| Block {
            is_new,
            suspects,
            ..block
        }))
    }

    fn try_probe(
        &self,
        target: &Target,
        probe: &mut Probe,
        (earlier, met): (Option<&Snapshot>, &mut Vec<Subject>),
        is_in_use: bool,
    ) -> Outcome {
        let mut walk = self.walker.walk(&probe.connection);
        let is_peer = matches!(target, Target::Peer(_));
        // If the program's list of virtual addresses is still in use, it has withdrawn this one itself.
        if is_peer
            && walk.obstacle().is_some_and(Step::lacks_destination_nat)
            && self.meets_virtual_addresses(&walk)
        {
            (probe.connection.needs.destination_nat, probe.needs_only_nat) = (false, false);
            walk = self.walker.walk(&probe.connection);
        }
        met.extend(Vec::from_iter(
            walk.met.iter().filter(|subject| !met.contains(subject)).cloned(),
        ));
        let may_have_lost = walk.verdict == Verdict::Blocked
            || (is_peer && !walk.has_destination_nat)
            || (probe.role == Role::ToInternet && !walk.has_source_nat);
        if let Some(earlier) = earlier.filter(|_| probe.has_passed.is_none() && may_have_lost) {
            let before = self.walker.walk_before(earlier, &probe.connection);
            if before.verdict == Verdict::Passes {
                note_pass(target, probe, &before);
                if probe.has_passed == Some(true) {
                    return self.try_probe(target, probe, (None, met), is_in_use);
                }
            }
        }
        let ends_at_rule = walk
            .steps
            .last()
            .is_some_and(|step| step.layer() == Layer::Firewall && step.place().is_some());
        let lacks_nat = walk.obstacle().is_some_and(Step::lacks_destination_nat);
        match walk.verdict {
            Verdict::Passes => {
                note_pass(target, probe, &walk);
                // A listener with no clients may only hold the port for one that is published by NAT.
                let is_taken =
                    walk.steps.iter().any(|step| matches!(step.reason, Reason::Listener { .. }));
                let needs = &mut probe.connection.needs;
                needs.stays_here = needs.ends_here && is_in_use && is_taken;
                Outcome::Passes
            }
            // Real connections show that a rule such as a rate limit lets them through.
            Verdict::Unknown if ends_at_rule && (is_in_use || probe.has_passed == Some(true)) => {
                probe.has_passed = Some(true);
                Outcome::Passes
            }
            Verdict::Blocked if probe.needs_only_nat && !lacks_nat => Outcome::Excused,
            Verdict::Blocked
                if !walk.obstacle().is_some_and(|step| self.is_no_harm(target, step)) =>
            {
                // The earlier firewall has just been asked, and did not let it through either.
                if probe.has_passed.is_none()
                    && (lacks_nat
                        || walk.obstacle().is_some_and(|step| step.place().is_some())
                        || matches!(target, Target::Destination { .. } | Target::Resolver))
                {
                    probe.has_passed = Some(false);
                    return Outcome::Excused;
                }
                Outcome::Blocked(walk)
            }
            Verdict::Blocked => Outcome::Excused,
            Verdict::Unknown => Outcome::Unknown,
        }
    }

    /// Whether the walk has come to a program's list of virtual addresses. kube-proxy's chain always has a
    /// last rule, so an empty one was flushed. Its map is empty whenever no service has endpoints.
    fn meets_virtual_addresses(&self, walk: &Walk) -> bool {
        let mut lists = walk.met.iter().filter(|subject| lists_virtual_addresses(subject));
        lists.any(|list| match self.walker.rules.part(list) {
            Some(Part::Chain(indexed)) => !indexed.chain.rules.is_empty(),
            other => other.is_some(),
        })
    }

    /// Whether what blocks a connection is the normal work of some program.
    fn is_no_harm(&self, target: &Target, step: &Step) -> bool {
        let host = self.walker.host;
        match (&step.reason, target) {
            (Reason::Rule(place), _) => {
                let (subject, ignored) = (place.chain.subject(), &self.scope.ignored_chains);
                let is_frame =
                    ownership::claim(&subject).is_some_and(|claim| claim.role == ChainRole::Frame);
                let is_left_out = |rule: Name| {
                    ownership::treatment(
                        &place.chain.table,
                        &rule,
                        &DockerBridges::default(),
                        ignored,
                    ) == Treatment::LeaveOut
                };
                is_frame
                    || ownership::interest(&subject, ignored) == Interest::Nothing
                    || self.walker.rule_text(place).is_some_and(is_left_out)
            }
            // A socket that was bound to an address which the node need not hold expects it to move.
            (Reason::NotHeld(ip), Target::Service { transport, address, .. }) => {
                let sockets = host.listeners_on(*transport, address.port()).unwrap_or_default();
                let family = if ip.is_ipv6() { "ipv6" } else { "ipv4" };
                let is_free =
                    sockets.iter().any(|socket| socket.address == *address && socket.is_freebind)
                        || host.is_on(&format!("net.{family}.ip_nonlocal_bind"));
                self.scope.lets_address_vary(*ip) || (is_free && !address.ip().is_unspecified())
            }
            // No machine is known to be at the addresses that stand for a prefix. A moved route has its finding.
            (Reason::Misrouted { .. }, _) => target.is_prefix(),
            // A bridge loses its carrier with its last workload.
            (Reason::NoCarrier(link), Target::Service { .. } | Target::Destination { .. }) => {
                host.link_named(link).is_some_and(|link| host.is_for_workloads(&link))
            }
            (Reason::LinkDown(link) | Reason::NoCarrier(link) | Reason::NoLink(link), _) => {
                self.scope.ignores_name(link)
            }
            _ => false,
        }
    }

    /// An overlay that is down has a finding for that. It is whole again once any route leads through it to
    /// another node.
    fn judge_overlay(&self, name: &Name) -> Option<Option<Block>> {
        let link = self.network.link_named(name).filter(|link| link.up)?;
        let hops =
            self.network.all_routes().flat_map(|route| self.network.borrow_hops(route).to_vec());
        let has_routes = hops.into_iter().any(|hop| hop.link == link.id && hop.gateway.is_some());
        let why = format!("{name} has lost its routes to the other nodes");
        let step = Step {
            turn: Turn::First,
            result: StepResult::Blocked,
            reason: Reason::Opaque(Layer::Route, why),
        };
        let block = Block {
            step,
            remote: IpAddr::from([0; 4]),
            route: None,
            culprits: Vec::new(),
            suspects: None,
            writer: None,
            is_new: false,
        };
        Some((!has_routes).then_some(block))
    }

    /// For each of the service's clients that passes, the chains and sets without whose drift it would be blocked.
    fn openers(&self, watch: &Watch, accepted: &Snapshot) -> Vec<Vec<Subject>> {
        let passing = watch.probes.iter().filter(|probe| probe.has_passed == Some(true));
        let walks = passing.map(|probe| (&probe.connection, self.walker.walk(&probe.connection)));
        walks
            .filter(|(_, walk)| walk.verdict != Verdict::Blocked)
            .map(|(connection, walk)| self.walker.culprits(accepted, connection, &walk))
            .collect()
    }
}

/// Remembers that a probe has passed, and what it needed for that.
fn note_pass(target: &Target, probe: &mut Probe, walk: &Walk) {
    let needs = &mut probe.connection.needs;
    needs.source_nat |= probe.role == Role::ToInternet && walk.has_source_nat;
    needs.leaves_node |=
        matches!(target, Target::Destination { .. }) && !target.is_prefix() && walk.leaves_node;
    let is_peer = matches!(target, Target::Peer(_));
    needs.destination_nat |=
        is_peer && walk.has_destination_nat && walk.met.iter().any(lists_virtual_addresses);
    // A workload is judged as such, since its end must not look like the loss of a peer.
    let ends_nearby = is_peer && !walk.leaves_node;
    probe.needs_only_nat = ends_nearby && needs.destination_nat;
    probe.has_passed = Some(!ends_nearby || probe.needs_only_nat);
}
