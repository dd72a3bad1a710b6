//! Findings as text, grouped by the change that caused them.

use std::collections::HashMap;

use jiff::SignedDuration;

use super::terminal::{Cell, Tone, local_time, plain, sign, table};
use crate::model::attribution::actor::Actor;
use crate::model::facts::diff::Action;
use crate::model::findings::Finding;
use crate::model::findings::kind::Severity;

/// One command can send its messages this far apart.
const ONE_CHANGE: SignedDuration = SignedDuration::from_secs(1);

/// With the messages that say more than their rows.
pub(super) fn full(findings: &[Finding]) -> String {
    grouped(findings, true)
}

pub(super) fn brief(findings: &[Finding]) -> String {
    grouped(findings, false)
}

fn grouped(findings: &[Finding], with_messages: bool) -> String {
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    for group in by_change(findings) {
        rows.extend((with_messages && !rows.is_empty()).then(Vec::new));
        rows.push(vec![Tone::Bold.cell(heading(group[0]))]);
        for finding in group {
            rows.push(row(finding));
            let has_more = with_messages && finding.change().is_none();
            rows.extend(has_more.then(|| vec![plain(""), plain(&finding.message)]));
        }
    }
    table(&rows)
}

/// `findings` has the worst first, and so has each group, and the list of groups.
fn by_change(findings: &[Finding]) -> Vec<Vec<&Finding>> {
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut places: HashMap<&Actor, Vec<usize>> = HashMap::new();
    for finding in findings {
        let known = places.entry(&finding.actor).or_default();
        let is_near =
            |at: &&usize| groups[**at][0].time().duration_since(finding.time()).abs() <= ONE_CHANGE;
        match known.iter().find(is_near) {
            Some(at) => groups[*at].push(finding),
            None => {
                known.push(groups.len());
                groups.push(vec![finding]);
            }
        }
    }
    groups
}

fn heading(finding: &Finding) -> String {
    let time = local_time(finding.time());
    match finding.has_actor() {
        true => format!("{time} by {}", finding.actor),
        false => format!("since {time}"),
    }
}

fn row(finding: &Finding) -> Vec<Cell> {
    let severity = match finding.severity {
        Severity::Critical => Tone::Bad,
        Severity::Warning => Tone::Warning,
        Severity::Info => Tone::Plain,
    };
    let change = finding.change();
    let (mark, tone) = change.as_ref().map_or(("!", severity), |change| sign(change.action));
    let values = change.filter(|change| change.action == Action::Changed).map(|change| {
        let (old, new) = change.old_and_new();
        plain(if change.values.replaced.is_some() {
            format!("was {old}")
        } else {
            format!("{old} -> {new}")
        })
    });
    let cells = [
        tone.cell(mark),
        severity.cell(finding.severity),
        plain(&finding.kind),
        tone.cell(&finding.subject),
    ];
    cells.into_iter().chain(values).collect()
}
