//! Turns the health checks' faults into findings, and finds the change behind each if there is one.

use jiff::{SignedDuration, Timestamp};

use super::state::State;
use crate::checks::interface::{CheckResult, CheckType, Fault};
use crate::model::attribution::actor::Cause;
use crate::model::attribution::cause::Causes;
use crate::model::facts::key::Key;
use crate::model::findings::kind::Source;
use crate::model::findings::{Finding, FindingKey};

/// A change is blamed for a fault that shows within this time. The kernel trusts a neighbour's entry for most of a minute, so
/// a fault can take that long to show.
const BLAMED_WITHIN: SignedDuration = SignedDuration::from_secs(120);

impl State {
    /// A check that failed keeps its last findings. Call this before the path check, which reports some of them.
    pub(super) fn apply_health_checks(
        &mut self,
        results: Vec<CheckResult>,
        causes: &Causes,
        now: Timestamp,
    ) {
        let (mut findings, mut error): (Vec<Finding>, Option<String>) = Default::default();
        for CheckResult { check, faults } in results {
            let (kind, open) =
                (check.finding_kind(), self.view.checks.findings_of(check.source).iter());
            let open: Vec<&Finding> =
                open.filter(|finding| finding.kind == kind && finding.is_from_a_check()).collect();
            match faults {
                Ok(faults) => findings.extend(
                    faults.into_iter().map(|fault| self.finding(check, fault, &open, causes, now)),
                ),
                Err(why) => {
                    findings.extend(open.into_iter().cloned());
                    error.get_or_insert(format!("cannot check for {kind}: {why:#}"));
                }
            }
        }
        (findings, self.baseline.paths.faults) =
            findings.into_iter().partition(|finding| finding.source == Source::Kernel);
        self.view.checks.set_findings(Source::Kernel, findings);
        if let Some(why) = error {
            self.view.checks.fail(Source::Kernel, why);
        }
    }

    fn finding(
        &self,
        check: &CheckType,
        fault: Fault,
        open: &[&Finding],
        causes: &Causes,
        now: Timestamp,
    ) -> Finding {
        let Fault { key, severity, subject, message, values, affects, suspects } = fault;
        let earlier = open.iter().find(|finding| finding.key.as_ref() == Some(&key));
        let began = earlier.map_or(now, |finding| finding.since);
        let is_suspect = |finding: &&Finding| {
            matches!(&finding.key, Some(FindingKey::Fact(key)) if suspects.contains(key))
                && (SignedDuration::ZERO..BLAMED_WITHIN)
                    .contains(&began.duration_since(finding.time()))
        };
        let drift: Vec<&Finding> =
            self.view.checks.findings_of(Source::Baseline).iter().filter(is_suspect).collect();
        let changed: Vec<&str> = drift.iter().map(|finding| finding.subject.as_str()).collect();
        let blamed: Vec<Key> =
            drift.iter().filter_map(|finding| Some(finding.change()?.key)).collect();
        let explanation = (!changed.is_empty()).then(|| {
            format!(
                "This began after the change to {}, which `netdrift status --undo` deals with.",
                changed.join(" and ")
            )
        });
        let by_drift = drift
            .first()
            .filter(|first| drift.iter().all(|other| other.actor.is_same_program(&first.actor)));
        let cause = match &key {
            _ if let Some(finding) = by_drift => {
                Some(Cause { time: now, actor: finding.actor.clone() })
            }
            FindingKey::Fact(key @ Key::Address(..)) => self.tracker.adder_of(key, now).cloned(),
            FindingKey::Fact(key) => causes.get(key).cloned(),
            _ => None,
        };
        let message = explanation
            .iter()
            .fold(message, |message, explanation| format!("{explanation} {message}"));
        let finding = Finding::new(
            check.source,
            check.finding_kind(),
            severity,
            subject,
            message,
            cause.unwrap_or(Cause::unknown(now)),
        );
        Finding { affects: affects.into(), explanation, blamed, ..finding.with_key(key, values) }
    }
}
