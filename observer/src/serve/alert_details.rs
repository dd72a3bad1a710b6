//! The few findings that alerts quote, and the changes that they came from.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::model::findings::Finding;
use crate::view::View;

/// All three are for one source and severity.
const MAX_CHANGES: usize = 5;
const MAX_FINDINGS: usize = 5;
const MAX_FINDINGS_OF_A_CHANGE: usize = 3;
const MAX_LABEL: usize = 200;

pub(super) const CHANGE_LABELS: [&str; 3] = ["source", "severity", "change"];
pub(super) const FINDING_LABELS: [&str; 13] = [
    "source",
    "severity",
    "change",
    "rank",
    "kind",
    "subject",
    "old",
    "value",
    "actor",
    "login",
    "unit",
    "ancestors",
    // Service discovery gives targets a `pod` of their own.
    "actor_pod",
];

#[derive(Default)]
pub(super) struct AlertDetails {
    /// With how many open findings each has.
    pub(super) changes: Vec<([String; CHANGE_LABELS.len()], usize)>,
    pub(super) findings: Vec<([String; FINDING_LABELS.len()], Timestamp)>,
}

impl AlertDetails {
    pub(super) fn new(view: &View) -> Self {
        let mut all: Vec<&Finding> = view.checks.findings();
        all.retain(|finding| finding.is_from_a_change());
        all.sort_by_key(|finding| {
            (finding.severity, finding.source, Reverse(finding.change_time()))
        });
        let mut details = Self::default();
        for alike in all.chunk_by(|a, b| (a.severity, a.source) == (b.severity, b.source)) {
            let mut listed: usize = 0;
            for change in
                alike.chunk_by(|a, b| a.change_time() == b.change_time()).take(MAX_CHANGES)
            {
                details.changes.push((change_labels(change[0]), change.len()));
                let most = MAX_FINDINGS.saturating_sub(listed).max(MAX_FINDINGS_OF_A_CHANGE);
                for finding in change.iter().take(most) {
                    details.add(finding, view);
                    listed += 1;
                }
            }
        }
        details
    }

    fn add(&mut self, finding: &Finding, view: &View) {
        let [source, severity, change] = change_labels(finding);
        // A template can sort only by a label's text.
        let rank = format!("{:02}", self.findings.len());
        let (old, value) = finding.old_and_new().unwrap_or_default();
        let actor = view.config.exposed_actors.apply(&finding.actor);
        let [login, unit, pod] = [&actor.login, &actor.unit, &actor.pod]
            .map(|name| name.as_deref().unwrap_or_default().to_owned());
        let (kind, subject) = (finding.kind.to_string(), finding.subject.clone());
        let (name, ancestors) = (actor.label().to_owned(), actor.chain().unwrap_or_default());
        let labels = [
            source, severity, change, rank, kind, subject, old, value, name, login, unit,
            ancestors, pod,
        ];
        self.findings.push((labels.map(shortened), finding.time()));
    }
}

fn change_labels(finding: &Finding) -> [String; CHANGE_LABELS.len()] {
    [
        finding.source.to_string(),
        finding.severity.to_string(),
        format!("{:.6}", finding.change_time()),
    ]
}

/// A route can have hundreds of hops.
pub(super) fn shortened(text: String) -> String {
    match text.char_indices().nth(MAX_LABEL) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
