//! The text of the Node's condition and of the Events.

use super::objects::ConditionStatus;
use crate::model::findings::Finding;
use crate::model::findings::kind::Source;
use crate::view::View;

/// How many findings a message names after the first.
const MAX_LISTED: usize = 5;
/// The API's limit for an Event's note.
const MAX_BYTES: usize = 1024;

/// The `reason` and `message` fields of a condition or an Event.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Statement {
    pub(super) reason: String,
    pub(super) message: String,
}

/// All open findings, the most severe first. Within a severity, findings about Kubernetes lead.
pub(super) fn ordered_findings(view: &View) -> Vec<&Finding> {
    let mut findings = view.checks.findings();
    findings.sort_by_key(|finding| {
        (finding.severity, finding.source != Source::Kubernetes, finding.time())
    });
    findings
}

/// The condition that describes the view.
pub(super) fn node_condition(view: &View) -> (ConditionStatus, Statement) {
    if let Some(statement) = summarize(&ordered_findings(view), view) {
        return (ConditionStatus::True, statement);
    }
    // A failure of the Kubernetes check is ignored: if this write succeeds, that failure is over.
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

/// The condition that a stopping daemon leaves behind.
pub(super) fn stopped_condition() -> (ConditionStatus, Statement) {
    let message = "netdrift is not running on this node.".into();
    (ConditionStatus::Unknown, Statement { reason: "NetdriftStopped".into(), message })
}

/// Describes the first finding in full, and names a few more. Returns `None` if there are none.
pub(super) fn summarize(findings: &[&Finding], view: &View) -> Option<Statement> {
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
