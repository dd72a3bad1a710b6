//! Turns open harm into findings. What one change has done to things of one kind is one finding.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::watchlist::{Harm, Target, Watch, Watchlist};
use crate::model::attribution::actor::{Actor, Cause};
use crate::model::findings::kind::{FindingKind, Severity, Source};
use crate::model::findings::{Finding, FindingKey, MovedPath, Observed};
use crate::model::network::Network;
use crate::model::network::name::Name;
use crate::model::paths::findings::{describe_destination, list};
use crate::model::paths::path::Purpose;
use crate::model::undo::shell;

/// The most things that a finding says it affects.
pub const MAX_AFFECTED: usize = 20;

/// The targets that one finding stands for.
pub struct Group<'a> {
    pub members: Vec<(&'a Target, &'a Watch)>,
    /// The harm of the first member.
    pub harm: &'a Harm,
}

/// Groups all harm, also that which is still being waited out.
pub fn groups(list: &Watchlist) -> Vec<Group<'_>> {
    let mut groups: BTreeMap<(u8, &str, bool, Timestamp), Group> = BTreeMap::new();
    for (target, watch, harm) in list.harmed() {
        let (kind, name): (u8, &str) = match target {
            Target::Service { .. } => (1, &watch.name),
            Target::Workload { .. } | Target::Published { .. } => {
                (2, watch.device.as_deref().unwrap_or_default())
            }
            Target::Overlay(link) => (3, link),
            _ => (0, ""),
        };
        // One command has one time, and several commands of one process count as one change.
        let is_same_change = |(other_kind, other, is_open, _): &(u8, &str, bool, Timestamp),
                              group: &Group| {
            (*other_kind, *other, *is_open) == (kind, name, harm.is_open)
                && (kind == 1 || is_same_cause(&group.harm.cause, &harm.cause))
        };
        let known =
            groups.iter().find(|(key, group)| is_same_change(key, group)).map(|(key, _)| *key);
        let key = known.unwrap_or((kind, name, harm.is_open, harm.cause.time));
        groups
            .entry(key)
            .or_insert(Group { members: Vec::new(), harm })
            .members
            .push((target, watch));
    }
    groups.into_values().collect()
}

fn is_same_cause(one: &Cause, other: &Cause) -> bool {
    one.actor == other.actor && one.time.duration_since(other.time).abs().as_secs() < 1
}

impl Group<'_> {
    fn first(&self) -> (&Target, &Watch) {
        self.members[0]
    }

    pub fn subject(&self) -> String {
        let (target, watch) = self.first();
        match target.workload_link() {
            Some(link) => watch.device.as_ref().unwrap_or(link).to_string(),
            None => watch.name.clone(),
        }
    }

    /// Whether the finding is about a lost route, and the same change is behind this group.
    fn is_part_of(&self, finding: &Finding) -> bool {
        let cause = Cause { time: finding.time(), actor: finding.actor.clone() };
        self.first().0.is_way_out()
            && (finding.kind == FindingKind::PathLost && finding.path().is_some())
            && self.harm.culprits.is_empty()
            && (is_same_cause(&cause, &self.harm.cause)
                || self.harm.cause.actor == Actor::unknown())
    }

    /// Whether the finding stands for this group.
    pub fn is_reported_by(&self, finding: &Finding) -> bool {
        self.is_part_of(finding)
            || finding.key == Some(FindingKey::Traffic { name: self.subject() })
    }

    /// The links of the workloads among these targets, each once.
    fn links<'a>(targets: impl Iterator<Item = &'a Target>) -> BTreeSet<&'a Name> {
        targets.filter_map(Target::workload_link).collect()
    }

    /// What is cut off, as `affects` lists it.
    pub fn affected(&self) -> Vec<String> {
        let name = |(target, watch): &(&Target, &Watch)| match target {
            Target::Destination { path, purpose, port: None } => {
                describe_destination(*path, *purpose)
            }
            Target::Peer(address) => format!("peer {address}"),
            Target::Overlay(link) => format!("traffic to other nodes over {link}"),
            _ => watch.name.clone(),
        };
        let mut names: Vec<String> = self.members.iter().map(name).collect();
        names.dedup();
        if let (Target::Workload { .. } | Target::Published { .. }, watch) = self.first() {
            let count = Self::links(self.members.iter().map(|(target, _)| *target)).len();
            let place = watch.device.as_deref().unwrap_or("this node");
            names.insert(
                0,
                format!("{count} workload{} on {place}", if count == 1 { "" } else { "s" }),
            );
        }
        names
    }

    fn severity(&self, all: &Watchlist, network: &Network) -> Severity {
        let is_critical = |(target, watch): &(&Target, &Watch)| match target {
            Target::Destination { purpose: Purpose::NameServer, .. } => {
                !has_working_name_server(all, network)
            }
            Target::Service { .. } => watch.is_in_use(),
            Target::Published { .. } => watch.harm.as_ref().is_some_and(|harm| harm.is_unpublished),
            Target::Overlay(_) => false,
            Target::Workload { .. } => {
                // Workloads with a route of their own are compared with all such on the node.
                let beside = all.watches.iter().filter(|(target, other)| {
                    matches!(target, Target::Workload { .. }) && other.device == watch.device
                });
                let harmed = beside.clone().filter(|(_, other)| other.harm.is_some());
                Self::links(harmed.map(|(target, _)| target))
                    == Self::links(beside.map(|(target, _)| target))
            }
            _ => true,
        };
        // The workloads of a group come first, and share the answer.
        let others = self.members.iter().skip(1);
        let mut others = others.filter(|(target, _)| !matches!(target, Target::Workload { .. }));
        if is_critical(&self.first()) || others.any(is_critical) {
            Severity::Critical
        } else {
            Severity::Warning
        }
    }

    fn finding(&self, all: &Watchlist, network: &Network) -> Finding {
        let (subject, affected, Harm { obstacle, cause, deeds, .. }) =
            (self.subject(), self.affected(), self.harm);
        let (kind, what) = match self.first().0 {
            Target::Service { .. } if self.members.iter().any(|(_, watch)| watch.is_in_use()) => (
                FindingKind::ServiceCutOff,
                format!("The clients of {subject} can no longer reach it"),
            ),
            Target::Service { .. } => (
                FindingKind::ServiceCutOff,
                format!("No client can reach {subject}, and none was seen lately"),
            ),
            Target::Workload { .. } | Target::Published { .. } => (
                FindingKind::WorkloadCutOff,
                format!("Traffic is cut off for {} ({})", affected[0], list(&affected[1..])),
            ),
            Target::Overlay(_) => {
                (FindingKind::WorkloadCutOff, "Workloads on other nodes cannot be reached".into())
            }
            Target::Resolver => (
                FindingKind::PathLost,
                "No name server is listed, so names cannot be resolved".into(),
            ),
            _ => (FindingKind::PathLost, format!("Traffic to {} is blocked", list(&affected))),
        };
        let changed = self.harm.changed_thing();
        let after = changed
            .as_ref()
            .map(|thing| format!(" This began with the change to {thing}."))
            .unwrap_or_default();
        let message = format!(
            "{what}: {obstacle}.{after} Undo that change, or run `netdrift accept {}` if this is intended.",
            shell::word(&subject)
        );
        let changes = deeds.iter().map(|deed| (deed.key.clone(), deed.values.clone())).collect();
        let values = Observed::Harm { obstacle: obstacle.clone(), after: changed, changes };
        let finding = Finding::new(
            Source::Path,
            kind,
            self.severity(all, network),
            subject.clone(),
            message,
            cause.clone(),
        );
        let affects = affected.into_iter().take(MAX_AFFECTED).collect();
        Finding {
            affects: Vec::into(affects),
            ..finding.with_key(FindingKey::Traffic { name: subject }, Some(values))
        }
    }
}

/// Adds the findings about harm to those about routes. A way out that was lost together with a route gets
/// none of its own, and is listed in that route's.
pub fn add_harm(findings: &mut Vec<Finding>, list: &Watchlist, network: &Network) {
    for finding in findings.iter_mut().filter(|finding| finding.kind == FindingKind::PathLost) {
        let is_spare =
            |moved: &MovedPath| moved.new.reachable || moved.new.purpose == Purpose::NameServer;
        if matches!(&finding.values, Some(Observed::Paths { moved, omitted: 0 }) if moved.iter().all(is_spare))
            && has_working_name_server(list, network)
        {
            finding.severity = Severity::Warning;
        }
    }
    for group in groups(list).into_iter().filter(|group| group.harm.is_open) {
        match findings.iter_mut().find(|finding| group.is_part_of(finding)) {
            Some(lost) => {
                let new: Vec<String> = group
                    .affected()
                    .into_iter()
                    .filter(|name| !lost.affects.contains(name))
                    .collect();
                let new = new.into_iter().take(MAX_AFFECTED.saturating_sub(lost.affects.len()));
                lost.affects = lost.affects.iter().cloned().chain(new).collect();
                lost.severity = lost.severity.min(group.severity(list, network));
            }
            None => findings.push(group.finding(list, network)),
        }
    }
}

/// Whether some name server has a route, and is not known to be blocked.
fn has_working_name_server(list: &Watchlist, network: &Network) -> bool {
    list.watches.iter().any(|(target, watch)| {
        matches!(target, Target::Destination { purpose: Purpose::NameServer, path, .. }
            if network.paths.get(path).is_none_or(|path| path.is_reachable())
                && watch.harm.is_none()
                && watch.probes.iter().all(|probe| probe.has_passed != Some(false)))
    })
}
