//! Formats findings as a table, grouped by the change that caused them.

use super::terminal::{Cell, Tone, diff_rows, local_time, plain, sign, table};
use crate::model::facts::diff::Action;
use crate::model::findings::Finding;
use crate::model::findings::groups::group_by_change;
use crate::model::findings::kind::Severity;
use crate::model::paths::findings::list;

/// How many lines of a chain's diff are shown under its finding.
const MAX_DIFF_LINES: usize = 20;

/// Lists the findings. Those that are not a difference from the baseline also get their message,
/// which says more than their row. The others get their explanation and their diff, if they have any.
pub(super) fn full(findings: &[Finding]) -> String {
    grouped(findings, true)
}

/// Lists the findings with one row each.
pub(super) fn brief(findings: &[Finding]) -> String {
    grouped(findings, false)
}

fn grouped(findings: &[Finding], with_messages: bool) -> String {
    let mut rows: Vec<Vec<Cell>> = Vec::new();
    for group in group_by_change(findings) {
        rows.extend((with_messages && !rows.is_empty()).then(Vec::new));
        rows.push(vec![Tone::Bold.cell(heading(group[0]))]);
        for finding in group {
            rows.push(row(finding));
            let more = match finding.change() {
                Some(_) => finding.explanation.as_ref(),
                None => Some(&finding.message),
            };
            rows.extend(more.filter(|_| with_messages).map(|more| vec![plain(""), plain(more)]));
            if with_messages {
                let is_said =
                    |name: &String| finding.change().is_none() && finding.message.contains(name);
                if !finding.affects.iter().all(is_said) {
                    rows.push(vec![
                        plain(""),
                        plain(format!("Affects {}.", list(&finding.affects))),
                    ]);
                }
                rows.extend(diff_rows(&finding.diff, 1, MAX_DIFF_LINES));
            }
        }
    }
    table(&rows)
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
