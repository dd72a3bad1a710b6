//! Follows harm from one read to the next: when it begins, who caused it, and when it counts.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::blame::{cause_of, deed_of_finding, deeds_behind, is_fact_of, mover};
use super::plumbing::{lost_overlay, lost_workload_route};
use super::survey::{Block, Survey};
use super::watchlist::{Deed, Harm, Target, Watch, Watchlist};
use crate::model::attribution::actor::Cause;
use crate::model::facts::key::Key;
use crate::model::facts::scope::Scope;
use crate::model::findings::Finding;
use crate::model::firewall::subject::Subject;
use crate::model::history::Entry;
use crate::model::managed::handover::{holders_routing, is_taken_away};
use crate::model::network::Network;
use crate::model::owners;
use crate::model::pair::Pair;
use crate::model::walk::outcome::{Reason, Turn};
use crate::model::walk::rules::Snapshot;

/// How long harm to a workload has to last, since a normal end looks the same at first. Harm with no known
/// cause waits as long, in case the read fell into a reload.
pub const HOLD: SignedDuration = SignedDuration::from_secs(10);
/// How long an overlay's agent has to bring its routes back.
const OVERLAY_HOLD: SignedDuration = SignedDuration::from_secs(60);
/// How often open harm is judged again. Its repair may send no event, as when a service is restarted.
const RECHECK: Duration = Duration::from_secs(5);
/// How long a change to the firewall can take to become a fact, where it is found by polling.
const FACTS_LAG: SignedDuration = SignedDuration::from_secs(30);
/// The most changes that are kept for one harm.
const MAX_DEEDS: usize = 16;

#[derive(Default)]
pub struct Harms {
    pub list: Arc<Watchlist>,
    /// The targets whose harm was accepted since the last read began, which that read does not know.
    accepted: Vec<Target>,
    /// The firewall that becomes the list's accepted one, unless drift follows it.
    unconfirmed_rules: Option<Arc<Snapshot>>,
}

/// The circumstances of a read.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub now: Timestamp,
    /// Whether the machine has only just booted, so that its network and firewall may be incomplete.
    pub is_booting: bool,
    /// The differences from the baseline before the read.
    pub drift: &'a [Finding],
    /// The scope, with what the read itself has taught.
    pub scope: &'a Scope,
}

impl Harms {
    pub fn restore(saved: &[(Target, Watch)]) -> Self {
        let list = Watchlist { watches: saved.iter().cloned().collect(), ..Watchlist::default() };
        Self { list: Arc::new(list), ..Self::default() }
    }

    /// Takes harm as open again, after its accept was reverted.
    pub fn reopen(&mut self, saved: &[(Target, Watch)]) {
        self.accepted.clear();
        Arc::make_mut(&mut self.list)
            .watches
            .extend(saved.iter().filter(|(_, watch)| watch.harm.is_some()).cloned());
    }

    /// Forgets targets, so that each starts again with the verdict that it has.
    pub fn accept(&mut self, targets: Vec<Target>) {
        targets
            .iter()
            .for_each(|target| drop(Arc::make_mut(&mut self.list).watches.remove(target)));
        self.accepted.extend(targets);
    }

    /// Remembers the rules that the baseline has, so that later walks can be compared with them. A walk can
    /// fetch a changed rule before that is reported as drift. So rules count as the baseline's only once no
    /// drift has followed them for `FACTS_LAG`, or if the baseline itself is new.
    pub fn note_firewall(&mut self, has_drift: bool) {
        let Some(last) = self.list.rules.clone().filter(|_| !has_drift) else {
            self.unconfirmed_rules = None;
            return;
        };
        let is_new_baseline =
            self.list.accepted_rules.as_ref().is_none_or(|accepted| accepted.facts != last.facts);
        let unconfirmed = self.unconfirmed_rules.get_or_insert_with(|| last.clone());
        if is_new_baseline || last.time.duration_since(unconfirmed.time) >= FACTS_LAG {
            let earlier = std::mem::replace(unconfirmed, last.clone());
            Arc::make_mut(&mut self.list).accepted_rules =
                Some(if is_new_baseline { last } else { earlier });
        }
    }

    /// Takes a survey, with the `entries` and the changes to `plumbing` that led up to it.
    pub fn follow(
        &mut self,
        Survey { mut list, mut results, .. }: Survey,
        (entries, plumbing): (&[Entry], &[Deed]),
        networks: Pair<&Network>,
        moment: Moment,
    ) {
        self.accepted.drain(..).for_each(|target| drop(list.watches.remove(&target)));
        let any_blocked = results.values().any(Option::is_some);
        let deeds: Vec<Deed> = entries.iter().filter(|_| any_blocked).filter_map(deed_of).collect();
        list.watches.retain(|target, watch| match results.remove(target) {
            None => {
                // An overlay's minute starts when it is up again.
                if let Target::Overlay(_) = target {
                    let mut harm =
                        watch.harm.take().or_else(|| overlay_harm(target, plumbing, moment));
                    harm.iter_mut()
                        .for_each(|harm| (harm.since, harm.is_open) = (moment.now, false));
                    watch.harm = harm;
                }
                true
            }
            Some(None) => {
                watch.harm = None;
                !matches!(target, Target::Overlay(_))
            }
            Some(Some(block)) => {
                follow_block((target, watch), &block, (&deeds, plumbing), networks, moment)
            }
        });
        self.list = Arc::new(list);
    }

    /// How long until harm has to be judged again, if there is any.
    pub fn due(&self, now: Timestamp) -> Option<Duration> {
        let wait = |(target, _, harm): (&Target, &Watch, &Harm)| {
            let left = Duration::try_from(hold(target, harm) - now.duration_since(harm.since)).ok();
            left.filter(|_| !harm.is_open).unwrap_or(RECHECK).min(RECHECK)
        };
        self.list.harmed().map(wait).min()
    }
}

/// A link that was made anew is no settled change, but its sockets stay bound to the old one.
fn deed_of(entry: &Entry) -> Option<Deed> {
    let (key, values) = entry.key.clone().zip(entry.values.clone())?;
    let counts = !entry.transient || (matches!(key, Key::Link(_)) && values.new.is_none());
    counts.then(|| Deed {
        key,
        values,
        cause: Cause { time: entry.time, actor: entry.actor.clone() },
    })
}

fn hold(target: &Target, harm: &Harm) -> SignedDuration {
    match target {
        Target::Overlay(_) => OVERLAY_HOLD,
        Target::Workload { .. } | Target::Published { .. } => HOLD,
        _ if harm.deeds.is_empty() => HOLD,
        _ => SignedDuration::ZERO,
    }
}

fn overlay_harm(target: &Target, plumbing: &[Deed], moment: Moment) -> Option<Harm> {
    let deeds = plumbing.iter().filter(|deed| {
        lost_overlay(deed).is_some_and(|link| *target == Target::Overlay(link.clone()))
    });
    let deeds: Vec<Deed> = deeds.take(MAX_DEEDS).cloned().collect();
    let cause = deeds.first()?.cause.clone();
    Some(Harm {
        obstacle: String::new(),
        cause,
        deeds,
        culprits: Vec::new(),
        since: moment.now,
        is_unpublished: false,
        is_open: false,
    })
}

/// Returns whether the target stays on the list.
fn follow_block(
    (target, watch): (&Target, &mut Watch),
    block: &Block,
    (deeds, plumbing): (&[Deed], &[Deed]),
    networks: Pair<&Network>,
    moment @ Moment { now, is_booting, drift, scope }: Moment,
) -> bool {
    let known = watch.harm.take().or_else(|| overlay_harm(target, plumbing, moment));
    let mut harm = match known {
        Some(harm) if harm.is_open || !harm.deeds.is_empty() => harm,
        known => {
            // The end of a workload takes its route away, and that is no cause of harm to anything else.
            let is_workload = target.workload_link().is_some();
            let plumbing =
                plumbing.iter().filter(|deed| is_workload || lost_workload_route(deed).is_none());
            let mut deeds: Vec<Deed> = deeds.iter().chain(plumbing).cloned().collect();
            let mut block = block.clone();
            // A rule that drops ARP does its harm only when the neighbour's entry expires, long after it was written.
            let is_late = block.step.turn == Turn::Discovery && block.culprits.is_empty();
            if let Some(chain) =
                block.step.place().filter(|_| is_late).map(|place| place.chain.subject())
            {
                let is_its = |deed: &Deed| is_fact_of(&deed.key, &chain.to_name());
                if !deeds.iter().any(is_its) {
                    deeds.extend(drift.iter().filter_map(deed_of_finding).filter(is_its));
                }
                block.culprits.push(chain);
            }
            block.culprits.extend(
                known
                    .iter()
                    .flat_map(|harm| &harm.culprits)
                    .filter_map(|name| Subject::parse(name)),
            );
            let device = match &block.step.reason {
                Reason::OtherDevice { device: Err(gone), .. } => {
                    networks.old.name_of(*gone).or(watch.device.as_ref())
                }
                _ => None,
            };
            let found = deeds_behind(&block, device, &deeds);
            let cause = cause_of(&block, &found).or(block.writer.clone()).or(mover(&block, &deeds));
            let is_unpublished = watch.is_by_program && block.step.lacks_destination_nat();
            let is_unused =
                !(watch.is_in_use() || is_unpublished || matches!(target, Target::Workload { .. }));
            let is_inbound = matches!(target, Target::Service { .. } | Target::Published { .. });
            // A socket that is left without its address or link is broken, whatever the change was meant for.
            let is_stranded =
                matches!(block.step.reason, Reason::NotHeld(_) | Reason::OtherDevice { .. });
            let is_expected =
                is_undo(&found, drift) || watch.passes_by_drift || (is_booting && is_inbound);
            if (block.is_new && found.is_empty())
                || is_failover(&block, &found, networks.old, scope)
                || (is_unused && is_expected && !is_stranded)
            {
                watch.probes.iter_mut().for_each(|probe| {
                    probe.has_passed = probe.has_passed.filter(|_| block.is_new).or(Some(false))
                });
                // The change may come with the next read, which then has to see the target as new.
                return !(block.is_new && networks.new.paths.may_be_ahead);
            }
            let new = watch.probes.iter_mut().filter(|probe| probe.has_passed.is_none());
            new.for_each(|probe| probe.has_passed = Some(block.is_new));
            let cause = cause
                .or(known.as_ref().map(|harm| harm.cause.clone()))
                .unwrap_or(Cause::unknown(now));
            Harm {
                obstacle: String::new(),
                since: known.map_or(cause.time.min(now), |harm| harm.since),
                cause,
                deeds: found.into_iter().take(MAX_DEEDS).cloned().collect(),
                culprits: block.culprits.iter().take(MAX_DEEDS).map(Subject::to_name).collect(),
                is_unpublished,
                is_open: false,
            }
        }
    };
    if !harm.is_open {
        harm.obstacle = block.step.to_string();
        if let Target::Workload { address, .. } = target
            && watch.is_guessed
            && harm.obstacle.contains(&address.to_string())
        {
            harm.obstacle +=
                &format!(" ({address} stands for a workload whose address was not known)");
        }
        harm.is_open = now.duration_since(harm.since) >= hold(target, &harm)
            && !(is_booting && harm.deeds.is_empty());
    }
    watch.harm = Some(harm);
    true
}

/// Whether the deeds only bring the baseline back, as when a firewall is started again.
fn is_undo(deeds: &[&Deed], drift: &[Finding]) -> bool {
    let undoes = |deed: &&Deed| {
        let mut changes = drift.iter().filter_map(Finding::change);
        changes.any(|change| change.key == deed.key && change.values.old == deed.values.new)
    };
    !deeds.is_empty() && deeds.iter().all(undoes)
}

/// Whether a failover has taken a service's address away, has brought a peer's here, or has taken
/// the routing that only the holder has. `before` is the network before the deeds.
fn is_failover(block: &Block, deeds: &[&Deed], before: &Network, scope: &Scope) -> bool {
    if let Reason::NotHeld(address) | Reason::Captured { address, .. } = block.step.reason {
        let is_its = |deed: &&Deed| {
            owners::failover_program(&deed.cause.actor).is_some() || scope.is_floating(address)
        };
        return deeds.iter().any(is_its);
    }
    let routing = LazyCell::new(|| holders_routing(before, scope));
    let is_handed_over = |deed: &&Deed| match &deed.key {
        _ if deed.values.new.is_some() => false,
        Key::Address(_, cidr, _) => scope.is_floating(cidr.addr()),
        key => routing.contains(key) && !is_taken_away(key, scope),
    };
    matches!(block.step.reason, Reason::Refused { .. } | Reason::ReversePath { .. })
        && !deeds.is_empty()
        && deeds.iter().all(is_handed_over)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_firewall_is_accepted_with_its_baseline_or_once_no_drift_has_followed_it() {
        let mut harms = Harms::default();
        let mut accepted_after = |second: i64, fact: &str, has_drift: bool| {
            let facts = [("ip filter INPUT".into(), fact.into())].into();
            let time = Timestamp::from_second(second).unwrap();
            Arc::make_mut(&mut harms.list).rules =
                Some(Arc::new(Snapshot { time, facts, ..Snapshot::default() }));
            harms.note_firewall(has_drift);
            harms.list.accepted_rules.as_ref().unwrap().time.as_second()
        };
        assert_eq!(accepted_after(0, "old", false), 0);
        assert_eq!(accepted_after(60, "old", false), 0);
        assert_eq!(accepted_after(120, "old", false), 60);
        // The firewall of second 120 may already have had this change, so it never counts.
        assert_eq!(accepted_after(122, "new", true), 60);
        assert_eq!(accepted_after(200, "old", false), 60);
        assert_eq!(accepted_after(210, "new", true), 60);
        assert_eq!(accepted_after(220, "new", false), 220);
    }
}
