//! Words the message that an alert sends for each change: what is broken, what changed, and who did it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;

use super::alert_details::{MAX_CHANGES, change_labels, shortened_to};
use crate::model::attribution::actor::ActorKind;
use crate::model::facts::diff::Action;
use crate::model::findings::kind::FindingKind::{PathLost, ServiceCutOff};
use crate::model::findings::kind::Source;
use crate::model::findings::{Finding, Observed};
use crate::model::harm::watchlist::NAME_RESOLUTION;
use crate::model::paths::findings::list;
use crate::view::View;

/// How many differences from the baseline a message names. It counts the rest.
const MAX_NAMED: usize = 3;
const MAX_PART_CHARS: usize = 400;

pub(super) const MESSAGE_LABELS: [&str; 7] =
    ["source", "severity", "change", "signature", "impact", "changed", "actor"];

/// The label values and the time of the latest changes of each severity.
pub(super) fn messages(view: &View) -> Vec<([String; MESSAGE_LABELS.len()], Timestamp)> {
    let mut by_time: BTreeMap<Reverse<Timestamp>, Vec<&Finding>> = BTreeMap::new();
    for finding in Source::CHECKED_AT_EACH_READ.iter().flat_map(|all| view.checks.findings_of(*all))
    {
        by_time.entry(Reverse(finding.change_time())).or_default().push(finding);
    }
    let mut changes: Vec<Vec<&Finding>> = by_time.into_values().collect();
    // A requirement that no change took away has an alert of its own.
    changes.retain(|change| change.iter().any(|finding| finding.source != Source::Config));
    for change in &mut changes {
        change.sort_by_key(|finding| (finding.severity, precedence(finding)));
    }
    changes.sort_by_key(|change| change[0].severity);
    let by_severity = changes.chunk_by(|a, b| a[0].severity == b[0].severity);
    let latest = by_severity.flat_map(|changes| changes.iter().take(MAX_CHANGES));
    latest.map(|change| (labels(change, view), change[0].time())).collect()
}

/// Of equally bad findings, a message leads with the one that says most about traffic.
fn precedence(finding: &Finding) -> u8 {
    match finding.source {
        Source::Path | Source::Kernel => 0,
        Source::Config => 1,
        _ => 2,
    }
}

/// `change` holds the findings of one change, with the leading one first.
fn labels(change: &[&Finding], view: &View) -> [String; MESSAGE_LABELS.len()] {
    let leader = change[0];
    let [source, severity, time] = change_labels(leader);
    let actor = match leader.actor.kind {
        _ if !leader.has_actor() => String::new(),
        ActorKind::Kernel => "the kernel".into(),
        ActorKind::Unknown => "an unknown program".into(),
        ActorKind::Process => view.config.exposed_actors.apply(&leader.actor).to_string(),
    };
    let signature = leader.signature.clone().unwrap_or_default();
    [source, severity, time, signature, impact(change), changed(change), actor]
        .map(|text| shortened_to(text, MAX_PART_CHARS))
}

/// Says what is broken and for whom, in whole sentences.
fn impact(change: &[&Finding]) -> String {
    let (leader, mut others): (&Finding, Vec<&str>) = (change[0], Vec::new());
    let broken = what_is_broken(leader);
    for name in change.iter().flat_map(|finding| &*finding.affects) {
        let is_said = leader.change().is_none() && leader.affects.contains(name);
        if !is_said && !others.contains(&name.as_str()) {
            others.push(name);
        }
    }
    match others.is_empty() {
        true => broken,
        false => format!("{broken} The change also affects {}.", list(&others)),
    }
}

fn what_is_broken(finding: &Finding) -> String {
    let affected = list(&finding.affects);
    match (&finding.values, &finding.kind) {
        (Some(Observed::Drift(_)), _) => {
            "The network differs from its baseline, with no outage in sight.".into()
        }
        (Some(Observed::Harm { obstacle, .. }), ServiceCutOff) => {
            format!("Clients cannot reach {affected} ({obstacle}).")
        }
        (Some(Observed::Harm { .. }), PathLost) if finding.subject == NAME_RESOLUTION => {
            "The node cannot resolve names, since resolv.conf lists no name server.".into()
        }
        (Some(Observed::Harm { obstacle, .. }), PathLost) => {
            format!("The node cannot reach {affected} ({obstacle}).")
        }
        (Some(Observed::Harm { obstacle, .. }), _) => {
            format!("The network is cut off for {affected} ({obstacle}).")
        }
        (Some(Observed::Paths { .. }), PathLost) => format!("The node cannot reach {affected}."),
        (Some(Observed::Paths { .. }), _) => {
            let (_, route) = finding.old_and_new().unwrap_or_default();
            format!("Traffic to {affected} has moved, and now leaves {route}.")
        }
        _ => {
            let explanation = finding.explanation.as_deref().unwrap_or_default();
            finding.message.trim_start_matches(explanation).trim_start().into()
        }
    }
}

/// Names what the leading finding's actor changed. The rest is only counted, since somebody else may
/// have made it in the same second.
fn changed(change: &[&Finding]) -> String {
    let leader = change[0];
    let mut drift: Vec<&Finding> = change.to_vec();
    drift.retain(|finding| finding.change().is_some());
    drift.sort_by_key(|finding| finding.affects.is_empty());
    let own = drift.iter().filter(|finding| finding.actor.is_same_program(&leader.actor));
    let mut named: Vec<String> =
        own.filter_map(|finding| describe(finding)).take(MAX_NAMED).collect();
    let more = drift.len() - named.len();
    // A workload's plumbing has no drift, and a chain's finding may have moved on to a later change.
    if let (true, Some(Observed::Harm { after: Some(thing), .. })) =
        (named.is_empty(), &leader.values)
    {
        named.push(thing.clone());
    }
    if more > 0 && !named.is_empty() {
        named.push(format!("and {more} more"));
    }
    named.join("; ")
}

/// Says in a few words how a fact differs from the baseline.
fn describe(finding: &Finding) -> Option<String> {
    let change = finding.change()?;
    let (object, subject, (old, new)) =
        (change.key.object(), &finding.subject, change.old_and_new());
    Some(match change.action {
        Action::Changed if change.values.replaced.is_some() => format!("{object} {old} -> {new}"),
        Action::Changed => format!("{object} {subject}: {old} -> {new}"),
        action => format!("{object} {subject} {action}"),
    })
}
