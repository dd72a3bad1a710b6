//! Selects the few findings whose details are exported, and the changes that they came from.

use std::cmp::Reverse;

use jiff::Timestamp;

use crate::model::findings::Finding;
use crate::model::paths::findings::list;
use crate::view::View;

/// How many of the latest changes are listed for each source and severity.
pub(super) const MAX_CHANGES: usize = 5;
/// How many findings the changes of one source and severity share, with the latest served first.
const FINDINGS_BUDGET: usize = 5;
/// Each listed change may show this many findings, even when the budget is used up.
const FINDINGS_PER_CHANGE: usize = 3;
const MAX_LABEL_CHARS: usize = 200;

pub(super) const CHANGE_LABELS: [&str; 3] = ["source", "severity", "change"];
pub(super) const FINDING_LABELS: [&str; 14] = [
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
    // This label is not called `pod`, since service discovery gives that label to targets.
    "actor_pod",
    "affects",
];

#[derive(Default)]
pub(super) struct AlertDetails {
    /// The label values of each change, and the number of its open findings.
    pub(super) changes: Vec<([String; CHANGE_LABELS.len()], usize)>,
    /// The label values of each quoted finding, and its time.
    pub(super) findings: Vec<([String; FINDING_LABELS.len()], Timestamp)>,
}

impl AlertDetails {
    pub(super) fn new(view: &View) -> Self {
        let mut all: Vec<&Finding> = view.checks.findings();
        all.retain(|finding| finding.is_from_a_change() || finding.is_from_a_check());
        all.sort_by_key(|finding| {
            (finding.severity, finding.source, Reverse(finding.change_time()))
        });
        let mut details = Self::default();
        for same_source_and_severity in
            all.chunk_by(|a, b| (a.severity, a.source) == (b.severity, b.source))
        {
            let mut listed: usize = 0;
            for change in same_source_and_severity
                .chunk_by(|a, b| a.change_time() == b.change_time())
                .take(MAX_CHANGES)
            {
                let count = change.iter().filter(|finding| finding.is_from_a_change()).count();
                details.changes.extend((count > 0).then(|| (change_labels(change[0]), count)));
                let max = FINDINGS_BUDGET.saturating_sub(listed).max(FINDINGS_PER_CHANGE);
                for finding in change.iter().take(max) {
                    details.add(finding, view);
                    listed += 1;
                }
            }
        }
        details
    }

    fn add(&mut self, finding: &Finding, view: &View) {
        let [source, severity, change] = change_labels(finding);
        // The rank is padded with zeros, since an alert's template can sort only by a label's text.
        let rank = format!("{:02}", self.findings.len());
        let (old, value) = finding.old_and_new().unwrap_or_default();
        let actor = view.config.exposed_actors.apply(&finding.actor);
        let [login, unit, pod] = [&actor.login, &actor.unit, &actor.pod]
            .map(|name| name.as_deref().unwrap_or_default().to_owned());
        let (kind, subject) = (finding.kind.to_string(), finding.subject.clone());
        let (name, ancestors) = (actor.label().to_owned(), actor.chain().unwrap_or_default());
        let labels = [
            source,
            severity,
            change,
            rank,
            kind,
            subject,
            old,
            value,
            name,
            login,
            unit,
            ancestors,
            pod,
            list(&finding.affects),
        ];
        self.findings.push((labels.map(shortened), finding.time()));
    }
}

pub(super) fn change_labels(finding: &Finding) -> [String; CHANGE_LABELS.len()] {
    [
        finding.source.to_string(),
        finding.severity.to_string(),
        format!("{:.6}", finding.change_time()),
    ]
}

/// Cuts a long label value short. A route, for example, can have hundreds of next hops.
pub(super) fn shortened(text: String) -> String {
    shortened_to(text, MAX_LABEL_CHARS)
}

pub(super) fn shortened_to(text: String, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text,
    }
}
