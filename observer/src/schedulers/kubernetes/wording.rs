//! What the condition and the Events say.

use super::objects::ConditionStatus;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::view::View;

const MAX_LISTED: usize = 5;
/// The API's limit for an Event's note.
const MAX_BYTES: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Statement {
    pub(super) reason: String,
    pub(super) message: String,
}

/// The worst first, and of those the ones about Kubernetes itself.
pub(super) fn ordered_findings(view: &View) -> Vec<&Finding> {
    let mut findings = view.checks.findings();
    findings.sort_by_key(|own| (own.severity, own.source != Source::Kubernetes, own.time()));
    findings
}

pub(super) fn of_node(view: &View) -> (ConditionStatus, Statement) {
    if let Some(statement) = of_findings(&ordered_findings(view), view) {
        return (ConditionStatus::True, statement);
    }
    // That this check fails says nothing once the write has got through.
    let mut others = view.checks.iter().filter(|(source, _)| *source != Source::Kubernetes);
    match others.find(|(_, check)| check.error.is_some()) {
        Some((source, _)) => {
            let message = format!("The {source} check fails. `netdrift status` says why.");
            (ConditionStatus::Unknown, Statement { reason: "CheckFailing".into(), message })
        }
        None => {
            let message = "netdrift has no findings.".into();
            (ConditionStatus::False, Statement { reason: "NoDrift".into(), message })
        }
    }
}

pub(super) fn of_stop() -> (ConditionStatus, Statement) {
    let message = "netdrift is not running on this node.".into();
    (ConditionStatus::Unknown, Statement { reason: "NetdriftStopped".into(), message })
}

/// The first in full, and a few more by name.
pub(super) fn of_findings(findings: &[&Finding], view: &View) -> Option<Statement> {
    let (first, others) = findings.split_first()?;
    let mut message = format!("{}. {}", headline(first, view), first.message);
    for finding in others.iter().take(MAX_LISTED) {
        message += &format!(" Also {}.", headline(finding, view));
    }
    if others.len() > MAX_LISTED {
        message += &format!(" And {} more.", others.len() - MAX_LISTED);
    }
    message.truncate(message.floor_char_boundary(MAX_BYTES));
    Some(Statement {
        reason: first.kind.to_string().split('_').map(capitalised).collect(),
        message,
    })
}

fn headline(finding: &Finding, view: &View) -> String {
    let actor = view.config.exposed_actors.apply(&finding.actor);
    let by = if finding.has_actor() { format!(", by {actor}") } else { String::new() };
    format!("{} {}{by}", finding.kind, finding.subject)
}

fn capitalised(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}
