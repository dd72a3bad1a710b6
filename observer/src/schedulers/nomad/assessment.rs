//! Turns one comparison into findings to report and steps to take.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use jiff::Timestamp;

use super::advice;
use super::compare::address_history::AddressHistory;
use super::compare::comparison::Comparison;
use super::compare::problem::{Mismatch, Problem, Stranding};
use super::repair::hazard::hazard;
use super::repair::meta;
use super::repair::meta::{Changes, Claim};
use super::repair::policy::{Need, RepairPolicy, RepairStep, Situation};
use super::repair::remedy::Remedy;
use super::repair::stop::{Stop, StopPolicy, StopStep, Stranded};
use crate::config::NomadConfig;
use crate::model::attribution::actor::Cause;
use crate::model::attribution::address_blips::AddressBlips;
use crate::model::findings::Finding;
use crate::schedulers::damper::Damper;

/// Holds what must be remembered between comparisons: the policies' state and the dampers.
pub struct Assessor {
    pub repairs: RepairPolicy,
    pub stops: StopPolicy,
    addresses: Damper<IpAddr>,
    claims: Damper<Claim>,
}

/// What one comparison calls for.
pub struct Assessment {
    pub findings: Vec<Finding>,
    pub repair: RepairStep,
    pub stop: StopStep,
    /// The changes to write to the node's metadata.
    pub meta: Changes,
    /// Allocations may become stranded or stop being so, and so the task must watch them.
    pub allocations_matter: bool,
    pub bridge_is_missed: bool,
}

/// The inputs of an assessment that are not part of the comparison.
pub struct Circumstances<'a> {
    pub history: &'a AddressHistory,
    pub blips: &'a AddressBlips,
    /// Since when the agent has been registered and answering without a break.
    pub agent_up_since: Instant,
    pub now: Instant,
}

impl Assessor {
    pub fn new(config: &NomadConfig) -> Self {
        Self {
            repairs: RepairPolicy::new(
                config.jitter.as_ref().map_or(Duration::ZERO, |typed| typed.0.0),
            ),
            stops: StopPolicy::new(config.stranded_after()),
            addresses: Damper::default(),
            claims: Damper::default(),
        }
    }

    /// Updates the dampers. Call it even while the check fails, so that no flap is missed.
    pub fn damp(
        &mut self,
        history: &AddressHistory,
        comparison: Option<&Comparison>,
        now: Instant,
    ) {
        let frequent_reads = history.has_frequent_reads(now);
        self.addresses.update(history.present(), frequent_reads, now);
        if let Some(comparison) = comparison {
            self.claims.update(&meta::claims(comparison), frequent_reads, now);
        }
    }

    /// When the next damped address or claim settles.
    pub fn deadline(&self) -> Option<Instant> {
        self.addresses.deadline().into_iter().chain(self.claims.deadline()).min()
    }

    pub fn assess(&mut self, comparison: &Comparison, circumstances: &Circumstances) -> Assessment {
        let Circumstances { history, blips, agent_up_since, now } = *circumstances;
        let (nomad, mismatches) = (comparison.nomad, comparison.mismatches());
        let finding = |mismatch: &Mismatch| {
            let cause = history.cause(&mismatch.problem.addresses()).cloned();
            let cause = cause.unwrap_or_else(|| Cause::unknown(Timestamp::now()));
            advice::finding(mismatch, comparison, cause)
        };
        let hazards: BTreeMap<Remedy, String> = (Remedy::ALL.iter())
            .filter_map(|remedy| Some((*remedy, hazard(*remedy, comparison)?)))
            .collect();
        let may_restart = !hazards.contains_key(&Remedy::Restart)
            && Remedy::Restart.command(comparison.config).is_some();
        let needs: Vec<Need> = mismatches
            .iter()
            .map(|mismatch| self.need(mismatch, comparison, may_restart))
            .collect();
        let situation = Situation { needs: &needs, record: &nomad.record, agent_up_since, hazards };
        let repair = self.repairs.step(&situation, fastrand::f64(), now);
        let problems = mismatches.iter().map(|mismatch| &mismatch.problem);
        let stranded: Vec<Stranded> = problems
            .clone()
            .filter_map(|problem| self.stranded(problem, comparison, blips))
            .collect();
        Assessment {
            findings: mismatches.iter().map(finding).collect(),
            repair,
            stop: self.stops.step(&stranded, &nomad.allocations.live, now),
            meta: self.meta(comparison),
            allocations_matter: problems.clone().any(Problem::involves_allocations)
                || self.stops.awaits_confirmation(),
            bridge_is_missed: problems.clone().any(|problem| *problem == Problem::BridgeMissed),
        }
    }

    /// Describes a mismatch for the repair policy.
    fn need(&self, mismatch: &Mismatch, comparison: &Comparison, may_restart: bool) -> Need {
        let Mismatch { problem, remedy } = mismatch;
        let reload_may_drop = matches!(
            problem, Problem::NetworkMissing { wanted, .. } if comparison.reload_may_drop(wanted)
        );
        // A restart never drops the network on Nomad's own bridge, unlike a reload.
        let restarts = reload_may_drop && may_restart && self.repairs.reloads_keep_dropping();
        let remedy = if restarts { Some(Remedy::Restart) } else { *remedy };
        Need {
            topic: problem.topic(),
            remedy: remedy.filter(|remedy| remedy.command(comparison.config).is_some()),
            steady: problem.addresses().iter().all(|ip| self.addresses.is_steady(ip)),
            reload_may_drop,
        }
    }

    /// Describes a problem for the stop policy, if it is a stranded allocation.
    fn stranded(
        &self,
        problem: &Problem,
        comparison: &Comparison,
        blips: &AddressBlips,
    ) -> Option<Stranded> {
        let Problem::AllocationStranded { allocation, why } = problem else {
            return None;
        };
        let claims: Vec<Claim> = match why {
            Stranding::Left { floating, .. } => floating.iter().map(Claim::from).collect(),
            Stranding::Misplaced { .. } => Vec::new(),
        };
        let lost = why.addresses();
        let flips = lost.iter().flat_map(|ip| [self.addresses.last_flip(ip), blips.last(*ip)]);
        let flips = flips.chain(claims.iter().map(|claim| self.claims.last_flip(claim)));
        Some(Stranded {
            last_moved: flips.flatten().max(),
            may_stop: comparison.config.stop_stranded
                && comparison.nomad.record.ready
                && comparison.spared(allocation, why).is_none()
                && lost.iter().all(|ip| self.addresses.is_steady(ip))
                && claims.iter().all(|claim| self.claims.is_steady(claim)),
            stop: Stop { allocation: allocation.clone(), lost },
        })
    }

    /// The changes that bring the node's metadata up to date, and wake blocked jobs if that is due.
    fn meta(&self, comparison: &Comparison) -> Changes {
        let agent = &comparison.nomad.agent;
        if !agent.has_dynamic_meta() {
            return Changes::new();
        }
        let bridge = comparison.network.bridge_support();
        let wanted =
            comparison.config.publish_meta.then(|| meta::published(self.claims.settled(), bridge));
        let mut changes = meta::corrections(&agent.dynamic_meta, &wanted.unwrap_or_default());
        if self.repairs.wake_due() {
            changes.insert(meta::REPAIRED.into(), Some(format!("{:.3}", Timestamp::now())));
        }
        changes
    }
}
